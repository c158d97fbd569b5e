// Applying an optimizer to a span of parameters.
#pragma once

#include "cpu/kernels/vectors.h"

namespace scarecrow::cpu {
namespace {

SCARECROW_INLINE Lanes sum_partials(const float* first, Index count, Index pitch) {
  Lanes sum = load(first);
  for (Index partial = 1; partial < count; ++partial) sum += load(first + partial * pitch);
  return sum;
}

// Squared in float64: an exploding gradient, the very thing to clip, would overflow float32.
double sum_squares(const float* gradient, Index count, Index partials, Index partial_pitch) {
  double squares[lanes] = {};  // as one vector of twice the width, GCC would keep it in memory
  for (Index at = 0; at < count; at += lanes) {
    float values[lanes];
    store(values, sum_partials(gradient + at, partials, partial_pitch));
    for (int lane = 0; lane < lanes; ++lane) squares[lane] += double{values[lane]} * values[lane];
  }
  double total = 0;
  for (int lane = 0; lane < lanes; ++lane) total += squares[lane];
  return total;
}

// Updates the vector at `at` in every plane, of which only `count` lanes if it is `Partial`. The
// result is zero unless a weight or its state is no longer finite: x - x is NaN for those, and an
// OR of such bits has no latency to speak of.
template <class Optimizer, bool Partial>
SCARECROW_INLINE LaneBits update_vector(const Update& span, const math::Coefficients& with,
                                        bool regularised, float* backup, Lanes gradient, Index at,
                                        Index count = lanes) {
  constexpr int planes = math::plane_count<Optimizer>;
  const auto read = [&](const float* plane) SCARECROW_INLINE_LAMBDA {
    return Partial ? load_first(plane + at, count) : load(plane + at);
  };
  const auto write = [&](float* to, Lanes value) SCARECROW_INLINE_LAMBDA {
    Partial ? store_first(to, value, count) : store(to, value);
  };
  Lanes weight = read(span.weights);
  if (backup) write(backup, weight);
  if (regularised) math::regularise(weight, gradient, with);
  Lanes state[math::max_state_planes];
  UNROLLED_FOR (i, planes) state[i] = read(span.state[i]);
  weight = Optimizer::step(weight, gradient, state, with);
  write(span.weights + at, weight);
  if (span.average) write(span.average + at, math::moved_average(read(span.average), weight, with));
  UNROLLED_FOR (i, planes) write(span.state[i] + at, state[i]);
  // The state is checked too: an infinite second moment would freeze its weight silently.
  UNROLLED_FOR (i, planes) weight += state[i];
  return math::to_bits(weight - weight);
}

template <class Optimizer>
bool update_by(const Update span) {
  const math::Coefficients with = *span.coefficients;
  const bool regularised = with.regularises();
  LaneBits non_finite{};
  for (Index at = 0; at < span.count; at += lanes) {
    const Lanes gradient = sum_partials(span.gradient + at, span.partials, span.partial_pitch);
    non_finite |= update_vector<Optimizer, false>(
        span, with, regularised, span.backup ? span.backup + at : nullptr, gradient, at);
  }
  return sum_lanes(math::from_bits(non_finite)) == 0;
}

bool update(const Update& span) {
  bool finite = true;
  math::Optimizers::visit(span.optimizer,
                          [&]<class Optimizer>(Optimizer) { finite = update_by<Optimizer>(span); });
  return finite;
}

}  // namespace
}  // namespace scarecrow::cpu
