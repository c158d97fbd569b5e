#include "cpu/network.h"

#include <algorithm>
#include <utility>

#include "core/ops/embedding.h"
#include "cpu/blocks.h"
#include "cpu/dispatch.h"
#include "cpu/soap.h"

namespace scarecrow::cpu {
namespace {

// Calls `move(offset in the plane, offset in the public order, count)` for each contiguous span.
template <class Move>
void for_each_span(const Network& network, Range tensors, const Move& move) {
  const Index lanes = network.kernels.lanes;
  Index flat = 0;
  for (Index number = tensors.begin; number < tensors.end; ++number) {
    const Tensor& tensor = network.plan.tensors.at(number);
    if (tensor.rows == 0) move(tensor.offset, flat, tensor.columns);
    // A few rows at a time, so that neither side is read from memory once for each panel.
    for_each_range({0, tensor.rows}, tuning::packed_rows, [&](Range rows) {
      for (Index first = 0; first < tensor.columns; first += lanes) {
        const Index width = min(lanes, tensor.columns - first);
        for (Index row = rows.begin; row < rows.end; ++row) {
          move(tensor.offset + first * tensor.rows + row * width,
               flat + row * tensor.columns + first, width);
        }
      }
    });
    flat += tensor.size();
  }
}

}  // namespace

ColumnScaling::ColumnScaling(std::vector<double> centres, std::vector<double> spreads)
    : centre(std::move(centres)), spread(std::move(spreads)) {
  for (const double value : spread) inverse.push_back(1 / value);
}

Scaling ColumnScaling::view() const {
  return centre.empty() ? Scaling{} : Scaling{centre.data(), spread.data(), inverse.data()};
}

WeightRows weight_rows(const Kernels& kernels, const Operation& layer) {
  if (layer.kind == Kind::dense) {
    return {layer.weights, layer.input.width, layer.output.width, kernels.lanes};
  }
  const ops::EmbeddingShape shape = layer.attributes;
  return {layer.weights, shape.count, shape.width, shape.width};
}

int32_t RowBackup::add(uint32_t row) {
  if (row >= has_row.size()) has_row.resize(2 * size_t{row} + 1);
  if (has_row[row]) return -1;
  has_row[row] = true;
  rows.push_back(row);
  return static_cast<int32_t>(rows.size() - 1);
}

void RowBackup::clear() {
  for (const uint32_t row : rows) has_row[row] = false;
  rows.clear();
}

Network::Network(Index inputs, std::vector<LayerSpec> specs)
    : kernels(std::ranges::any_of(specs, &LayerSpec::quantized) ? int8_kernels()
                                                                : current_kernels()),
      layers(std::move(specs)),
      plan(inputs, layers, Style::fused),
      tensors(plan.tensors.size()),
      row_backups(tensors.size()) {
  const auto gains = [](const Operation& layer) {
    return layer.kind == Kind::dense && gains_from_bfloat16(layer.input.width, layer.output.width);
  };
  const bool packs =
      uses_bfloat16() && !plan.is_quantized && std::ranges::any_of(plan.operations, gains);
  if (packs) twins_[false][true].emplace(inputs, layers, Style::fused, true);
  if (can_read_sparse(layers)) twins_[true][false].emplace(inputs, layers, Style::sparse);
  if (can_read_sparse(layers) && packs)
    twins_[true][true].emplace(inputs, layers, Style::sparse, true);
  if (plan.is_quantized) packed_ = Floats(plan.packed_size);
  for (TensorState& statistics : std::span(tensors).subspan(plan.parameter_tensors))
    statistics.frozen = true;
  create(Plane::weights);
}

const float* Network::packed_weights(const Plan& reader) const {
  if (reader.packed_size == 0) return nullptr;
  if (reader.is_quantized || packed_for_ == &reader) return packed_.data();
  if (!packed_) packed_ = Floats(reader.packed_size);
  for (const Block& block : gradient_blocks(kernels, reader, 1)) repack(block);
  mark_packed(reader);
  return packed_.data();
}

void Network::repack(const Block& block) const {
  if (block.part != Block::Part::panels || !block.operation->output.packs_deltas) return;
  kernels.pack_weights(block, plane(Plane::weights), packed_.data());
}

void Network::set_quantized(const Operation& layer, const int8_t* weights, const float* scales,
                            const float* biases, const float* factors, const float* zero_points) {
  const Index inputs = layer.input.width, neurons = layer.output.width, lanes = kernels.lanes;
  const QuantizedWeights parts(layer.packed_weights, inputs, neurons);
  float* const words = packed_.data();
  for (Index input = 0; input < inputs; ++input) {
    for (Index neuron = 0; neuron < neurons; ++neuron) {
      const Index word =
          (neuron / lanes * divide_up(inputs, 4) + input / 4) * lanes + neuron % lanes;
      reinterpret_cast<int8_t*>(words + parts.weights + word)[input % 4] = *weights++;
    }
    // Adding the shift rounds to a whole number.
    words[parts.zero_points + input] = zero_points[input] + math::integer_shift;
  }
  std::copy_n(scales, neurons, words + parts.scales);
  std::copy_n(biases, neurons, words + parts.biases);
  std::copy_n(factors, inputs, words + parts.factors);
}

float* Network::create(int which) {
  if (which == Plane::weights) forget_packed();
  if (!plane(which)) planes_[which] = Floats(plan.plane_size);
  return plane(which);
}

void Network::copy(int from, int to) { std::copy_n(plane(from), plan.plane_size, create(to)); }

void Network::restore(int from) {
  float* const weights = create(Plane::weights);
  for (size_t number = 0; number < tensors.size(); ++number) {
    // An update neither changes nor backs up a frozen tensor.
    const Tensor& tensor = plan.tensors[number];
    const bool is_frozen = tensors[number].frozen && std::cmp_less(number, plan.parameter_tensors);
    if (from == Plane::backup && (is_frozen || tensor.sparse_updates)) continue;
    std::copy_n(plane(from) + tensor.offset, tensor.extent().size(), weights + tensor.offset);
  }
  for (const Operation& layer : plan.operations) {
    if (from != Plane::backup || layer.weights_tensor < 0) continue;
    const WeightRows table = weight_rows(kernels, layer);
    const RowBackup& backup = row_backups[layer.weights_tensor];
    for (Index slot = 0; slot < std::ssize(backup.rows); ++slot) {
      for_each_range({0, table.width}, table.panel_width, [&](Range part) {
        std::copy_n(&backup.weights[slot * table.width + part.begin], part.size(),
                    weights + table.at(backup.rows[slot], part.begin));
      });
    }
  }
  clear_optimizer();
}

void Network::use_optimizer(int kind) {
  if (kind != optimizer_kind_) clear_optimizer();
  for (int i = 0; i < std::ssize(state_planes(kind)); ++i) create(Plane::state + i);
  if (kind == math::soap && !preconditioners) preconditioners = Floats(preconditioner_size(plan));
  optimizer_kind_ = kind;
}

void Network::swap_average() {
  forget_packed();
  if (plane(Plane::average)) std::swap(planes_[Plane::weights], planes_[Plane::average]);
}

void Network::clear_optimizer() {
  for (int which = Plane::average; which < Plane::count; ++which) discard(which);
  preconditioners = {};
  for (TensorState& tensor : tensors) tensor.updates = 0;
  optimizer_kind_ = -1;
}

StateSnapshot Network::snapshot(bool for_training) const {
  StateSnapshot result{{}, tensors, progress, input_scaling.view(), target_scaling.view(), {}};
  for (int which = Plane::weights; which < (for_training ? Plane::count : Plane::best); ++which) {
    std::vector<float>& to = result.planes[which];
    to.resize(plane(which) ? plan.plane_size : 0);
    for (Index number = 0; !to.empty() && number < std::ssize(tensors); ++number) {
      unpack(plane(which), {number, number + 1}, &to[plan.tensors[number].offset]);
    }
  }
  return result;
}

void Network::load(const StateSnapshot& from) {
  for (Index number = 0; number < std::ssize(from.tensors); ++number) {
    tensors[number].updates = from.tensors[number].updates;
    for (int which = 0; which < Plane::count; ++which) {
      if (from.planes[which].empty()) continue;
      pack(&from.planes[which][plan.tensors[number].offset], {number, number + 1}, create(which));
    }
  }
  progress = from.progress;
  history.insert(history.end(), from.new_history.begin(), from.new_history.end());
  if (!from.planes[Plane::backup].empty()) restore(Plane::backup);
}

Index Network::count_parameters(Range range) const {
  Index count = 0;
  for (Index number = range.begin; number < range.end; ++number) {
    count += plan.tensors.at(number).size();
  }
  return count;
}

void Network::unpack(const float* plane, Range range, float* flat) const {
  for_each_span(*this, range, [&](Index in_plane, Index in_flat, Index count) {
    std::copy_n(plane + in_plane, count, flat + in_flat);
  });
}

void Network::pack(const float* flat, Range range, float* plane) const {
  for_each_span(*this, range, [&](Index in_plane, Index in_flat, Index count) {
    std::copy_n(flat + in_flat, count, plane + in_plane);
  });
}

void Network::finish_gradient(float* flat, const OptimizerConfig& optimizer,
                              const StepFactors& factors) const {
  for (Index number = 0; number < plan.parameter_tensors; flat += plan.tensors[number++].size()) {
    const math::Coefficients with = coefficients(optimizer, tensors[number], factors, 1);
    if (tensors[number].frozen) {
      std::fill_n(flat, plan.tensors[number].size(), 0.0f);
    } else if (with.regularises()) {
      for_each_span(*this, {number, number + 1}, [&](Index in_plane, Index in_flat, Index count) {
        for (Index at = 0; at < count; ++at) {
          float weight = plane(Plane::weights)[in_plane + at];
          math::regularise(weight, flat[in_flat + at], with);
        }
      });
    }
  }
}

}  // namespace scarecrow::cpu
