// The caller's data on the device: one copy of each array, however many runs use it.
#pragma once

#include <cstring>
#include <map>

#include "runtime.h"

namespace scarecrow::cuda {

class Uploads {
 public:
  explicit Uploads(const Stream& stream) : stream_(stream) {}

  Subset on_device(Subset subset) {
    for (Table* table : {&subset.data.inputs, &subset.data.targets, &subset.data.weights}) {
      *table = on_device(*table);
    }
    if (Selection& selection = subset.selection; selection.rows) {
      const Table column{reinterpret_cast<const char*>(selection.rows), Element::int64,
                         selection.count, 1, sizeof(Index)};
      selection.rows = on_device(column).row<Index>(0);
    }
    return subset;
  }

 private:
  Table on_device(const Table& table) {
    if (table.columns == 0) return {};
    const Index row_bytes =
        table.columns * table.visit([](auto cell) { return Index{sizeof cell}; });
    Memory& copy = copies_[{table.cells, table.rows, row_bytes, table.row_bytes}];
    if (!copy) {
      copy = allocate(table.rows * row_bytes);
      send(table, row_bytes, static_cast<char*>(copy.get()));
    }
    return {static_cast<const char*>(copy.get()), table.element, table.rows, table.columns,
            row_bytes};
  }

  // Rows that are spaced, reversed or repeated are packed on the way, a few megabytes at a time.
  void send(const Table& table, Index row_bytes, char* to) const {
    if (table.row_bytes == row_bytes)
      return stream_.upload(to, table.cells, table.rows * row_bytes);
    const Index step = least(table.rows, divide_up(4 << 20, row_bytes));
    std::vector<char> packed(step * row_bytes);
    for (Index first = 0; first < table.rows; first += step) {
      const Index count = least(step, table.rows - first);
      for (Index row = 0; row < count; ++row) {
        std::memcpy(&packed[row * row_bytes], table.row<char>(first + row), row_bytes);
      }
      stream_.upload(to + first * row_bytes, packed.data(), count * row_bytes);
    }
  }

  const Stream& stream_;
  std::map<std::tuple<const char*, Index, Index, Index>, Memory> copies_;
};

}  // namespace scarecrow::cuda
