// Views of the caller's data. Nothing here owns or writes it.
#pragma once

#include "core/index.h"
#include "math/random.h"

namespace scarecrow {

// Kernels count rows in 32 bits.
constexpr Index max_rows = INT32_MAX;

enum class Element { float32, float64, int64 };

// The network sees (value - centre) * inverse, worked out in float64 so that a column such as
// 1.7e9 + 0..99 survives. Each array is [columns]; all are null for unscaled data.
struct Scaling {
  const double* centre = nullptr;
  const double* spread = nullptr;
  const double* inverse = nullptr;
};

template <class Cell>
SCARECROW_INLINE float scaled(Cell cell, Index column, const Scaling& scaling) {
  if (!scaling.centre) return static_cast<float>(cell);
  return static_cast<float>((static_cast<double>(cell) - scaling.centre[column]) *
                            scaling.inverse[column]);
}

template <class Cell>
SCARECROW_INLINE float cell_value(const Cell* cells, Index column, const Scaling& scaling) {
  return scaled(cells[column], column, scaling);
}

// From the network's units back to the user's.
SCARECROW_INLINE float unscaled(float value, Index column, const Scaling& scaling) {
  if (!scaling.centre) return value;
  return static_cast<float>(value * scaling.spread[column] + scaling.centre[column]);
}

// Where the cells of a matrix in compressed sparse rows (CSR) belong. SciPy's indexes have 32 or 64
// bits, and a row's columns ascend.
struct Sparsity {
  const void *starts, *columns;
  bool wide;

  SCARECROW_INLINE Index read(const void* indexes, Index at) const {
    return wide ? static_cast<const int64_t*>(indexes)[at]
                : static_cast<const int32_t*>(indexes)[at];
  }
  // The positions of some rows' stored cells.
  SCARECROW_INLINE Range stored(Range rows) const {
    return {read(starts, rows.begin), read(starts, rows.end)};
  }
  SCARECROW_INLINE Index column(Index position) const { return read(columns, position); }
};

// [rows, columns], with each row contiguous. Absent when it has no columns.
struct Matrix {
  const char* cells = nullptr;
  Element element = Element::float32;
  Index rows = 0, columns = 0;
  Index row_bytes = 0;
  const Sparsity* sparsity = nullptr;  // if not null, `cells` are only the stored ones

  template <class Cell>
  SCARECROW_INLINE const Cell* row(Index number) const {
    return reinterpret_cast<const Cell*>(cells + number * row_bytes);
  }

  SCARECROW_INLINE Index packed_row_bytes() const {
    return columns * (element == Element::float32 ? 4 : 8);
  }

  // Calls `visitor` with a value of the cells' type.
  template <class Visitor>
  SCARECROW_INLINE auto visit(Visitor&& visitor) const {
    if (element == Element::float32) return visitor(float{});
    return element == Element::float64 ? visitor(double{}) : visitor(int64_t{});
  }

  // Calls `body(column, value in float64)` for the stored cells of a sparse row.
  template <class Body>
  SCARECROW_INLINE void for_each_stored(Index number, Body&& body) const {
    const Sparsity where = *sparsity;
    const Range stored = where.stored({number, number + 1});
    for (Index at = stored.begin; at < stored.end; ++at) {
      body(where.column(at), visit([&]<class Cell>(Cell) SCARECROW_INLINE_LAMBDA {
             return static_cast<double>(row<Cell>(0)[at]);
           }));
    }
  }
};

// Targets have a column an output, or one column of class indices. Weights have a column an output,
// or one for the whole row.
struct Data {
  Matrix inputs, targets, weights;
};

// Which rows of the data take part, and in what order.
struct Selection {
  Index count = 0;
  const Index* rows = nullptr;  // [count], or null for the first `count`
  bool shuffled = false;
  math::Shuffle shuffle;

  // Without the shuffle.
  SCARECROW_INLINE Index row(Index position) const { return rows ? rows[position] : position; }

  // Cycle-walking (Black and Rogaway, 2002): an index past the end is permuted again.
  SCARECROW_INLINE Index walk_cycle(Index cell) const {
    while (cell >= count) cell = shuffle(static_cast<uint32_t>(cell));
    return row(cell);
  }

  SCARECROW_INLINE Index shuffled_row(Index position) const {
    return shuffled ? walk_cycle(shuffle(static_cast<uint32_t>(position))) : row(position);
  }
};

// Some rows of some data.
struct Subset {
  Data data;
  Selection selection;  // of no rows when there is no validation
};

}  // namespace scarecrow
