// Zeroed, aligned arrays of floats.
#pragma once

#include <cstdlib>
#include <memory>

#include "core/index.h"

namespace scarecrow::cpu {

class Floats {
 public:
  Floats() = default;
  // Throws std::bad_alloc. `overread_floats` more can be read past the end.
  explicit Floats(Index count);

  float* data() const { return block_ ? data_ : nullptr; }
  Index size() const { return block_ ? size_ : 0; }
  explicit operator bool() const { return block_ != nullptr; }

 private:
  std::unique_ptr<void, void (*)(void*)> block_{nullptr, std::free};
  float* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace scarecrow::cpu
