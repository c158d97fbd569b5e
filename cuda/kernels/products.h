// A dense layer's three matrix products.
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

}  // namespace scarecrow::cuda
