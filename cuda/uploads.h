// The caller's data on the device: one copy of each array, however many runs use it.
#pragma once

#include <cstring>
#include <map>

#include "memory.h"
#include "stream.h"

namespace scarecrow::cuda {

// Returns the copy at `place`. Rows that are spaced, reversed or repeated are packed on the way.
inline Matrix upload_matrix(const Stream& stream, const Matrix& matrix, void* place) {
  const Index row_bytes = matrix.packed_row_bytes(), bytes = matrix.rows * row_bytes;
  const Index contiguous = matrix.row_bytes == row_bytes ? bytes : row_bytes;
  stream.upload_with(place, bytes, [&](char* buffer, Range part) {
    for (Index row = part.begin / contiguous, at = part.begin; at < part.end; ++row) {
      const Index offset = at - row * contiguous, count = min(contiguous - offset, part.end - at);
      std::memcpy(buffer + (at - part.begin), matrix.row<char>(row) + offset, count);
      at += count;
    }
  });
  return {static_cast<char*>(place), matrix.element, matrix.rows, matrix.columns, row_bytes};
}

class Uploads {
 public:
  Subset on_device(const Stream& stream, Subset subset) {
    for (Matrix* matrix : {&subset.data.inputs, &subset.data.targets, &subset.data.weights}) {
      *matrix = on_device(stream, *matrix);
    }
    if (Selection& selection = subset.selection; selection.rows) {
      const Matrix column{reinterpret_cast<const char*>(selection.rows), Element::int64,
                          selection.count, 1, sizeof(Index)};
      selection.rows = on_device(stream, column).row<Index>(0);
    }
    return subset;
  }

 private:
  Matrix on_device(const Stream& stream, const Matrix& matrix) {
    if (matrix.columns == 0) return {};
    const Index row_bytes = matrix.packed_row_bytes();
    Memory& copy = copies_[{matrix.cells, matrix.rows, row_bytes, matrix.row_bytes}];
    if (!copy) upload_matrix(stream, matrix, (copy = allocate(matrix.rows * row_bytes)).get());
    return {static_cast<const char*>(copy.get()), matrix.element, matrix.rows, matrix.columns,
            row_bytes};
  }

  std::map<std::tuple<const char*, Index, Index, Index>, Memory> copies_;
};

}  // namespace scarecrow::cuda
