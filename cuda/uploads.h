// The caller's data on the device: one copy of each array, however many runs use it.
#pragma once

#include <cstring>
#include <map>

#include "runtime.h"

namespace scarecrow::cuda {

// Returns the copy at `place`. Rows that are spaced, reversed or repeated are packed on the way, a
// few megabytes at a time.
inline Matrix upload_matrix(const Stream& stream, const Matrix& matrix, void* place) {
  char* const to = static_cast<char*>(place);
  const Index row_bytes = matrix.packed_row_bytes();
  const bool packs = matrix.row_bytes != row_bytes;
  const Index step = packs ? min(matrix.rows, divide_up(4 << 20, row_bytes)) : matrix.rows;
  std::vector<char> packed(packs ? step * row_bytes : 0);
  for (Index first = 0; first < matrix.rows; first += step) {
    const Index count = min(step, matrix.rows - first);
    for (Index row = 0; packs && row < count; ++row) {
      std::memcpy(&packed[row * row_bytes], matrix.row<char>(first + row), row_bytes);
    }
    stream.upload(to + first * row_bytes, packs ? packed.data() : matrix.cells, count * row_bytes);
  }
  return {to, matrix.element, matrix.rows, matrix.columns, row_bytes};
}

class Uploads {
 public:
  explicit Uploads(const Stream& stream) : stream_(stream) {}

  Subset on_device(Subset subset) {
    for (Matrix* matrix : {&subset.data.inputs, &subset.data.targets, &subset.data.weights}) {
      *matrix = on_device(*matrix);
    }
    if (Selection& selection = subset.selection; selection.rows) {
      const Matrix column{reinterpret_cast<const char*>(selection.rows), Element::int64,
                          selection.count, 1, sizeof(Index)};
      selection.rows = on_device(column).row<Index>(0);
    }
    return subset;
  }

 private:
  Matrix on_device(const Matrix& matrix) {
    if (matrix.columns == 0) return {};
    const Index row_bytes = matrix.packed_row_bytes();
    Memory& copy = copies_[{matrix.cells, matrix.rows, row_bytes, matrix.row_bytes}];
    if (!copy) upload_matrix(stream_, matrix, (copy = allocate(matrix.rows * row_bytes)).get());
    return {static_cast<const char*>(copy.get()), matrix.element, matrix.rows, matrix.columns,
            row_bytes};
  }

  const Stream& stream_;
  std::map<std::tuple<const char*, Index, Index, Index>, Memory> copies_;
};

}  // namespace scarecrow::cuda
