// A hash table from 64-bit keys to their positions, with linear probing. A binary search would miss
// the cache at most of its steps.
#pragma once

#include <bit>
#include <span>
#include <vector>

#include "core/index.h"

namespace scarecrow::bindings {

class KeyIndex {
 public:
  explicit KeyIndex(std::span<const Index> keys)
      : slots_(std::bit_ceil(2 * keys.size() + 2)), shift_(std::countl_zero(slots_.size() - 1)) {
    for (Index at = 0; at < std::ssize(keys); ++at) slots_[slot_of(keys[at])] = {keys[at], at};
  }

  // Replaces each key by its position, or by -1 if it is not there.
  void find(std::span<Index> keys) const {
    constexpr size_t ahead = 16;  // enough lookups to cover the latency of memory
    for (size_t at = 0; at < keys.size(); ++at) {
      if (at + ahead < keys.size()) __builtin_prefetch(&slots_[first_slot(keys[at + ahead])]);
      keys[at] = slots_[slot_of(keys[at])].position;
    }
  }

 private:
  struct Slot {
    Index key = 0, position = -1;
  };

  size_t first_slot(Index key) const {
    return static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15u >> shift_;
  }

  size_t slot_of(Index key) const {
    size_t slot = first_slot(key);
    while (slots_[slot].position >= 0 && slots_[slot].key != key) {
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  std::vector<Slot> slots_;
  int shift_;
};

}  // namespace scarecrow::bindings
