#include "cpu/blocks.h"

#include <algorithm>

#include "core/ops/registry.h"

namespace scarecrow::cpu {
namespace {

// Calls `visit(range)` for even parts of [0, count), of about `size`, that start on cache lines.
template <class Visit>
void for_each_part(Index count, Index size, const Visit& visit) {
  const Index lines = divide_up(count, tensor_alignment);
  const Index parts = min(lines, divide_up(count, size));
  for (Index part = 0; part < parts; ++part) {
    const Range range = partition(lines, parts, part);
    visit(Range{range.begin * tensor_alignment, min(range.end * tensor_alignment, count)});
  }
}

void add_weights(std::vector<Block>& blocks, const Operation& layer, Index lanes, Index rows) {
  const Index inputs = layer.input.width;
  const Index panels = layer.output.width / lanes, remainder = layer.output.width % lanes;
  const Index weights =
      std::clamp(tuning::block_work / rows, tuning::min_block_weights, tuning::max_block_weights);
  const Index groups = divide_up(panels, max_tile_vectors);
  for (Index number = 0; number < groups; ++number) {
    const Range group = partition(panels, groups, number);
    for_each_part(inputs, weights / (group.size() * lanes), [&](Range part) {
      blocks.push_back({.operation = &layer,
                        .tensor = layer.weights_tensor,
                        .part = Block::Part::panels,
                        .features = part,
                        .neuron = group.begin * lanes,
                        .offset = layer.weights + (group.begin * inputs + part.begin) * lanes,
                        .length = part.size() * lanes,
                        .segments = group.size(),
                        .pitch = inputs * lanes});
    });
  }
  if (remainder == 0) return;
  for_each_part(inputs, weights / remainder, [&](Range part) {
    blocks.push_back({.operation = &layer,
                      .tensor = layer.weights_tensor,
                      .part = Block::Part::remainder,
                      .features = part,
                      .neuron = panels * lanes,
                      .offset = layer.weights + panels * lanes * inputs + part.begin * remainder,
                      .length = round_up(part.size() * remainder, lanes)});
  });
}

}  // namespace

std::vector<Block> gradient_blocks(const Kernels& kernels, const Plan& plan, Index rows) {
  std::vector<Block> blocks;
  for (const Operation& layer : plan.operations) {
    const auto add = [&](Block::Part part, Index count, Index size, Index each) {
      const bool bias = part == Block::Part::bias;
      Block block{&layer, bias ? layer.bias_tensor : layer.weights_tensor, part, {}};
      for_each_part(count, each, [&](Range items) {
        block.features = items;
        block.offset = (bias ? layer.bias : layer.weights) + items.begin * size;
        block.length = round_up(items.size() * size, kernels.lanes);
        blocks.push_back(block);
      });
    };
    const ops::EmbeddingShape shape = layer.attributes;
    if (layer.weights < 0 || plan.tensors[layer.weights_tensor].sparse_updates) {
      // A SparseGradient takes the place of blocks.
    } else if (layer.kind == Kind::dense) {
      add_weights(blocks, layer, kernels.lanes, rows);
    } else if (layer.kind == ops::kind_of<ops::Periodic>) {
      add(Block::Part::periodic, Index{shape.columns} * shape.count,
          ops::PeriodicFeature::size(shape), tuning::periodic_block);
    } else if (layer.kind == ops::kind_of<ops::Embedding>) {
      add(Block::Part::embedding, shape.count, shape.width,
          divide_up(tuning::embedding_block, shape.width));
    } else {
      add(Block::Part::gain, layer.output.width, 1, tuning::vector_block);
    }
    if (layer.bias >= 0) add(Block::Part::bias, layer.output.width, 1, tuning::vector_block);
  }
  // With a single tile, workers share each layer's neurons in the forward pass. In this order, each
  // then updates the weights that it reads, and they stay in its cache.
  if (rows <= max_tile_vectors * kernels.lanes) {
    std::ranges::stable_sort(blocks, {}, [](const Block& block) {
      const bool weights =
          block.part == Block::Part::panels || block.part == Block::Part::remainder;
      return static_cast<double>(weights ? block.neuron : block.features.begin) /
             static_cast<double>(block.operation->output.width);
    });
  }
  return blocks;
}

}  // namespace scarecrow::cpu
