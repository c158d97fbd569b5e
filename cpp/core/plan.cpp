#include "core/plan.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/ops/registry.h"

namespace scarecrow {
namespace {

// Work is estimated from shape alone, as if a sparse row had a text's few hundred cells.
constexpr Index typical_stored_cells = 256;

// An operation whose buffers are still numbers. Node i writes buffer i + 1.
struct Node {
  LayerSpec layer;
  int input = 0;
};

ops::Layout layout_of(const LayerSpec& layer, Index inputs) {
  ops::Layout layout;
  ops::Operations::visit(static_cast<int>(layer.kind),
                         [&](auto op) { layout = op.layout(layer, inputs); });
  return layout;
}

void check(Index inputs, const std::vector<LayerSpec>& layers) {
  std::vector<Index> widths{inputs};
  bool valid = inputs > 0;
  for (const LayerSpec& layer : layers) {
    valid = valid && layer.width > 0 && layer.width == layout_of(layer, widths.back()).outputs;
    if (layer.kind == Kind::add) valid = valid && widths.at(layer.shortcut) == layer.width;
    widths.push_back(layer.width);
  }
  if (!valid) throw std::invalid_argument("The layers' widths do not fit together.");
}

// A loss may read the logits before one of these, so it is not fused when it is the last layer.
bool is_link(const Epilogue& epilogue) {
  return epilogue.activation == math::Activations::find(math::Sigmoid::name) ||
         epilogue.activation == math::Activations::find(math::Exponential::name);
}

// An epilogue is an activation and then dropout; `later` joins `epilogue` if that order survives.
bool absorb(Epilogue& epilogue, const Epilogue& later) {
  if (epilogue.dropout > 0) return false;
  if (later.activation == math::identity) {
    epilogue.dropout = later.dropout;
    epilogue.dropout_layer = later.dropout_layer;
    return true;
  }
  if (epilogue.activation != math::identity) return false;
  epilogue = later;
  return true;
}

// Fills `buffer_of` with the buffer that holds each layer's output, after the input's.
std::vector<Node> arrange(const std::vector<LayerSpec>& layers, Style style,
                          std::vector<int>& buffer_of) {
  std::vector<bool> skipped_from(layers.size() + 1);
  for (const LayerSpec& layer : layers) {
    if (layer.kind == Kind::add) skipped_from[layer.shortcut] = true;
  }
  std::vector<Node> nodes;
  buffer_of = {0};
  for (size_t position = 0; position < layers.size(); ++position) {
    LayerSpec layer = layers[position];
    layer.epilogue.dropout_layer = static_cast<int>(position);
    layer.shortcut = buffer_of.at(layer.shortcut);
    const bool may_fuse = style != Style::traced && layer.kind == Kind::copy && !nodes.empty() &&
                          !skipped_from[position] &&
                          !layout_of(nodes.back().layer, layer.width).reads_output &&
                          !(position + 1 == layers.size() && is_link(layer.epilogue));
    if (!may_fuse || !absorb(nodes.back().layer.epilogue, layer.epilogue)) {
      nodes.push_back({layer, buffer_of.back()});
    }
    // A buffer holds the delta before its epilogue. A trace needs the one after, so add a copy.
    if (style == Style::traced && layer.kind == Kind::copy) {
      nodes.push_back({{.width = layer.width}, static_cast<int>(nodes.size())});
    }
    buffer_of.push_back(static_cast<int>(nodes.size()));
  }
  return nodes;
}

GradientMode gradient_mode_of(const Epilogue& epilogue) {
  if (epilogue.dropout > 0) return GradientMode::saved;
  if (epilogue.activation == math::identity) return GradientMode::identity;
  return epilogue.activation == math::relu ? GradientMode::relu : GradientMode::saved;
}

}  // namespace

bool can_read_sparse(const std::vector<LayerSpec>& layers) {
  const auto skips_from_inputs = [](const LayerSpec& layer) {
    return layer.kind == Kind::add && layer.shortcut == 0;
  };
  return !layers.empty() && layers[0].kind == Kind::dense && !layers[0].quantized &&
         std::ranges::none_of(layers, skips_from_inputs);
}

Plan::Plan(Index inputs, const std::vector<LayerSpec>& layers, Style style, bool bfloat16) {
  check(inputs, layers);
  std::vector<int> buffer_of;
  const std::vector<Node> nodes = arrange(layers, style, buffer_of);

  Index features = 0;
  const auto reserve = [&](Index width) { return (features += width) - width; };
  std::vector<Buffer> buffers{{.width = inputs}};
  for (const Node& node : nodes) {
    buffers.push_back(
        {.width = node.layer.width, .gradient_mode = gradient_mode_of(node.layer.epilogue)});
  }
  const Index input_features = style == Style::sparse ? 0 : inputs;
  reserve(input_features);
  for (size_t at = 1; at < buffers.size(); ++at) buffers[at].values = reserve(buffers[at].width);
  units = features;
  for (size_t position = 0; position < nodes.size(); ++position) {
    const LayerSpec& layer = nodes[position].layer;
    Buffer& input = buffers[position];
    const bool is_sparse = layer.sparse_updates || (style == Style::sparse && position == 0);
    if (layer.kind != Kind::dense || is_sparse) continue;
    if (bfloat16 && gains_from_bfloat16(input.width, layer.width)) {
      input.packing = Precision::bfloat16;
    }
    if (layer.quantized) input.packing = Precision::int8;
    if (input.packing == Precision::float32) continue;
    input.packed = reserve(divide_up(input.width, static_cast<int>(input.packing)));
  }
  predicting_features = features;
  const Index outputs = buffers.back().width;
  loss = {reserve(outputs), reserve(outputs), reserve(outputs)};
  scoring_features = features;

  const auto add_tensor = [&](Tensor tensor, int& number, Index& offset) {
    number = static_cast<int>(tensors.size());
    tensor.offset = offset = plane_size;
    tensors.push_back(tensor);
    plane_size = tensor.extent().end;
    if (!tensor.sparse_updates) dense_updates += tensor.extent().size();
  };
  for (size_t position = 0; position < nodes.size(); ++position) {
    const LayerSpec& layer = nodes[position].layer;
    const ops::Layout layout = layout_of(layer, buffers[position].width);
    Buffer& output = buffers[position + 1];
    Operation& operation = operations.emplace_back();
    output.deltas = reserve(layer.width);
    if (output.gradient_mode == GradientMode::saved) output.derivatives = reserve(layer.width);
    operation.saved = layout.saved > 0 ? reserve(layout.saved) : buffers[position].values;
    operation.reads_sparse_inputs = style == Style::sparse && position == 0;
    Buffer& input = buffers[position];
    if (input.packing == Precision::int8) {
      const QuantizedWeights parts(packed_size, input.width, layer.width);
      operation.packed_weights = std::exchange(packed_size, parts.end);
      input.quantizer = parts.factors;
      multiplications += layout.weights.size();
      is_quantized = true;
    } else if (Tensor weights = layout.weights; weights.columns > 0) {
      const Index before = plane_size;
      const Index looked_up =
          max(layout.looked_up, min(weights.rows, typical_stored_cells) * weights.columns);
      weights.sparse_updates = layer.sparse_updates && style != Style::traced;
      add_tensor(weights, operation.weights_tensor, operation.weights);
      if (layer.has_bias) add_tensor({0, layer.width}, operation.bias_tensor, operation.bias);
      multiplications +=
          operation.reads_sparse_inputs ? looked_up : layout.cost * (plane_size - before);
      if (weights.sparse_updates) sparse_updates += looked_up;
    }
    if (input.packing == Precision::bfloat16) {
      input.packed_rows = reserve(divide_up(input.width, 2));
      output.packs_deltas = true;
      if (position > 0) output.packed_deltas = reserve(layer.width / 2);
    }
    // Also for a layer that reads sparse inputs, so that all of a network's plans agree.
    if (bfloat16 && layer.kind == Kind::dense && !layer.sparse_updates &&
        gains_from_bfloat16(input.width, layer.width)) {
      operation.packed_weights = packed_size;
      packed_size += round_up(input.width, 2) * round_up(layer.width, tensor_alignment);
    }
    operation.kind = layer.kind;
    operation.epilogue = layer.epilogue;
    operation.attributes = layer.attributes;
  }
  parameter_tensors = std::ssize(tensors);
  for (size_t position = 0; position < nodes.size(); ++position) {
    const LayerSpec& layer = nodes[position].layer;
    if (layer.kind != ops::kind_of<ops::BatchNorm>) continue;
    int number = 0;
    add_tensor({0, 2 * layer.width}, number, operations[position].running);
    operations[position].normalised_before =
        std::exchange(normalised_units, normalised_units + layer.width);
  }
  buffers[0].deltas = reserve(input_features);
  inputs_ = buffers[0];
  training_features = features;
  for (size_t position = 0; position < nodes.size(); ++position) {
    Buffer& output = buffers[position + 1];
    if (operations[position].kind == Kind::dense) output.deltas_by_row = reserve(output.width);
    operations[position].output = output;
  }
  all_features = features;

  // Walk as the backward pass will, to learn which use of a buffer comes first and which last.
  std::vector<BufferUse*> previous_use(buffers.size());
  const auto use = [&](BufferUse& source, int buffer) {
    source = {buffers[buffer], previous_use[buffer] != nullptr, true};
    if (previous_use[buffer]) previous_use[buffer]->completes = false;
    previous_use[buffer] = &source;
  };
  for (size_t position = nodes.size(); position-- > 0;) {
    const Node& node = nodes[position];
    use(operations[position].input, node.input);
    if (node.layer.kind == Kind::add) use(operations[position].shortcut, node.layer.shortcut);
  }
  if (style == Style::traced) {
    for (size_t layer = 1; layer < buffer_of.size(); ++layer) {
      layer_outputs.push_back(buffers[buffer_of[layer]]);
    }
  }
}

}  // namespace scarecrow
