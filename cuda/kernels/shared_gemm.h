// Products whose operands are already in shared memory. A thread takes 4 by 4 results if there are
// enough to go round, and otherwise fewer; either way it adds in order of depth.
#pragma once

#include "kernels/products.h"
#include "kernels/vector_gradients.h"

namespace scarecrow::cuda {

constexpr int shared_rows = warp_size;
// An odd number of quads, so that neighbouring features start in different banks.
constexpr int shared_stride = shared_rows + 4;

template <int Height, class Product>
__device__ void multiply_rows(const Product& product, Threads threads) {
  const Shape shape = product.shape;
  const int pitch = product.left.pitch;
  threads.for_each(parts_of(shape.height, Height), shared_rows / 4, [&](int group, int quad) {
    const int top = group * Height, count = math::minimum(Height, shape.height - top);
    const float* right = product.right.cells + 4 * quad;
    const float* left[Height];
    UNROLLED_FOR (i, Height) {
      left[i] = product.left.cells +
                (top + math::minimum(i, count - 1)) * (Product::left_along_depth ? pitch : 1);
    }
    Quad sums[Height] = {};
    for (int s = 0; s < shape.depth; ++s) {
      const Quad rows = Quad::load(right + s * shared_stride);
      UNROLLED_FOR (i, Height) {
        const float weight = left[i][Product::left_along_depth ? s : s * pitch];
        UNROLLED_FOR (j, 4) sums[i][j] = math::multiply_add(weight, rows[j], sums[i][j]);
      }
    }
    const auto take = product.epilogue();
    // Shifting the sums down keeps them in registers with only one copy of `take`.
    SCARECROW_ROLLED for (int unit = top; unit < top + count; ++unit) {
      take(unit, 4 * quad, sums[0]);
      SCARECROW_UNROLL for (int i = 1; i < Height; ++i) sums[i - 1] = sums[i];
    }
  });
}

template <class Product>
__device__ void multiply_shared(const Product& product, Threads threads) {
  product.shape.height* shared_rows > 8 * threads.count ? multiply_rows<4>(product, threads)
                                                        : multiply_rows<1>(product, threads);
}

// A thread's inputs and neurons are spaced out, so that neighbouring threads read different banks.
template <int Span>
__device__ void add_gradient(const GradientProduct& product, float* gradient, Threads threads) {
  const Shape shape = product.shape;
  const int height = parts_of(shape.height, Span), width = parts_of(shape.width, Span);
  const bool adds = product.ctx.run.adds;
  threads.for_each(height, width, [&](int top, int side) {
    const float *left[Span], *right[Span];
    UNROLLED_FOR (at, Span) {
      left[at] =
          product.left.cells + math::minimum(top + at * height, shape.height - 1) * shared_stride;
      right[at] =
          product.right.cells + math::minimum(side + at * width, shape.width - 1) * shared_stride;
    }
    float sums[Span][Span] = {};
    const auto add = [&]<int Count>(int row, Floats<Count>) {
      Floats<Count> inputs[Span];
      UNROLLED_FOR (i, Span) inputs[i] = Floats<Count>::load(left[i] + row);
      UNROLLED_FOR (j, Span) {
        const auto deltas = Floats<Count>::load(right[j] + row);
        UNROLLED_FOR (s, Count) {
          UNROLLED_FOR (i, Span) {
            sums[i][j] = math::multiply_add(inputs[i][s], deltas[s], sums[i][j]);
          }
        }
      }
    };
    int row = 0;
    for (; row + 4 <= shape.depth; row += 4) add(row, Quad{});
    SCARECROW_ROLLED for (; row < shape.depth; ++row) add(row, Floats<1>{});

    UNROLLED_FOR (i, Span) {
      UNROLLED_FOR (j, Span) {
        const int input = top + i * height, neuron = side + j * width;
        if (input >= shape.height || neuron >= shape.width) continue;
        float& total = gradient[input * shape.width + neuron];
        total = adds ? total + sums[i][j] : sums[i][j];
      }
    }
  });
}

// Adds the tile's share of a layer's gradient to the gradient's plane.
__device__ inline void add_shared_gradients(const Context& ctx, const Operation& layer,
                                            Threads threads) {
  float* const plane = ctx.work.gradient;
  threads.reversed().for_each(vector_items(layer), [&](int item) {
    vector_gradients(ctx, layer, item, ops::AllUnits{}, [&](int, int place, float sum) {
      plane[place] = ctx.run.adds ? plane[place] + sum : sum;
    });
  });
  if (layer.kind != Kind::dense) return;
  const GradientProduct product{ctx, layer};
  float* const gradient = plane + static_cast<int>(layer.weights);
  product.shape.height* product.shape.width > 2 * threads.count
      ? add_gradient<4>(product, gradient, threads)
      : add_gradient<1>(product, gradient, threads);
}

}  // namespace scarecrow::cuda
