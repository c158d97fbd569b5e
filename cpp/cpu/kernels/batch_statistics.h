// A batch norm's sums over all the rows of a batch. Each lane adds its vectors in order, so how the
// rows are cut into tiles changes no bits.
#pragma once

#include "core/ops/batch_norm.h"
#include "cpu/kernels/vectors.h"

namespace scarecrow::cpu {
namespace {

// Writes the means of `term(tile, unit's offset + row, i)` for `lanes` units from `first` on.
template <class Term>
SCARECROW_INLINE void batch_means(std::span<const Tile> tiles, Index first, float* means,
                                  const Term& term) {
  LaneMatrix sums = {};
  Index rows = 0;
  for (const Tile& tile : tiles) {
    for (Index row = 0; row < tile.stride; row += lanes) {
      UNROLLED_FOR (i, lanes) {
        sums[i] += keep_first(term(tile, (first + i) * tile.stride + row, i), tile.rows - row);
      }
    }
    rows += tile.rows;
  }
  store(means, sum_each(sums) / static_cast<float>(rows));
}

void batch_statistics(const Pass& pass, const Operation& layer, std::span<const Tile> tiles,
                      Range units, bool backward) {
  ops::BatchNorm::Statistics* const statistics = ops::BatchNorm::of_batch(pass, layer);
  for (Index first = units.begin; first < units.end; first += lanes) {
    const Index feature = backward ? layer.output.deltas : layer.input.values;
    float means[lanes], second_moments[lanes];
    batch_means(tiles, first, means, [&](const Tile& tile, Index at, int) SCARECROW_INLINE_LAMBDA {
      return load(tile.at(feature) + at);
    });
    batch_means(tiles, first, second_moments,
                [&](const Tile& tile, Index at, int i) SCARECROW_INLINE_LAMBDA {
                  const Lanes value = load(tile.at(feature) + at);
                  return backward ? value * load(tile.at(layer.saved) + at)
                                  : (value - means[i]) * (value - means[i]);
                });
    for (Index i = 0; i < min(lanes, units.end - first); ++i) {
      if (backward) {
        statistics[first + i].mean_delta = means[i];
        statistics[first + i].projection = second_moments[i];
      } else {
        statistics[first + i] = ops::BatchNorm::from(layer, means[i], second_moments[i]);
      }
    }
  }
}

}  // namespace
}  // namespace scarecrow::cpu
