// What row-wise operations are written with. Each is a plain loop over a row's units, shared by all
// engines: `Lane` is a vector of rows on a CPU, and one row on a GPU, where several threads may
// divide the row's units among them.
#pragma once

#include "core/pass.h"

// A loop over those of the first `count` units that are this thread's.
#define FOR_UNITS(unit, units, count) \
  SCARECROW_ROLLED for (Index unit = (units).first; unit < (count); unit += (units).step)

namespace scarecrow::ops {

using namespace math;

SCARECROW_INLINE bool saves_derivatives(const Pass& pass, const Operation& operation) {
  return pass.with_gradient && operation.output.gradient_mode == GradientMode::saved;
}

SCARECROW_INLINE bool drops_out(const Pass& pass, const Operation& operation) {
  return pass.dropout && operation.epilogue.dropout > 0;
}

SCARECROW_INLINE float dropout_probability(const Pass& pass, const Epilogue& epilogue) {
  return epilogue.dropout * pass.dropout_factor;
}

// Which of a row's units this thread has, and reductions across the threads that have the rest.
// Here one thread has them all; see also cuda::Subwarp.
struct AllUnits {
  static constexpr Index first = 0, step = 1;

  // Makes what the others have stored visible.
  SCARECROW_INLINE void sync() const {}

  SCARECROW_INLINE auto sum(auto value) const { return value; }
  SCARECROW_INLINE auto largest(auto value) const { return value; }
  // The first position of the largest value.
  SCARECROW_INLINE auto argmax(auto, auto position) const { return position; }
};

// Takes the loss gradient with respect to a buffer's values, multiplies it by the derivative of the
// buffer's epilogue, and stores or accumulates it as the buffer's deltas.
template <class Lane>
struct GradientWriter {
  GradientMode gradient_mode;
  bool adds;
  const float* saved;  // the values or the derivatives
  float* deltas;

  SCARECROW_INLINE GradientWriter(const BufferUse& use, const Tile& tile)
      : gradient_mode(use.gradient_mode),
        adds(use.adds),
        saved(tile.at(use.gradient_mode == GradientMode::saved ? use.derivatives : use.values)),
        deltas(tile.at(use.deltas)) {}

  // `each(change)` calls `change(at, gradient)` for some vectors, where `at` counts floats from the
  // start of the buffer. Each branch is then taken once for them all.
  template <class Each>
  SCARECROW_INLINE void all(Each&& each) const {
    if (gradient_mode == GradientMode::relu) {
      each([&](Index at, Lane& sum) { sum = Relu::backward(load<Lane>(saved + at), sum); });
    } else if (gradient_mode == GradientMode::saved) {
      each([&](Index at, Lane& sum) { sum *= load<Lane>(saved + at); });
    }
    if (adds) each([&](Index at, Lane& sum) { sum += load<Lane>(deltas + at); });
    each([&](Index at, Lane& sum) { store(deltas + at, sum); });
  }

  SCARECROW_INLINE void operator()(Index at, Lane gradient) const {
    all([&](auto change) SCARECROW_INLINE_LAMBDA { change(at, gradient); });
  }
};

// A buffer, for the rows in one lane type.
template <class Lane>
struct Features {
  float* start;
  Index stride;

  SCARECROW_INLINE Features(const Tile& tile, Index feature, Index row)
      : start(tile.at(feature) + row), stride(tile.stride) {}
  SCARECROW_INLINE Lane operator[](Index unit) const { return load<Lane>(start + unit * stride); }
  SCARECROW_INLINE void set(Index unit, Lane value) const { store(start + unit * stride, value); }
};

// What the plan needs to know of an operation.
struct Layout {
  Index outputs = 0;          // 0 if the layer's attributes are not valid
  Tensor weights{};           // of no columns if there are none
  Index saved = 0;            // how many features the forward pass saves for the backward pass
  Index cost = 1;             // a row's multiply-adds for each parameter, roughly
  bool reads_output = false;  // in the backward pass, so no epilogue may overwrite it
  Index looked_up = 0;        // how many of a table's parameters a row reads
};

// An operation's buffers and parameters, for the rows in one lane type.
template <class Lane>
struct Rows {
  const Pass& pass;
  const Operation& layer;
  const Tile& tile;
  const Index row, width = layer.output.width;
  const Features<Lane> input{tile, layer.input.values, row}, output{tile, layer.output.values, row};

  SCARECROW_INLINE const float* weights() const { return pass.parameters + layer.weights; }
  SCARECROW_INLINE const float* bias() const { return pass.parameters + layer.bias; }
  // These three exist only in a pass with a gradient.
  SCARECROW_INLINE Features<Lane> saved() const { return {tile, layer.saved, row}; }
  SCARECROW_INLINE Features<Lane> deltas() const { return {tile, layer.output.deltas, row}; }
  // Returns `write(unit, gradient)`, which takes the loss gradient with respect to an input.
  SCARECROW_INLINE auto gradient_writer() const {
    const GradientWriter<Lane> writer(layer.input, tile);
    const Index stride = tile.stride, first = row;
    return [=](Index unit, Lane g) SCARECROW_INLINE_LAMBDA { writer(unit * stride + first, g); };
  }
  // Returns `write(unit, normalised)`, which applies a norm's gain and bias, and saves the value
  // if there will be a backward pass.
  SCARECROW_INLINE auto normalised_writer() const {
    const Features<Lane> to = output, kept = pass.with_gradient ? saved() : output;
    const float *gain = weights(), *shift = bias();
    return [=](Index unit, Lane normalised) SCARECROW_INLINE_LAMBDA {
      kept.set(unit, normalised);
      to.set(unit, multiply_add(normalised, splat<Lane>(gain[unit]), splat<Lane>(shift[unit])));
    };
  }
};

}  // namespace scarecrow::ops
