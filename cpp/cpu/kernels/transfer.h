// Between the caller's row-major matrices and a tile's features.
#pragma once

#include <type_traits>

#include "cpu/kernels/packing.h"
#include "cpu/kernels/row_numbers.h"

namespace scarecrow::cpu {
namespace {

template <class Cell>
SCARECROW_INLINE bool loads_directly(const Scaling& scaling) {
  return std::is_same_v<Cell, float> && !scaling.centre;
}

// Only cells that load directly may be fewer than the lanes.
template <class Cell>
SCARECROW_INLINE Lanes cell_values(const Cell* cells, Index first, Index count,
                                   const Scaling& scaling) {
  if (loads_directly<Cell>(scaling)) {
    return load_first(reinterpret_cast<const float*>(cells) + first, count);
  }
  float values[lanes];
  const auto convert = [&](const Scaling& by) SCARECROW_INLINE_LAMBDA {
    for (Index i = 0; i < lanes; ++i) values[i] = cell_value(cells, first + i, by);
  };
  // With the branch inside it, the loop would not become vector instructions.
  scaling.centre ? convert(scaling) : convert({});
  return load(values);
}

template <class Cell>
void fetch_cells(const Matrix& matrix, const Scaling scaling, const RowNumbers& numbers,
                 const Tile& tile, float* features, Range columns) {
  const Index stride = tile.stride;
  if (tile.rows <= lanes / 4) {
    for (Index column = columns.begin; column < columns.end; ++column) {
      Lanes values = splat(cell_value(matrix.row<Cell>(numbers.of[0]), column, scaling));
      for (uint32_t row = 1; row < tile.rows; ++row) {
        const float value = cell_value(matrix.row<Cell>(numbers.of[row]), column, scaling);
        values = lane_numbers() < row ? values : splat(value);
      }
      store(features + column * lanes, values);
    }
    return;
  }
  for (Index row = 0; row < stride; row += lanes) {
    const Cell* cells[lanes];
    UNROLLED_FOR (lane, lanes) cells[lane] = matrix.row<Cell>(numbers.of[row + lane]);
    for (Index first = columns.begin; first < columns.end; first += lanes) {
      const Index count = min(lanes, columns.end - first);
      float* const to = features + first * stride + row;
      if (count == 1 || (count < lanes && !loads_directly<Cell>(scaling))) {
        for (Index i = 0; i < count; ++i) {
          UNROLLED_FOR (lane, lanes) {
            to[i * stride + lane] = cell_value(cells[lane], first + i, scaling);
          }
        }
        continue;
      }
      LaneMatrix square;
      UNROLLED_FOR (lane, lanes) square[lane] = cell_values(cells[lane], first, count, scaling);
      // With the number of results known, the compiler drops the shuffles that lead to no other.
      with_constant<lanes / 4>(divide_up(count, 4), [&]<int Quads>() SCARECROW_INLINE_LAMBDA {
        transpose(square);
        UNROLLED_FOR (i, 4 * Quads)
          if (i < count) store(to + i * stride, square[i]);
      });
    }
  }
}

// For a network whose first layer cannot read sparse rows where they are.
void fetch_sparse(const Matrix& matrix, const Scaling& scaling, const RowNumbers& numbers,
                  const Tile& tile) {
  for (Index column = 0; column < matrix.columns; ++column) {
    const Lanes zero = splat(scaled(0.0, column, scaling));
    for (Index row = 0; row < tile.stride; row += lanes) store(tile.at(column) + row, zero);
  }
  for (Index row = 0; row < tile.stride; ++row) {
    matrix.for_each_stored(numbers.of[row], [&](Index column, double value) {
      tile.at(column)[row] = scaled(value, column, scaling);
    });
  }
}

void fetch(const Matrix& matrix, const Scaling& scaling, const RowNumbers& numbers,
           const Tile& tile, Index feature, Range columns) {
  if (columns.size() == 0) return;
  matrix.visit([&]<class Cell>(Cell) {
    fetch_cells<Cell>(matrix, scaling, numbers, tile, tile.at(feature), columns);
  });
}

// Shuffled rows of a large matrix miss the caches. Prefetched a step early, they arrive in time.
void prefetch_rows(const Pass& pass, Tile tile) {
  tile.position += pass.lookahead;
  if (tile.position + tile.rows > pass.selection.count) return;
  const RowNumbers numbers(pass.selection, tile);
  const auto& [inputs, targets, weights] = pass.data;
  const Index bytes = min(inputs.packed_row_bytes(), tuning::prefetch_row_bytes);
  for (Index row = 0; row < tile.rows; ++row) {
    const char* cells = inputs.row<char>(numbers.of[row]);
    for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(cells + at, 0, 2);
    __builtin_prefetch(cells + bytes - 1, 0, 2);
    __builtin_prefetch(targets.row<char>(numbers.of[row]), 0, 2);
  }
}

// Checking the gathered tile saves a second pass over the caller's memory.
void note_non_finite(const Pass& pass, const Tile& tile, Range columns) {
  LaneBits non_finite{};
  for (const float* at = tile.at(columns.begin); at < tile.at(columns.end); at += lanes) {
    non_finite |= to_bits(load(at) - load(at));
  }
  if (sum_lanes(from_bits(non_finite)) == 0) return;
  __atomic_store_n(pass.saw_non_finite, true, __ATOMIC_RELAXED);
}

// Whoever fetches the first column also fetches what the loss will need.
void gather(const Pass& pass, const Tile& tile, Range columns) {
  const RowNumbers numbers(pass.selection, tile);
  // Not a structured binding, which a lambda cannot capture before Clang 16.
  const Matrix &inputs = pass.data.inputs, &targets = pass.data.targets,
               &weights = pass.data.weights;
  const auto check_and_pack = [&](Range part) {
    if (pass.saw_non_finite) note_non_finite(pass, tile, part);
    if (pass.forward_count > 0) pack_values(pass, pass.operations[0].input, tile, part);
  };
  if (!inputs.sparsity) {
    for_each_range(columns, tuning::gathered_columns, [&](Range part) {
      fetch(inputs, pass.input_scaling, numbers, tile, 0, part);
      check_and_pack(part);
    });
  } else if (!pass.operations[0].reads_sparse_inputs) {
    fetch_sparse(inputs, pass.input_scaling, numbers, tile);
    check_and_pack(columns);
  }
  if (columns.begin > 0 || pass.loss < 0) return;
  fetch(targets, pass.target_scaling, numbers, tile, pass.features.targets, {0, targets.columns});
  fetch(weights, {}, numbers, tile, pass.features.weights, {0, weights.columns});
  if (pass.external_gradient.columns > 0) {
    fetch(pass.external_gradient, {}, RowNumbers({}, tile, pass.origin), tile,
          pass.features.weights, {0, pass.external_gradient.columns});
  }
  if (pass.lookahead > 0) prefetch_rows(pass, tile);
}

void scatter(const Pass& pass, const Tile& tile) {
  for (const Readout& readout : pass.readouts) {
    const auto [feature, width, destination, scaling] = readout;
    float* const to = destination + (tile.position - pass.origin) * width;
    const Index square_rows = tile.rows / lanes * lanes, square_columns = width / lanes * lanes;
    for (Index row = 0; row < square_rows; row += lanes) {
      for (Index column = 0; column < square_columns; column += lanes) {
        transpose(tile.at(feature + column) + row, tile.stride, to + row * width + column, width);
      }
    }
    for (Index column = square_rows == tile.rows ? square_columns : 0; column < width; ++column) {
      const float* from = tile.at(feature + column);
      for (Index row = column < square_columns ? square_rows : 0; row < tile.rows; ++row) {
        to[row * width + column] = from[row];
      }
    }
    if (!scaling.centre) continue;
    for (Index row = 0; row < tile.rows; ++row) {
      for (Index column = 0; column < width; ++column) {
        float& value = to[row * width + column];
        value = unscaled(value, column, scaling);
      }
    }
  }
}

}  // namespace
}  // namespace scarecrow::cpu
