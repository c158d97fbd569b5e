// The integer type of every size and offset, and its arithmetic.
#pragma once

#include <cstdint>

#include "math/lanes.h"

namespace scarecrow {

using Index = int64_t;

SCARECROW_INLINE constexpr Index divide_up(Index count, Index by) { return (count + by - 1) / by; }
SCARECROW_INLINE constexpr Index round_up(Index count, Index to) {
  return divide_up(count, to) * to;
}

// std::min and std::max would leave shared symbols in the kernel files; see math/lanes.h.
SCARECROW_INLINE constexpr Index min(Index a, Index b) { return a < b ? a : b; }
SCARECROW_INLINE constexpr Index max(Index a, Index b) { return a > b ? a : b; }

struct Range {
  Index begin = 0, end = 0;

  SCARECROW_INLINE constexpr Index size() const { return end - begin; }
};

// Part number `part` of [0, count) cut into `parts` that differ in size by one at most.
SCARECROW_INLINE constexpr Range partition(Index count, Index parts, Index part) {
  if (parts == 1) return {0, count};
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace scarecrow
