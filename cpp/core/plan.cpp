#include "core/plan.h"

#include <stdexcept>

namespace scarecrow {
namespace {

// An operation whose buffers are still numbers. Node i writes buffer i + 1.
struct Node {
  LayerSpec layer;
  int input = 0;
};

// Whether a layer's settings give its width.
bool fits(const LayerSpec& layer, Index inputs) {
  const Embedding shape = layer.embedding;
  const bool embeds =
      shape.columns > 0 && shape.columns <= inputs && shape.count > 0 && shape.width > 0;
  if (layer.kind == Kind::periodic) {
    return embeds && shape.width <= most_wave_outputs && layer.width == inputs + shape.outputs();
  }
  if (layer.kind == Kind::lookup)
    return embeds && layer.width == inputs - shape.columns + shape.outputs();
  return layer.kind == Kind::dense ? layer.width > 0 : layer.width == inputs;
}

// Of no columns for a layer without weights. Only a dense layer's are kept as a matrix.
Tensor weights_of(const LayerSpec& layer, Index inputs) {
  const Embedding shape = layer.embedding;
  switch (layer.kind) {
    case Kind::dense:
      return {inputs, layer.width};
    case Kind::layer_norm:
    case Kind::scale:
    case Kind::blend:
      return {0, layer.width};
    case Kind::periodic:
      return {0, Index{shape.columns} * shape.count * (2 + shape.width)};
    case Kind::lookup:
      return {0, Index{shape.count} * shape.width};
    default:
      return {};
  }
}

void check(Index inputs, const std::vector<LayerSpec>& layers) {
  std::vector<Index> widths{inputs};
  bool valid = inputs > 0 && !layers.empty();
  for (const LayerSpec& layer : layers) {
    valid = valid && fits(layer, widths.back());
    if (layer.kind == Kind::add) valid = valid && widths.at(layer.shortcut) == layer.width;
    widths.push_back(layer.width);
  }
  if (!valid) throw std::invalid_argument("The layers' widths do not fit together.");
}

// A loss may need the logits under one of these, so as a last layer it stays on its own.
bool is_link(const Finish& finish) {
  return finish.activation == math::Activations::find(math::Sigmoid::name) ||
         finish.activation == math::Activations::find(math::Exponential::name);
}

// Such a layer's backward pass would be misled by a finish applied in place.
bool reads_own_output(const LayerSpec& layer) { return layer.kind == Kind::softmax; }

// A finish is an activation and then dropout; `later` joins `finish` if that order survives.
bool absorb(Finish& finish, const Finish& later) {
  if (finish.dropout > 0) return false;
  if (later.activation == math::identity) {
    finish.dropout = later.dropout;
    finish.dropout_layer = later.dropout_layer;
    return true;
  }
  if (finish.activation != math::identity) return false;
  finish = later;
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
    layer.finish.dropout_layer = static_cast<int>(position);
    layer.shortcut = buffer_of.at(layer.shortcut);
    const bool may_fuse = style == Style::fused && layer.kind == Kind::copy && !nodes.empty() &&
                          !skipped_from[position] && !reads_own_output(nodes.back().layer) &&
                          !(position + 1 == layers.size() && is_link(layer.finish));
    if (!may_fuse || !absorb(nodes.back().layer.finish, layer.finish)) {
      nodes.push_back({layer, buffer_of.back()});
    }
    // A buffer's delta is the one before its finish. A plain copy has the one after it.
    if (style == Style::traced && layer.kind == Kind::copy) {
      nodes.push_back({{.width = layer.width, .finish = {}, .blended = {}, .embedding = {}},
                       static_cast<int>(nodes.size())});
    }
    buffer_of.push_back(static_cast<int>(nodes.size()));
  }
  return nodes;
}

Gate gate_of(const Finish& finish) {
  if (finish.dropout > 0) return Gate::slopes;
  if (finish.activation == math::identity) return Gate::open;
  return finish.activation == math::rectified ? Gate::rectified : Gate::slopes;
}

}  // namespace

Plan::Plan(Index inputs, const std::vector<LayerSpec>& layers, Style style) {
  check(inputs, layers);
  std::vector<int> buffer_of;
  const std::vector<Node> nodes = arrange(layers, style, buffer_of);

  Index features = 0;
  const auto reserve = [&](Index width) { return (features += width) - width; };
  std::vector<Buffer> buffers{{.width = inputs}};
  for (const Node& node : nodes) {
    buffers.push_back({.width = node.layer.width, .gate = gate_of(node.layer.finish)});
  }
  for (Buffer& buffer : buffers) buffer.values = reserve(buffer.width);
  units = predicting_features = features;
  const Index outputs = buffers.back().width;
  loss = {reserve(outputs), reserve(outputs), reserve(outputs)};
  scoring_features = features;

  const auto add_tensor = [&](Index rows, Index columns, int& number, Index& offset) {
    number = static_cast<int>(tensors.size());
    offset = plane_size;
    tensors.push_back({rows, columns, offset});
    plane_size = tensors.back().extent().end;
  };
  for (size_t position = 0; position < nodes.size(); ++position) {
    const LayerSpec& layer = nodes[position].layer;
    Buffer& output = buffers[position + 1];
    Operation& operation = operations.emplace_back();
    output.deltas = reserve(layer.width);
    if (output.gate == Gate::slopes) output.slopes = reserve(layer.width);
    if (layer.kind == Kind::layer_norm) operation.weighed = reserve(layer.width + 1);
    if (layer.kind == Kind::blend) operation.weighed = reserve(2 * layer.width);
    if (layer.kind == Kind::scale) operation.weighed = buffers[position].values;
    if (const Tensor weights = weights_of(layer, buffers[position].width); weights.columns > 0) {
      const Index before = plane_size;
      add_tensor(weights.rows, weights.columns, operation.weights_tensor, operation.weights);
      if (layer.has_bias) add_tensor(0, layer.width, operation.bias_tensor, operation.bias);
      // A row reads little of a table, and a cosine costs more than its wave's parameters.
      const Index cost = layer.kind == Kind::lookup ? 0 : layer.kind == Kind::periodic ? 4 : 1;
      multiplications += cost * (plane_size - before);
    }
    operation.kind = layer.kind;
    operation.finish = layer.finish;
    operation.epsilon = layer.epsilon;
    operation.blended = layer.blended;
    operation.embedding = layer.embedding;
  }
  buffers[0].deltas = reserve(inputs);
  learning_features = features;
  for (size_t position = 0; position < nodes.size(); ++position) {
    Buffer& output = buffers[position + 1];
    if (operations[position].kind == Kind::dense) output.deltas_by_row = reserve(output.width);
    operations[position].output = output;
  }
  all_features = features;

  // Walk as the backward pass will, to learn which use of a buffer comes first and which last.
  std::vector<Source*> previous_use(buffers.size());
  const auto use = [&](Source& source, int buffer) {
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
