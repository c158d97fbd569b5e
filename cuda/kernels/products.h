// A dense layer's three matrix products.
//
// A product is result(i, j) = the sum over s of left(i, s) * right(s, j), where j is contiguous in
// the result. shared_gemm.h and global_gemm.h compute any of them.
#pragma once

#include "kernels/epilogues.h"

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

  const Context& ctx;
  const Operation& layer;
  const Shape shape = shape_of(layer, ctx.rows);
  const Operand left{ctx.work.weights + static_cast<int>(layer.weights), shape.height};
  const Operand right{ctx.at(layer.input.values), ctx.work.stride};

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, int rows) {
    return {static_cast<int>(layer.output.width), rows, static_cast<int>(layer.input.width)};
  }

  // Returns the function that takes each quad of results.
  __device__ auto epilogue() const {
    return [epilogue = ForwardEpilogue(ctx, layer), weights = ctx.work.weights,
            first_bias = static_cast<int>(layer.bias)](int neuron, int row, Quad sums) {
      const float bias = first_bias < 0 ? 0 : weights[first_bias + neuron];
      sums += {bias, bias, bias, bias};
      epilogue(neuron, row, sums);
    };
  }
};

struct BackwardProduct {
  static constexpr bool left_along_depth = true, right_along_depth = false;

  const Context& ctx;
  const Operation& layer;
  const Shape shape = shape_of(layer, ctx.rows);
  const Operand left{ctx.work.weights + static_cast<int>(layer.weights), shape.depth};
  const Operand right{ctx.at(layer.output.deltas), ctx.work.stride};

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, int rows) {
    return {static_cast<int>(layer.input.width), rows, static_cast<int>(layer.output.width)};
  }

  __device__ BackwardEpilogue epilogue() const { return {ctx, layer.input}; }
};

struct GradientProduct {
  static constexpr bool left_along_depth = true, right_along_depth = true;

  const Context& ctx;
  const Operation& layer;
  const Shape shape = shape_of(layer, ctx.rows);
  const Operand left{ctx.at(layer.input.values), ctx.work.stride};
  const Operand right{ctx.at(layer.output.deltas), ctx.work.stride};

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, int rows) {
    return {static_cast<int>(layer.input.width), static_cast<int>(layer.output.width), rows};
  }
};

}  // namespace scarecrow::cuda
