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

// Calls `body(part)` for consecutive parts of a range, each of `size` but the last.
void for_each_range(Range all, Index size, const auto& body) {
  for (Index at = all.begin; at < all.end; at += size) body(Range{at, min(at + size, all.end)});
}

// Part number `part` of [0, count) cut into `parts` that differ in size by one at most.
SCARECROW_INLINE constexpr Range partition(Index count, Index parts, Index part) {
  if (parts == 1) return {0, count};
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace scarecrow
