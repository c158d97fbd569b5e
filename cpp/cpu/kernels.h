// The contract between the CPU engine and its kernels, which are compiled once per instruction set.
//
// Activations are feature-major: a vector holds one feature of `lanes` rows. No lane is wasted on a
// narrow layer, a loss needs no sum across lanes, and no weight is ever transposed.
//
// A dense layer's weights [inputs, neurons] are stored as panels [inputs, lanes], one for each
// `lanes` neurons, and then a rim [inputs, neurons % lanes]. There is no padding.
//
// A tile's stride is its rows rounded up to whole vectors. The lanes past the last row repeat it,
// and carry zero deltas.
#pragma once

#include "core/pass.h"
#include "math/update_rules.h"

namespace scarecrow::cpu {

// Three vectors by eight features (or four) fill three quarters of 32 registers (or 16).
constexpr int most_tile_vectors = 3;

// A kernel may read, and ignore, this many features past a tile and floats past a plane.
constexpr Index spare_features = 16, spare_floats = 256;

// Part of one tensor's gradient: `segments` runs of `length` floats, `pitch` apart in a plane.
struct Block {
  enum class Part { panels, rim, bias, gain, waves, levels };

  const Operation* operation = nullptr;
  int tensor = 0;
  Part part = Part::panels;
  Range features;    // the layer's inputs for weights, its outputs for a vector, or waves or levels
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
  void (*gradient)(const Block&, const float* weights, const Tile* tiles, Index tile_count,
                   float* destination, Index pitch, bool add);
  // Returns false if a weight or moment is no longer finite.
  bool (*update)(const Update&);
  // Of a gradient that comes as an Update's does.
  double (*sum_squares)(const float* gradient, Index count, Index partials, Index partial_pitch);
  // Runs `count` rounds of independent multiply-adds and returns how many operations that was.
  double (*saturate)(Index count);
};

}  // namespace scarecrow::cpu
