// A list of named formulas. Python picks one by name, and a kernel by its position in the list.
#pragma once

#include <string_view>

#include "math/lanes.h"

namespace scarecrow::math {

template <class... Formulas>
struct Catalogue {
  // -1 if no formula has this name.
  static constexpr int find(std::string_view name) {
    int position = 0;
    return ((name == Formulas::name || (++position, false)) || ...) ? position : -1;
  }

  // Calls `visitor(Formula{})` with the formula at `position`.
  template <class Visitor>
  static SCARECROW_INLINE void visit(int position, Visitor&& visitor) {
    (void)((position-- == 0 && (visitor(Formulas{}), true)) || ...);
  }
};

}  // namespace scarecrow::math
