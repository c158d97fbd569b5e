// The contract between the CPU engine and its kernels, which are compiled once per instruction set.
//
// Activations are feature-major: a vector holds one feature of `lanes` rows. No lane is wasted on a
// narrow layer, a loss needs no sum across lanes, and no weight is ever transposed.
//
// A dense layer's weights [inputs, neurons] are stored as panels [inputs, lanes], one for each
// `lanes` neurons, and then a rim [inputs, neurons % lanes]. There is no padding.
#pragma once

#include "core/objective.h"
#include "core/plan.h"
#include "core/table.h"
#include "math/update_rules.h"

namespace scarecrow::cpu {

// Three vectors by eight features (or four) fill three quarters of 32 registers (or 16).
constexpr int most_tile_vectors = 3;

// A kernel may read, and ignore, this many features past a tile and floats past a plane.
constexpr Index spare_features = 16, spare_floats = 256;

// Some consecutive rows of a pass. The lanes past the last row repeat it, and carry zero deltas.
struct Tile {
  float* memory;   // [features, stride]
  Index position;  // of its first row in the selection
  Index rows;
  Index stride;  // rows, rounded up to whole vectors

  SCARECROW_INLINE float* at(Index feature) const { return memory + feature * stride; }
};

// Features that a pass hands back.
struct Export {
  Index feature = 0, width = 0;
  float* destination = nullptr;  // [rows, width], from the pass's origin
  Scaling scaling;               // to undo
};

// One trip of some rows through a plan.
struct Pass {
  // What changes from step to step shares a cache line, since every thread must fetch it again.
  alignas(64) Index origin = 0;  // position of the batch's first row
  float gradient_scale = 1;
  uint32_t dropout_key = 0;
  Selection selection;

  alignas(64) const Operation* operations = nullptr;
  int forward_count = 0;
  int backward_until = 0;  // the earliest operation that must pass a delta back
  bool learning = false;   // keep what the backward pass needs
  bool dropout = false;
  const float* parameters = nullptr;
  Data data;
  Index lookahead = 0;  // if not 0, rows this many positions on are prefetched
  Scaling input_scaling, target_scaling;

  int loss = -1;  // in math::Losses; -1 when only predicting
  const float* loss_parameters = nullptr;
  Index loss_parameter_step = 0;  // 1 when each output has its own
  Source judged;                  // the buffer that the loss reads
  LossFeatures features;
  Table given_gradient;  // [rows, outputs], from the origin
  bool counts_correct = false, multi_label = false, sums_errors = false;

  const Export* exports = nullptr;
  Index export_count = 0;
};

// Part of one tensor's gradient: `segments` runs of `length` floats, `pitch` apart in a plane.
struct Block {
  enum class Part { panels, rim, bias, gain };

  const Operation* operation = nullptr;
  int tensor = 0;
  Part part = Part::panels;
  Range features;    // the layer's inputs for weights, its outputs for a vector
  Index neuron = 0;  // the first, for weights
  Index offset = 0, length = 0, segments = 1, pitch = 0;
};

// A run of whole vectors to update.
struct Update {
  int formula = 0;
  const math::Coefficients* coefficients = nullptr;
  Index count = 0;
  float* weights = nullptr;
  float* moments[math::most_moments] = {};
  float* backup = nullptr;  // if not null, receives the weights as they were
  // The gradient is the sum of `partials` runs, in order.
  const float* gradient = nullptr;
  Index partials = 1, partial_pitch = 0;
};

// No result depends on how a range is cut, provided that it is cut at multiples of `lanes`.
struct Kernels {
  const char* name;
  Index lanes;
  // Fetches a range of the input columns.
  void (*gather)(const Pass&, const Tile&, Range columns);
  // Only a dense operation looks at the range: of its outputs forward, of its inputs backward.
  void (*forward)(const Pass&, const Operation&, const Tile&, Range outputs);
  void (*backward)(const Pass&, const Operation&, const Tile&, Range inputs);
  // The loss, the metrics and, when learning, the first deltas.
  Sums (*judge)(const Pass&, const Tile&);
  void (*scatter)(const Pass&, const Tile&);
  // Sums over the tiles' rows in order, and adds to the destination or replaces it.
  void (*gradient)(const Block&, const Tile* tiles, Index tile_count, float* destination,
                   Index pitch, bool add);
  // Returns false if a weight or moment is no longer finite.
  bool (*update)(const Update&);
  // Of a gradient that comes as an Update's does.
  double (*sum_squares)(const float* gradient, Index count, Index partials, Index partial_pitch);
  // Runs `count` rounds of independent multiply-adds and returns how many operations that was.
  double (*saturate)(Index count);
};

}  // namespace scarecrow::cpu
