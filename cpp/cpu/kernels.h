// The contract between the CPU engine and its kernels, which are compiled once per instruction set.
//
// Activations are feature-major: a vector holds one feature of `lanes` rows. No lane is wasted on a
// narrow layer, a loss needs no sum across lanes, and no weight is ever transposed.
//
// A dense layer's weights [inputs, neurons] are stored as panels [inputs, lanes], one for each
// `lanes` neurons, and then a remainder [inputs, neurons % lanes]. There is no padding.
//
// In bfloat16 or int8, a word holds two or four neighbours along a product's sum. An int8 layer has
// whole panels [inputs / 4, lanes]. A bfloat16 layer has its panels twice, as [inputs / 2, lanes]
// and then as [inputs, lanes / 2], and its remainder stays in float32.
//
// A tile's stride is its rows rounded up to whole vectors. The lanes past the last row repeat it,
// and carry zero deltas.
#pragma once

#include "core/pass.h"
#include "cpu/tuning.h"

namespace scarecrow::cpu {

using tuning::max_tile_vectors;

// A kernel may read, and ignore, this many features past a tile and floats past a plane.
constexpr Index overread_features = 16, overread_floats = 256;

// Part of one tensor's gradient: `segments` spans of `length` floats, `pitch` apart in a plane.
struct Block {
  enum class Part { panels, remainder, bias, gain, periodic, embedding };

  const Operation* operation = nullptr;
  int tensor = 0;
  Part part = Part::panels;
  Range features;    // inputs for weights, outputs for a vector, periodic features, or levels
  Index neuron = 0;  // the first, for weights
  Index offset = 0, length = 0, segments = 1, pitch = 0;
};

// A span of whole vectors to update.
struct Update {
  int optimizer = 0;
  const math::Coefficients* coefficients = nullptr;
  Index count = 0;
  float* weights = nullptr;
  float* state[math::max_state_planes] = {};
  float* backup = nullptr;   // if not null, receives the weights as they were
  float* average = nullptr;  // if not null, follows the weights
  // The gradient is the sum of `partials` spans, in order.
  const float* gradient = nullptr;
  Index partials = 1, partial_pitch = 0;
};

// One term of a sparse gradient: a row of weights gets `factor` times a row of deltas.
struct Term {
  uint32_t row, source;
  float factor;
  int32_t backup_slot = -1;  // in a row's first term, if its weights are to be backed up
};

// Some terms, sorted by row, with all those of each of their rows.
struct Terms {
  const Term *first, *last;
  const float* deltas;  // [sources, width]
  Index width;
};

// The rows of a dense layer's weights, which lie in panels, or of an embedding, which do not.
struct WeightRows {
  Index offset, count, width, panel_width;

  // Where a row's weights from column `first` on start in a plane, until their panel ends.
  SCARECROW_INLINE Index at(Index row, Index first) const {
    if (panel_width >= width) return offset + row * width + first;
    return offset + first * count + row * min(panel_width, width - first);
  }
};

// Row-major, with each row padded with zeros to whole cache lines.
struct Padded {
  float* cells;
  Index rows, columns;

  SCARECROW_INLINE Index stride() const { return round_up(columns, tensor_alignment); }
  SCARECROW_INLINE Index size() const { return rows * stride(); }
  SCARECROW_INLINE float* row(Index number) const { return cells + number * stride(); }
};

// to = kept * to + left right, or with the transpose of `left`.
struct MatrixProduct {
  Padded to, left, right;
  bool transposes_left = false;
  float kept = 0;
};

// No result depends on how a range is cut, provided that it is cut at multiples of `lanes`. Nor
// does any depend on how rows are cut into tiles, provided that none of several has under `lanes`
// rows.
struct Kernels {
  const char* name;
  Index lanes;
  // Fetches a range of the input columns.
  void (*gather)(const Pass&, const Tile&, Range columns);
  // Only a dense operation looks at the range: of its outputs forward, of its inputs backward.
  void (*forward)(const Pass&, const Operation&, const Tile&, Range outputs);
  void (*backward)(const Pass&, const Operation&, const Tile&, Range inputs);
  // The loss and the metrics of each vector of rows and, in a pass with a gradient, the first
  // deltas.
  void (*loss_and_metrics)(const Pass&, const Tile&, Sums* sums);
  void (*scatter)(const Pass&, const Tile&);
  // Sums over the tiles' rows in order, and adds to the destination or replaces it.
  void (*gradient)(const Block&, const float* weights, const Tile* tiles, Index tile_count,
                   float* destination, Index pitch, bool add);
  // Likewise, for a block of a dense layer's weights whose inputs are sparse.
  void (*sparse_gradient)(const Block&, const Terms&, float* destination, Index pitch, bool add);
  // Returns false if a weight or its optimizer state is no longer finite.
  bool (*update)(const Update&);
  // Likewise, for the terms' rows. The Update has whole planes, no gradient, and a backup
  // of [slots, width].
  bool (*update_rows)(const Update&, const WeightRows&, const Terms&);
  // Writes the bfloat16 copies of a block of panels.
  void (*pack_weights)(const Block&, const float* weights, float* packed);
  // Of a gradient that comes as an Update's does.
  double (*sum_squares)(const float* gradient, Index count, Index partials, Index partial_pitch);
  double (*sum_row_squares)(const Terms&);
  // Fills a batch norm's part of `pass.batch_statistics` for some units, in one direction.
  void (*batch_statistics)(const Pass&, const Operation&, std::span<const Tile>, Range units,
                           bool backward);
  // These four are for SOAP. `multiply` writes some rows of the result.
  void (*multiply)(const MatrixProduct&, Range rows);
  void (*transpose)(const Padded& from, const Padded& to);
  void (*orthonormalise)(const Padded& rows);
  // Replaces a gradient by Adam's direction, and updates its two moments.
  void (*adam_direction)(const Padded& gradient, float* first, float* second,
                         const math::Coefficients&);
  // Runs `count` rounds of independent multiply-adds and returns how many operations that was.
  double (*run_peak_loop)(Index count);
};

}  // namespace scarecrow::cpu
