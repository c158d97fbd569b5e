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

void add_vector(std::vector<Block>& blocks, const Operation& operation, Block::Part part,
                int tensor, Index offset, Index lanes) {
  for_each_part(operation.output.width, tuning::vector_block, [&](Range units) {
    blocks.push_back({.operation = &operation,
                      .tensor = tensor,
                      .part = part,
                      .features = units,
                      .offset = offset + units.begin,
                      .length = round_up(units.size(), lanes)});
  });
}

// An item is a periodic feature or a level.
void add_embedding(std::vector<Block>& blocks, const Operation& layer, Index lanes) {
  const ops::EmbeddingShape shape = layer.attributes;
  const bool periodic = layer.kind == ops::kind_of<ops::Periodic>;
  const Index size = periodic ? ops::PeriodicFeature::size(shape) : shape.width;
  const Index count = periodic ? Index{shape.columns} * shape.count : shape.count;
  const Index each = periodic ? tuning::periodic_block : divide_up(tuning::embedding_block, size);
  for_each_part(count, each, [&](Range items) {
    blocks.push_back({.operation = &layer,
                      .tensor = layer.weights_tensor,
                      .part = periodic ? Block::Part::periodic : Block::Part::embedding,
                      .features = items,
                      .offset = layer.weights + items.begin * size,
                      .length = round_up(items.size() * size, lanes)});
  });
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
  for (const Operation& operation : plan.operations) {
    if (operation.kind == Kind::dense) {
      add_weights(blocks, operation, kernels.lanes, rows);
    } else if (operation.kind == ops::kind_of<ops::Periodic> ||
               operation.kind == ops::kind_of<ops::Embedding>) {
      add_embedding(blocks, operation, kernels.lanes);
    } else if (operation.weights_tensor >= 0) {
      add_vector(blocks, operation, Block::Part::gain, operation.weights_tensor, operation.weights,
                 kernels.lanes);
    }
    if (operation.bias_tensor >= 0) {
      add_vector(blocks, operation, Block::Part::bias, operation.bias_tensor, operation.bias,
                 kernels.lanes);
    }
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
