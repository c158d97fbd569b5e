// A dense layer's three matrix products, and two ways to compute any of them.
//
// A product is result(i, j) = start(i) + the sum over s of left(i, s) * right(s, j), where j is
// contiguous in the result. Both ways add in order of s, so they give the same bits.
#pragma once

#include "kernels/stages.h"
#include "kernels/update.h"

namespace scarecrow::cuda {

// 32-bit, which the limits on parameters and on a tile's size allow.
struct Shape {
  int height, width, depth;
};

struct ForwardProduct {
  static constexpr bool left_along_depth = false, right_along_depth = false;

  const Job& job;
  const Operation& layer;
  const Shape shape = shape_of(layer, job.tile.rows);
  const int stride = static_cast<int>(job.tile.stride);
  const float* const weights = job.work.weights + layer.weights;
  const float* const inputs = job.tile.at(layer.input.values);

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, Index rows) {
    return {static_cast<int>(layer.output.width), static_cast<int>(rows),
            static_cast<int>(layer.input.width)};
  }
  __device__ float start(int neuron) const {
    return layer.bias < 0 ? 0 : job.work.weights[layer.bias + neuron];
  }
  __device__ float left(int neuron, int input) const {
    return weights[input * shape.height + neuron];
  }
  __device__ float right(int input, int row) const { return inputs[input * stride + row]; }
  __device__ void take(int neuron, int row, float sum) const {
    finish(job.pass, layer, job.tile, neuron, row, sum);
  }
};

struct BackwardProduct {
  static constexpr bool left_along_depth = true, right_along_depth = false;

  const Job& job;
  const Operation& layer;
  const Shape shape = shape_of(layer, job.tile.rows);
  const int stride = static_cast<int>(job.tile.stride);
  const float* const weights = job.work.weights + layer.weights;
  const float* const deltas = job.tile.at(layer.output.deltas);
  const rowwise::Deposit<float> deposit{layer.input, job.tile};

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, Index rows) {
    return {static_cast<int>(layer.input.width), static_cast<int>(rows),
            static_cast<int>(layer.output.width)};
  }
  __device__ float start(int) const { return 0; }
  __device__ float left(int input, int neuron) const {
    return weights[input * shape.depth + neuron];
  }
  __device__ float right(int neuron, int row) const { return deltas[neuron * stride + row]; }
  __device__ void take(int input, int row, float sum) const { deposit(input * stride + row, sum); }
};

// The bias is the weight of one more input, which is always 1.
struct GradientProduct {
  static constexpr bool left_along_depth = true, right_along_depth = true;

  Job& job;
  const Operation& layer;
  const Shape shape = shape_of(layer, job.tile.rows);
  const int stride = static_cast<int>(job.tile.stride);
  const int real_inputs = static_cast<int>(layer.input.width);
  const float* const inputs = job.tile.at(layer.input.values);
  const float* const deltas = job.tile.at(layer.output.deltas);

  static SCARECROW_INLINE Shape shape_of(const Operation& layer, Index rows) {
    return {static_cast<int>(layer.input.width) + (layer.bias >= 0),
            static_cast<int>(layer.output.width), static_cast<int>(rows)};
  }
  __device__ float start(int) const { return 0; }
  __device__ float left(int input, int row) const {
    return input < real_inputs ? inputs[input * stride + row] : 1;
  }
  __device__ float right(int row, int neuron) const { return deltas[neuron * stride + row]; }
  __device__ void take(int input, int neuron, float sum) const {
    const bool bias = input == real_inputs;
    take_gradient(job, bias ? layer.bias_tensor : layer.weights_tensor,
                  (bias ? layer.bias : layer.weights + input * shape.width) + neuron, sum);
  }
};

// For operands that are already in shared memory. A thread takes four results that share `right`.
template <class Product>
__device__ void multiply_directly(const Product& product, Threads threads) {
  constexpr int span = 4;
  const Shape shape = product.shape;
  threads.for_each(divide_up(shape.height, span), shape.width, [&](Index group, Index column) {
    const int first = static_cast<int>(group) * span, j = static_cast<int>(column);
    int i[span];
    float sums[span];
    for (int at = 0; at < span; ++at) {
      i[at] = math::smaller(first + at, shape.height - 1);
      sums[at] = product.start(i[at]);
    }
    for (int s = 0; s < shape.depth; ++s) {
      const float shared = product.right(s, j);
      for (int at = 0; at < span; ++at) {
        sums[at] = math::multiply_add(product.left(i[at], s), shared, sums[at]);
      }
    }
    // Shifting the sums down keeps them in registers with only one copy of `take`.
    for (int next = first; next <= i[span - 1]; ++next) {
      product.take(next, j, sums[0]);
      for (int at = 1; at < span; ++at) sums[at - 1] = sums[at];
    }
  });
}

