// The small dense matrix arithmetic of cpu/soap.cpp.
#pragma once

#include "cpu/kernels/micro_kernels.h"

namespace scarecrow::cpu {
namespace {

void multiply(const MatrixProduct& product, Range rows) {
  const Padded to = product.to, left = product.left, right = product.right;
  const Index pitch = to.stride(), vectors = divide_up(to.columns, lanes);
  const Index across = product.transposes_left ? 1 : left.stride();
  const Index along = product.transposes_left ? left.stride() : 1;
  const Index groups = divide_up(vectors, max_tile_vectors);
  const float kept = product.kept;
  for (Index number = 0; number < groups; ++number) {
    const Range group = partition(vectors, groups, number);
    with_constant<max_tile_vectors>(group.size(), [&]<int Width>() {
      const auto micro_tile = [&]<int Height>(Index row) SCARECROW_INLINE_LAMBDA {
        float* const corner = to.row(row) + group.begin * lanes;
        MicroKernel<Height, Width> kernel;
        kernel.each([&](Lanes& sum, int i, int j) {
          sum = kept == 0 ? Lanes{} : kept * load(corner + i * pitch + j * lanes);
        });
        kernel.accumulate({left.cells + row * across, across, along},
                          {right.cells + group.begin * lanes, lanes, pitch}, right.rows);
        kernel.each([&](Lanes& sum, int i, int j) { store(corner + i * pitch + j * lanes, sum); });
      };
      // Two heights are enough, and far less code than all of them.
      Index row = rows.begin;
      for (; row + micro_tile_height <= rows.end; row += micro_tile_height) {
        micro_tile.template operator()<micro_tile_height>(row);
      }
      for (; row < rows.end; ++row) micro_tile.template operator()<1>(row);
    });
  }
}

void transpose_padded(const Padded& from, const Padded& to) {
  for (Index row = 0; row < to.stride(); row += lanes) {
    for (Index column = 0; column < from.columns; column += lanes) {
      LaneMatrix square;
      UNROLLED_FOR (i, lanes)
        square[i] = row + i < from.rows ? load(from.row(row + i) + column) : Lanes{};
      transpose(square);
      UNROLLED_FOR (i, lanes) {
        if (column + i < to.rows) store(to.row(column + i) + row, square[i]);
      }
    }
  }
}

// Classical Gram-Schmidt, twice for each row, which leaves them orthogonal to rounding (Giraud,
// Langou and Rozloznik, 2005).
void orthonormalise(const Padded& matrix) {
  const Index stride = matrix.stride();
  const auto dot = [&](const float* a, const float* b) SCARECROW_INLINE_LAMBDA {
    Lanes sum{};
    for (Index at = 0; at < stride; at += lanes)
      sum = multiply_add(load(a + at), load(b + at), sum);
    return sum_lanes(sum);
  };
  float overlaps[tuning::max_preconditioned_side];
  for (Index number = 0; number < matrix.rows; ++number) {
    float* const row = matrix.row(number);
    for (int round = 0; round < 2; ++round) {
      for (Index other = 0; other < number; ++other) overlaps[other] = -dot(row, matrix.row(other));
      multiply({.to = {row, 1, matrix.columns},
                .left = {overlaps, 1, number},
                .right = {matrix.cells, number, matrix.columns},
                .kept = 1},
               {0, 1});
      const float inverse = 1 / sqrtf(dot(row, row) + 1e-36f);
      for (Index at = 0; at < stride; at += lanes) store(row + at, load(row + at) * inverse);
    }
  }
}

void adam_direction(const Padded& gradient, float* first, float* second,
                    const math::Coefficients& given) {
  // A step of rate -1 from zero is the direction itself.
  math::Coefficients with = given;
  with.learning_rate = -1;
  for (Index at = 0; at < gradient.size(); at += lanes) {
    Lanes state[] = {load(first + at), load(second + at)};
    store(gradient.cells + at, math::Adam::step(Lanes{}, load(gradient.cells + at), state, with));
    store(first + at, state[0]);
    store(second + at, state[1]);
  }
}

}  // namespace
}  // namespace scarecrow::cpu
