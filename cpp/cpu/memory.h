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
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  std::unique_ptr<void, Free> block_;
  float* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace scarecrow::cpu
