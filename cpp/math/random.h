// Counter-based random numbers: each is a pure function of a key and a position, so no result
// depends on which thread asks, or when.
#pragma once

#include "math/lanes.h"

namespace scarecrow::math {

// 2^32 over the golden ratio. Its multiples are spread as evenly as multiples can be.
constexpr uint32_t golden_step = 0x9e3779b9u;

// MurmurHash3's finalizer: a bijection in which every input bit affects every output bit.
template <class Bits>
SCARECROW_INLINE Bits scramble(Bits x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

enum class Stream : uint64_t { shuffle = 1, dropout = 2 };

// The key of one epoch's shuffle or one step's dropout (SplitMix64's constants).
SCARECROW_INLINE uint32_t derive_key(uint64_t seed, Stream stream, uint64_t counter) {
  uint64_t x = seed + (4 * counter + static_cast<uint64_t>(stream)) * 0x9e3779b97f4a7c15u;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
  return static_cast<uint32_t>(x >> 32);
}

// Dropout draws in two stages, because the first is shared by all the units of a row.
template <class Bits>
SCARECROW_INLINE Bits dropout_row_key(uint32_t step_key, uint32_t layer, Bits row) {
  return scramble(row ^ scramble(step_key + layer * golden_step));
}

template <class Bits>
SCARECROW_INLINE auto dropout_keeps(Bits row_key, uint32_t unit, float probability) {
  return scramble(row_key + unit * golden_step) >= static_cast<uint32_t>(probability * 0x1p32f);
}

// A keyed permutation that needs no memory: a Feistel network over a near-square grid of at least
// `count` cells. Each round rotates every column, then every row, by a pseudo-random amount. A
// result may be `count` or more; see Selection::walk_cycle.
struct Shuffle {
  uint32_t key = 0, column_bits = 0, grid_rows = 1, rounds = 0;

  static SCARECROW_INLINE Shuffle over(uint32_t count, uint32_t key) {
    uint32_t bits = 1;
    // Up to a row of cells is left over, so the grid is made narrower than it is tall.
    while ((uint64_t{4} << (2 * bits)) <= count) ++bits;
    // A round of a tiny grid makes few random choices, so it takes more rounds to be uniform.
    return {key, bits, ((count - 1) >> bits) + 1, count > 32 ? 4u : 16u};
  }

  // Each round waits on the last, so a CPU does better with several positions at once.
  template <class Bits, int Count>
  SCARECROW_INLINE void apply(Bits (&positions)[Count]) const {
    const uint32_t column_mask = (1u << column_bits) - 1;
    for (uint32_t round = 0; round < rounds; ++round) {
      const uint32_t round_key = key + round * golden_step;
      SCARECROW_UNROLL for (Bits& position : positions) {
        Bits column = position & column_mask, row = position >> column_bits;
        row += ((scramble(column ^ round_key) >> 16) * grid_rows) >> 16;
        row = row >= grid_rows ? row - grid_rows : row;
        column = (column + scramble(row ^ ~round_key)) & column_mask;
        position = (row << column_bits) | column;
      }
    }
  }

  SCARECROW_INLINE uint32_t operator()(uint32_t position) const {
    uint32_t positions[] = {position};
    apply(positions);
    return positions[0];
  }
};

}  // namespace scarecrow::math
