// A network as a list of operations over numbered buffers. Every engine runs the same plan.
#pragma once

#include <vector>

#include "core/index.h"
#include "math/activations.h"

namespace scarecrow {

enum class Kind { dense, copy, add, softmax, layer_norm, scale, blend, periodic, lookup };

// Each of some columns becomes `width` values, from `count` waves or a table of `count` levels.
struct Embedding {
  int columns = 0, count = 0, width = 0;

  SCARECROW_INLINE Index outputs() const { return Index{columns} * width; }
};

constexpr int most_wave_outputs = 64;

// What is done to an operation's result before anything reads it.
struct Finish {
  int activation = math::identity;
  float parameter = 0;  // of the activation
  float dropout = 0;
  int dropout_layer = 0;  // keys the random mask, so that fusing layers does not change it
};

// A layer as Python describes it. Layer i reads buffer i and writes buffer i + 1; an activation or
// a dropout layer is a `copy` with a finish.
struct LayerSpec {
  Kind kind = Kind::copy;
  Index width = 0;
  Finish finish{};
  bool has_bias = false;
  int shortcut = 0;   // add: the other buffer that it reads
  float epsilon = 0;  // layer_norm
  Finish blended{};   // blend: its activation
  Embedding embedding{};
};

// Tensors start on cache lines, so an update needs no partial vectors.
constexpr Index tensor_alignment = 16;

// Weights [rows, columns], or a vector when rows is 0.
struct Tensor {
  Index rows = 0, columns = 0;
  Index offset = 0;  // in a plane of parameters

  SCARECROW_INLINE Index size() const { return most(rows, 1) * columns; }
  SCARECROW_INLINE Range extent() const {
    return {offset, offset + round_up(size(), tensor_alignment)};
  }
};

// How a delta passes back through a buffer's finish.
enum class Gate { open, rectified, slopes };

// A row's working memory is one run of numbered features; a buffer is some ranges of it.
struct Buffer {
  Index width = 0;
  Gate gate = Gate::open;
  Index values = 0;          // after the finish
  Index deltas = 0;          // loss gradient before the finish
  Index slopes = -1;         // of the finish, for Gate::slopes
  Index deltas_by_row = -1;  // a dense layer's deltas again, for its weight gradient
};

// One use of a buffer. A skip connection gives a buffer two, whose deltas add up.
struct Source : Buffer {
  bool adds = false;      // a later operation has already left its delta there
  bool completes = true;  // no earlier operation will leave one
};

struct Operation {
  Kind kind = Kind::copy;
  Finish finish;
  Source input, shortcut;
  Buffer output;
  int weights_tensor = -1, bias_tensor = -1;
  Index weights = -1, bias = -1;  // their offsets in a plane
  float epsilon = 0;
  Finish blended;
  Embedding embedding;
  // Features [width] that each unit's weight multiplies, if there is one for each. After them come
  // 1 / deviation for layer_norm, and the slopes [width] for blend.
  Index weighed = -1;
};

// Ranges of features that belong to the loss, each as wide as the output.
struct LossFeatures {
  Index targets = 0, weights = 0, predictions = 0;
};

// `fused` folds activations and dropout into the operation before them. `traced` keeps every
// layer's output and delta.
enum class Style { fused, traced };

struct Plan {
  Plan(Index inputs, const std::vector<LayerSpec>& layers, Style style);

  std::vector<Operation> operations;
  std::vector<Buffer> layer_outputs;  // traced plans only
  std::vector<Tensor> tensors;
  LossFeatures loss;
  Index plane_size = 0;
  Index multiplications = 0;  // by parameters, for one row
  Index units = 0;            // in all buffers
  // Each kind of pass uses a prefix of the features.
  Index predicting_features = 0, scoring_features = 0, learning_features = 0;
  Index all_features = 0;  // with `deltas_by_row`, which only the CPU has

  const Buffer& input() const { return operations.front().input; }
  const Buffer& output() const { return operations.back().output; }

  // Roughly the multiply-adds of one row's forward pass; a unit costs about as much as eight.
  Index work_per_row() const { return multiplications + 8 * units; }
};

}  // namespace scarecrow
