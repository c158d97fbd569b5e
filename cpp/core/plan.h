// A network as a list of operations over numbered buffers. Every engine runs the same plan.
#pragma once

#include <vector>

#include "core/index.h"
#include "math/activations.h"

namespace scarecrow {

// A position in ops::Operations. Each engine implements these three; the row-wise rest are shared.
enum class Kind : int { dense, copy, add };

// Of a dense layer's operands. The value is how many of them share a 32-bit word.
enum class Precision : int { float32 = 1, bfloat16 = 2, int8 = 4 };

// A row-wise operation's settings. Its header says what they mean.
struct Attributes {
  int activation = math::identity;
  int ints[4] = {};
  float floats[3] = {};
};

// The activation and then the dropout that are fused into the end of an operation.
struct Epilogue {
  int activation = math::identity;
  float parameter = 0;  // of the activation
  float dropout = 0;
  int dropout_layer = 0;  // keys the random mask, so that fusing layers does not change it
};

// A layer as Python describes it. Layer i reads buffer i and writes buffer i + 1; an activation or
// a dropout layer is a `copy` with an epilogue.
struct LayerSpec {
  Kind kind = Kind::copy;
  Index width = 0;
  Epilogue epilogue{};
  bool has_bias = false;
  int shortcut = 0;  // add: the other buffer that it reads
  Attributes attributes{};
  bool sparse_updates = false;  // a step changes only the rows of weights that its batch reads
  bool quantized = false;       // a dense layer in int8, which has no parameters to train
};

// Tensors start on cache lines, so an update needs no partial vectors.
constexpr Index tensor_alignment = 16;

// Weights [rows, columns], or a vector when rows is 0.
struct Tensor {
  Index rows = 0, columns = 0;
  Index offset = 0;  // in a plane of parameters
  bool sparse_updates = false;

  SCARECROW_INLINE Index size() const { return max(rows, 1) * columns; }
  SCARECROW_INLINE Range extent() const {
    return {offset, offset + round_up(size(), tensor_alignment)};
  }
};

// Where the derivative of a buffer's epilogue comes from: it is 1, it follows from the sign of the
// output, or the forward pass saved it.
enum class GradientMode { identity, relu, saved };

// Some ranges of a row's working memory, which is numbered features that start with its inputs.
struct Buffer {
  Index width = 0;
  GradientMode gradient_mode = GradientMode::identity;
  Index values = 0;          // after the epilogue
  Index deltas = 0;          // loss gradient before the epilogue
  Index derivatives = -1;    // of the epilogue, for GradientMode::saved
  Index deltas_by_row = -1;  // a dense layer's deltas again, for its weight gradient

  // Copies for a dense layer of another precision, with neighbours along its sums in one word.
  Precision packing = Precision::float32;  // of the layer that reads this buffer
  Index packed = -1, packed_rows = -1;     // the values, with neighbouring features or rows
  Index quantizer = -1;                    // int8: see QuantizedWeights
  bool packs_deltas = false;               // `deltas_by_row` has pairs of rows in bfloat16
  Index packed_deltas = -1;                // pairs of features, unless no delta is passed back
};

// One use of a buffer. A skip connection gives a buffer two, whose deltas add up.
struct BufferUse : Buffer {
  bool adds = false;      // a later operation has already left its delta there
  bool completes = true;  // no earlier operation will leave one
};

struct Operation {
  Kind kind = Kind::copy;
  Epilogue epilogue;
  BufferUse input, shortcut;
  Buffer output;
  int weights_tensor = -1, bias_tensor = -1;
  Index weights = -1, bias = -1;  // their offsets in a plane
  Attributes attributes;
  // The features that the forward pass saves for the backward pass; if there are none, the inputs.
  // Where each unit has one weight, they start with the values that those weights multiply.
  Index saved = -1;
  bool reads_sparse_inputs = false;  // from the caller's matrix, and not from a buffer
  // A batch norm's running means and then variances in a plane, and the units of earlier ones.
  Index running = -1, normalised_before = 0;
  Index packed_weights = -1;  // their offset among the packed words, if not in float32

  SCARECROW_INLINE bool is_rowwise() const { return kind > Kind::add; }
};

// Where an int8 layer's parts lie among the packed words. An input x becomes the whole number
// clamp(x * factor + zero point, 0, 127), and an output is its sum of products * scale + bias. With
// seven bits, AVX2's sums of two products cannot saturate, so every processor gets the same sums.
struct QuantizedWeights {
  static constexpr int max_input = 127;
  Index weights, scales, biases, factors, zero_points, end;

  SCARECROW_INLINE QuantizedWeights(Index offset, Index inputs, Index neurons)
      : weights(offset),
        scales(weights + round_up(neurons, tensor_alignment) * divide_up(inputs, 4)),
        biases(scales + round_up(neurons, tensor_alignment)),
        factors(biases + round_up(neurons, tensor_alignment)),
        zero_points(factors + round_up(inputs, tensor_alignment)),
        end(zero_points + round_up(inputs, tensor_alignment)) {}
};

// Ranges of features that belong to the loss, each as wide as the output.
struct LossFeatures {
  Index targets = 0, weights = 0, predictions = 0;
};

// `fused` folds activations and dropout into the operation before them. `sparse` does too, and has
// no buffer for the inputs; see `can_read_sparse`. `traced` keeps every layer's output and delta.
enum class Style { fused, sparse, traced };

// Whether the inputs go only to a dense layer, which can read a sparse matrix where it is.
bool can_read_sparse(const std::vector<LayerSpec>& layers);

// Whether bfloat16 products repay packing a dense layer's operands. The bounds are empirical.
constexpr bool gains_from_bfloat16(Index inputs, Index neurons) {
  return inputs >= 32 && neurons >= 32 && inputs * neurons >= 2048;
}

// With no layers, its outputs are its inputs.
struct Plan {
  // With `bfloat16`, the dense layers that gain from it use it.
  Plan(Index inputs, const std::vector<LayerSpec>& layers, Style style, bool bfloat16 = false);

  std::vector<Operation> operations;
  std::vector<Buffer> layer_outputs;  // traced plans only
  // The parameters, and after them each batch norm's running statistics, which no optimizer moves.
  std::vector<Tensor> tensors;
  Index parameter_tensors = 0, normalised_units = 0;
  LossFeatures loss;
  Index plane_size = 0, packed_size = 0;
  bool is_quantized = false;
  Index multiplications = 0;  // by parameters, for one row
  // How many parameters every step updates, and about how many more each of its rows adds.
  Index dense_updates = 0, sparse_updates = 0;
  Index units = 0;  // in all buffers
  // Each kind of pass uses a prefix of the features.
  Index predicting_features = 0, scoring_features = 0, training_features = 0;
  Index all_features = 0;  // with `deltas_by_row`, which only the CPU has

  const Buffer& input() const { return inputs_; }
  const Buffer& output() const { return operations.empty() ? inputs_ : operations.back().output; }

  // Roughly the multiply-adds of one row's forward pass; a unit costs about as much as eight.
  Index work_per_row() const { return multiplications + 8 * units; }

 private:
  Buffer inputs_;
};

}  // namespace scarecrow