constexpr int tiled_threads = 256;

// A block of 16 by 16 threads computes a square of results, each thread Span by Span of them.
template <int Span>
struct Square {
  static constexpr int size = 16 * Span;
  static constexpr int fetched = 4;  // values of each operand that a thread fetches a round
  static constexpr int depth = fetched * tiled_threads / size;

  struct alignas(4 * Span) Run {
    float values[Span];
  };
  // A spare run a line, so that storing along the depth spreads over the banks.
  using Slab = Run[depth][17];
  union Shared {
    Slab operands[2];
    float results[size][size];
  };

  static SCARECROW_INLINE Index count(Shape shape) {
    return divide_up(shape.height, size) * divide_up(shape.width, size);
  }

  // Where in a slab a thread's `number`th value is. Neighbouring threads read neighbouring memory.
  template <bool AlongDepth>
  static __device__ void place(int number, int& across, int& s) {
    const int cell = static_cast<int>(threadIdx.x) + number * tiled_threads;
    across = AlongDepth ? cell / depth : cell % size;
    s = AlongDepth ? cell % depth : cell / size;
  }

  template <class Product>
  static __device__ void multiply(const Product& product, Index square) {
    Shared& shared = *static_cast<Shared*>(shared_memory());
    const Shape shape = product.shape;
    const int columns = (shape.width + size - 1) / size;
    const int top = static_cast<int>(square) / columns * size,
              side = static_cast<int>(square) % columns * size;
    const int y = static_cast<int>(threadIdx.x) / 16, x = static_cast<int>(threadIdx.x) % 16;

    float sums[Span][Span], left[fetched], right[fetched];
    for (int i = 0; i < Span; ++i) {
      const float start = product.start(math::smaller(top + y * Span + i, shape.height - 1));
      for (int j = 0; j < Span; ++j) sums[i][j] = start;
    }
    const auto fetch = [&](int first) {
      for (int number = 0, across, s; number < fetched; ++number) {
        place<Product::left_along_depth>(number, across, s);
        const bool on_left = top + across < shape.height && first + s < shape.depth;
        left[number] = on_left ? product.left(top + across, first + s) : 0;
        place<Product::right_along_depth>(number, across, s);
        const bool on_right = side + across < shape.width && first + s < shape.depth;
        right[number] = on_right ? product.right(first + s, side + across) : 0;
      }
    };
    fetch(0);
    for (int first = 0; first < shape.depth; first += depth) {
      for (int number = 0, across, s; number < fetched; ++number) {
        place<Product::left_along_depth>(number, across, s);
        shared.operands[0][s][across / Span].values[across % Span] = left[number];
        place<Product::right_along_depth>(number, across, s);
        shared.operands[1][s][across / Span].values[across % Span] = right[number];
      }
      __syncthreads();
      fetch(first + depth);  // arrives while this round is multiplied
      for (int s = 0; s < depth; ++s) {
        const Run a = shared.operands[0][s][y], b = shared.operands[1][s][x];
        for (int i = 0; i < Span; ++i) {
          for (int j = 0; j < Span; ++j) {
            sums[i][j] = math::multiply_add(a.values[i], b.values[j], sums[i][j]);
          }
        }
      }
      __syncthreads();
    }

    // Through shared memory, so that neighbouring threads take neighbouring results.
    for (int i = 0; i < Span; ++i) {
      for (int j = 0; j < Span; ++j) shared.results[y * Span + i][x * Span + j] = sums[i][j];
    }
    __syncthreads();
    Threads::of_block().for_each(least(size, shape.height - top), size, [&](Index i, Index j) {
      if (side + j >= shape.width) return;
      product.take(top + static_cast<int>(i), side + static_cast<int>(j), shared.results[i][j]);
    });
  }
};

}  // namespace scarecrow::cuda
