// From a tile's positions to rows of the caller's data.
#pragma once

#include "cpu/kernels/vectors.h"

namespace scarecrow::cpu {
namespace {

// The matrix row behind each lane of a tile.
struct RowNumbers {
  Index of[max_tile_vectors * lanes];

  SCARECROW_INLINE RowNumbers(const Selection& selection, const Tile& tile, Index origin = 0) {
    const auto first = static_cast<uint32_t>(tile.position - origin);
    const auto last = first + static_cast<uint32_t>(tile.rows - 1);
    bool in_range = true;
    with_constant<max_tile_vectors>(
        tile.stride / lanes, [&]<int Vectors>() SCARECROW_INLINE_LAMBDA {
          LaneBits positions[Vectors];
          SCARECROW_UNROLL for (uint32_t vector = 0; vector < Vectors; ++vector) {
            positions[vector] =
                math::minimum(lane_numbers() + (first + vector * lanes), LaneBits{} + last);
          }
          if (selection.shuffled) {
            selection.shuffle.apply(positions);
            LaneBits largest{};
            for (const LaneBits cells : positions) largest = math::maximum(cells, largest);
            in_range = sum_lanes(largest < static_cast<uint32_t>(selection.count) ? Lanes{}
                                                                                  : splat(1)) == 0;
          }
          UNROLLED_FOR (vector, Vectors) {
            UNROLLED_FOR (lane, lanes) of[vector * lanes + lane] = positions[vector][lane];
          }
        });
    if (!in_range) {
      for (Index row = 0; row < tile.stride; ++row) of[row] = selection.walk_cycle(of[row]);
    } else if (selection.rows) {
      for (Index row = 0; row < tile.stride; ++row) of[row] = selection.rows[of[row]];
    }
  }
};

}  // namespace
}  // namespace scarecrow::cpu
