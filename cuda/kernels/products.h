// A dense layer's three matrix products, and the sums over rows that give a vector's gradient.
//
// A product is result(i, j) = the sum over s of left(i, s) * right(s, j), where j is contiguous in
// the result. direct.h and squares.h compute any of them.
#pragma once

#include "kernels/results.h"

namespace scarecrow::cuda {

struct Shape {
  int height, width, depth;
};

// [depth, across], or if it lies along the depth, [across, depth].
struct Operand {
  const float* cells;
  int pitch;
};

struct ForwardProduct {
  static constexpr bool left_along_depth = false, right_along_depth = false;

  const Stage& stage;
  const Operation& layer;
  const Shape shape = shape_of(layer, stage.rows);
  const Operand left{stage.work.weights + static_cast<int>(layer.weights), shape.height};
  const Operand right{stage.at(layer.input.values), stage.work.stride};

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, int rows) {
    return {static_cast<int>(layer.output.width), rows, static_cast<int>(layer.input.width)};
  }

  // Returns what takes each quad of results.
  __device__ auto taker() const {
    return [finish = Finisher(stage, layer), weights = stage.work.weights,
            first_bias = static_cast<int>(layer.bias)](int neuron, int row, Quad sums) {
      const float bias = first_bias < 0 ? 0 : weights[first_bias + neuron];
      sums += {bias, bias, bias, bias};
      finish(neuron, row, sums);
    };
  }
};

struct BackwardProduct {
  static constexpr bool left_along_depth = true, right_along_depth = false;

  const Stage& stage;
  const Operation& layer;
  const Shape shape = shape_of(layer, stage.rows);
  const Operand left{stage.work.weights + static_cast<int>(layer.weights), shape.depth};
  const Operand right{stage.at(layer.output.deltas), stage.work.stride};

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, int rows) {
    return {static_cast<int>(layer.input.width), rows, static_cast<int>(layer.output.width)};
  }

  __device__ Depositor taker() const { return {stage, layer.input}; }
};

struct GradientProduct {
  static constexpr bool left_along_depth = true, right_along_depth = true;

  const Stage& stage;
  const Operation& layer;
  const Shape shape = shape_of(layer, stage.rows);
  const Operand left{stage.at(layer.input.values), stage.work.stride};
  const Operand right{stage.at(layer.output.deltas), stage.work.stride};

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, int rows) {
    return {static_cast<int>(layer.input.width), static_cast<int>(layer.output.width), rows};
  }
};

// The sum of `term(load)` over the tile's rows, where `load(feature)` reads four of them.
template <class Rows, class Term>
__device__ float sum_over_rows(const Stage& stage, Rows share, const Term& term) {
  Quad sums{};
  const auto terms = [&](int quad) {
    return term([&](Index feature) { return Quad::load(stage.at(feature) + 4 * quad); });
  };
  int quad = share.first;
  for (; quad < stage.rows / 4; quad += share.step) sums += terms(quad);
  if (const int left = stage.rows - 4 * quad; left > 0) {
    const Quad last = terms(quad);
    SCARECROW_UNROLL for (int at = 0; at < 3; ++at) sums[at] += at < left ? last[at] : 0;
  }
  return share.sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Calls `take(tensor, place, gradient)` for a unit's bias, and for its gain in a layer norm.
template <class Rows, class Take>
__device__ void vector_gradients(const Stage& stage, const Operation& layer, int unit, Rows share,
                                 const Take& take) {
  const auto deltas = [&](auto load) { return load(layer.output.deltas + unit); };
  if (layer.bias >= 0) {
    take(layer.bias_tensor, static_cast<int>(layer.bias) + unit,
         sum_over_rows(stage, share, deltas));
  }
  if (layer.kind != Kind::layer_norm) return;
  take(layer.weights_tensor, static_cast<int>(layer.weights) + unit,
       sum_over_rows(stage, share, [&](auto load) {
         Quad terms = deltas(load);
         const Quad values = load(layer.normalised + unit);
         SCARECROW_UNROLL for (int at = 0; at < 4; ++at) terms[at] *= values[at];
         return terms;
       }));
}

}  // namespace scarecrow::cuda
