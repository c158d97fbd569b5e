// The two micro-kernels that do all the matrix arithmetic.
#pragma once

#include "cpu/kernels/products.h"

namespace scarecrow::cpu {
namespace {

constexpr int micro_tile_height = tuning::micro_tile_height(lanes);

// Element (i, step) is the word at start[i * across + step * along].
struct Operand {
  const float* start;
  Index across, along;
};

// sums[i][j] += scalars(i, step) * vectors(j, step), one step after another. Each sum is a single
// chain in that order whatever the micro-tile's shape, which is why a row's prediction has the same
// bits wherever the row is.
template <int Height, int Width>
struct MicroKernel {
  Lanes sums[Height][Width];

  template <class Body>
  SCARECROW_INLINE void each(Body&& body) {
    UNROLLED_FOR (i, Height)
      UNROLLED_FOR (j, Width) body(sums[i][j], i, j);
  }

  // Each step also prefetches from `ahead`, which moves on by `ahead_step`.
  template <class Product = Float32>
  SCARECROW_INLINE void accumulate(Operand scalars, Operand vectors, Index steps,
                                   const float* ahead = nullptr, Index ahead_step = 0) {
    for (Index step = 0; step < steps; ++step) {
      if (ahead_step) __builtin_prefetch(ahead + step * ahead_step);
      Lanes loaded[Width];
      UNROLLED_FOR (j, Width) {
        loaded[j] = load(vectors.start + j * vectors.across + step * vectors.along);
      }
      UNROLLED_FOR (i, Height) {
        const Lanes scalar = splat_bits(scalars.start + i * scalars.across + step * scalars.along);
        UNROLLED_FOR (j, Width) sums[i][j] = Product::add(scalar, loaded[j], sums[i][j]);
      }
    }
  }
};

// Calls `body.operator()<Height>(first)` for micro-tiles that cover the range, which if it is
// `Whole` is a multiple of their height.
template <bool Whole = false, class Body>
SCARECROW_INLINE void for_each_micro_tile(Range range, Body&& body) {
  for (Index first = range.begin; first < range.end; first += micro_tile_height) {
    const Index height = Whole ? micro_tile_height : range.end - first;
    with_constant<micro_tile_height>(height, [&]<int Height>() SCARECROW_INLINE_LAMBDA {
      body.template operator()<Height>(first);
    });
  }
}

// Dot products of `height` spans of vectors with `Width` others, for results too narrow to fill a
// vector. It always reads `height` spans, even at an edge; see `overread_features`.
template <int Width>
struct DotKernel {
  static constexpr int height = lanes / Width;
  LaneMatrix sums = {};

  SCARECROW_INLINE void accumulate(Operand left, Operand right, Index steps) {
    for (Index step = 0; step < steps; ++step) {
      UNROLLED_FOR (i, height) {
        const Lanes shared = load(left.start + i * left.across + step * left.along);
        UNROLLED_FOR (j, Width) {
          const Lanes other = load(right.start + j * right.across + step * right.along);
          sums[i * Width + j] = multiply_add(shared, other, sums[i * Width + j]);
        }
      }
    }
  }

  // Product (i, j) goes to to[i * stride + j], for the first `count` values of i.
  SCARECROW_INLINE void write(float* to, Index stride, Index count, bool add) {
    const Lanes together = sum_each(sums);
    if (stride == Width) {
      const Index floats = min(count, height) * Width;
      return store_first(to, add ? load_first(to, floats) + together : together, floats);
    }
    float products[lanes];
    store(products, together);
    UNROLLED_FOR (i, height) {
      if (i >= count) break;
      float* const row = to + i * stride;
      if (add) {
        UNROLLED_FOR (j, Width) row[j] += products[i * Width + j];
      } else {
        std::memcpy(row, products + i * Width, Width * sizeof(float));
      }
    }
  }
};

// Calls `body(kernel, i, j)` with zeroed kernels that cover [0, height) by [0, width).
template <int Width = 4, class Body>
SCARECROW_INLINE void for_each_dot_tile(Index height, Index width, Body&& body, Index j = 0) {
  for (; j + Width <= width; j += Width) {
    for (Index i = 0; i < height; i += DotKernel<Width>::height) {
      DotKernel<Width> kernel;
      body(kernel, i, j);
    }
  }
  if constexpr (Width > 1) for_each_dot_tile<Width / 2>(height, width, body, j);
}

double run_peak_loop(Index count) {
  MicroKernel<micro_tile_height, max_tile_vectors> kernel;
  kernel.each([](Lanes& sum, int i, int j) { sum = splat(static_cast<float>(i + 8 * j)); });
  const Lanes factor = splat(1 / static_cast<float>(count + 1));
  for (Index round = 0; round < count; ++round) {
    kernel.each([&](Lanes& sum, int, int) { sum = multiply_add(sum, factor, factor); });
  }
  Lanes total{};
  kernel.each([&](Lanes& sum, int, int) { total += sum; });
  [[maybe_unused]] volatile float keeps_the_loop = sum_lanes(total);
  return 2.0 * lanes * micro_tile_height * max_tile_vectors * static_cast<double>(count);
}

}  // namespace
}  // namespace scarecrow::cpu
