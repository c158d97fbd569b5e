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

template <class Optimizer>
bool update_by(const Update span) {
  constexpr int planes = math::plane_count<Optimizer>;
  const math::Coefficients with = *span.coefficients;
  const bool regularised = with.regularises();
  // x - x is zero for a finite x and NaN otherwise, and an OR of bits has no latency to speak of.
  LaneBits non_finite{};
  for (Index at = 0; at < span.count; at += lanes) {
    Lanes weight = load(span.weights + at);
    Lanes gradient = sum_partials(span.gradient + at, span.partials, span.partial_pitch);
    if (span.backup) store(span.backup + at, weight);
    if (regularised) math::regularise(weight, gradient, with);
    Lanes state[math::max_state_planes];
    UNROLLED_FOR (i, planes) state[i] = load(span.state[i] + at);
    weight = Optimizer::step(weight, gradient, state, with);
    store(span.weights + at, weight);
    UNROLLED_FOR (i, planes) store(span.state[i] + at, state[i]);
    // The state is checked too: an infinite second moment would freeze its weight silently.
    UNROLLED_FOR (i, planes) weight += state[i];
    non_finite |= math::to_bits(weight - weight);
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
