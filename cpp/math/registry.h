// A compile-time list of named types, such as the activations. Python picks an entry by name, and a
// kernel by its position in the list.
#pragma once

#include <string_view>

#include "math/lanes.h"

namespace scarecrow::math {

template <class... Entries>
struct Registry {
  // -1 if no entry has this name.
  static constexpr int find(std::string_view name) {
    int position = 0;
    return ((name == Entries::name || (++position, false)) || ...) ? position : -1;
  }

  // Calls `visitor(Entry{})` with the entry at `position`.
  template <class Visitor>
  static SCARECROW_INLINE void visit(int position, Visitor&& visitor) {
    (void)((position-- == 0 && (visitor(Entries{}), true)) || ...);
  }
};

}  // namespace scarecrow::math
