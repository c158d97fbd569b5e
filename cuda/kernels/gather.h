// Fetching a tile's rows. The tile is feature-major, so adjacent threads take adjacent rows.
#pragma once

#include "kernels/context.h"

namespace scarecrow::cuda {

// A thread reads two 32-byte sectors of a row of floats.
constexpr int gathered_columns = 16;

// Groups of columns, for inputs of this width and for what the loss needs.
SCARECROW_INLINE int gathered_groups(const Pass& pass, Index inputs) {
  return parts_of(static_cast<int>(max(inputs, pass.loss_input.width)), gathered_columns);
}

__device__ inline void fetch_columns(const Matrix& matrix, const Scaling& scaling, Index row,
                                     int first, float* features, int stride) {
  const int count = static_cast<int>(matrix.columns) - first;
  if (count <= 0) return;
  float* const to = features + first * stride;
  if (count > 1 && matrix.element == Element::float32 && !scaling.centre) {
    // All the loads come before any store, so that they wait together.
    const float* const cells = matrix.row<float>(row) + first;
    float values[gathered_columns];
    UNROLLED_FOR (at, gathered_columns) values[at] = at < count ? __ldg(cells + at) : 0;
    UNROLLED_FOR (at, gathered_columns)
      if (at < count) to[at * stride] = values[at];
    return;
  }
  matrix.visit([&](auto cell) {
    const auto* cells = matrix.row<decltype(cell)>(row);
    SCARECROW_ROLLED for (int at = 0; at < math::minimum(count, gathered_columns); ++at) {
      to[at * stride] = cell_value(cells, first + at, scaling);
    }
  });
}

// `span` is at least the tile's rows; a constant one saves a division.
__device__ inline void gather(const Context& ctx, const Buffer& input, Threads threads, int span) {
  const Pass& pass = ctx.run.pass;
  const Data& data = pass.data;
  threads.for_each(gathered_groups(pass, input.width), span, [&](int group, int row) {
    if (row >= ctx.rows) return;
    const Index position = ctx.run.position + row, source = pass.selection.shuffled_row(position);
    const auto fetch = [&](const Matrix& matrix, const Scaling& scaling, Index from,
                           Index feature) {
      fetch_columns(matrix, scaling, from, group * gathered_columns, ctx.at(feature) + row,
                    ctx.work.stride);
    };
    fetch(data.inputs, pass.input_scaling, source, input.values);
    if (pass.loss < 0) return;
    fetch(data.targets, pass.target_scaling, source, pass.features.targets);
    if (pass.with_gradient && pass.external_gradient.columns > 0) {
      fetch(pass.external_gradient, {}, position - pass.origin, pass.features.weights);
    } else {
      fetch(data.weights, {}, source, pass.features.weights);
    }
  });
}

}  // namespace scarecrow::cuda
