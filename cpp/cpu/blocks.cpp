#include "cpu/blocks.h"

#include <algorithm>

namespace scarecrow::cpu {
namespace {

// Calls `visit(range)` for even parts of [0, count), of about `size`, that start on cache lines.
template <class Visit>
void for_each_part(Index count, Index size, const Visit& visit) {
  const Index lines = divide_up(count, tensor_alignment);
  const Index parts = least(lines, divide_up(count, size));
  for (Index part = 0; part < parts; ++part) {
    const Range range = share(lines, parts, part);
    visit(Range{range.begin * tensor_alignment, least(range.end * tensor_alignment, count)});
  }
}

void add_vector(std::vector<Block>& blocks, const Operation& operation, Block::Part part,
                int tensor, Index offset, Index lanes) {
  for_each_part(operation.output.width, 256, [&](Range units) {
    blocks.push_back({.operation = &operation,
                      .tensor = tensor,
                      .part = part,
                      .features = units,
                      .offset = offset + units.begin,
                      .length = round_up(units.size(), lanes)});
  });
}

// An item is a wave or a level.
void add_embedding(std::vector<Block>& blocks, const Operation& layer, Index lanes) {
  const Embedding shape = layer.embedding;
  const bool waves = layer.kind == Kind::periodic;
  const Index size = waves ? 2 + shape.width : shape.width;
  // Every block of levels looks at every row, so they are few and large.
  for_each_part(waves ? Index{shape.columns} * shape.count : shape.count,
                waves ? 64 : divide_up(16384, size), [&](Range items) {
                  blocks.push_back({.operation = &layer,
                                    .tensor = layer.weights_tensor,
                                    .part = waves ? Block::Part::waves : Block::Part::levels,
                                    .features = items,
                                    .offset = layer.weights + items.begin * size,
                                    .length = round_up(items.size() * size, lanes)});
                });
}

void add_weights(std::vector<Block>& blocks, const Operation& layer, Index lanes, Index rows) {
  const Index inputs = layer.input.width;
  const Index panels = layer.output.width / lanes, rim = layer.output.width % lanes;
  // About ten microseconds of arithmetic, and a gradient that fits L1 beside its operands.
  const Index weights = least(most(600'000 / rows, 1024), 4096);
  const Index groups = divide_up(panels, most_tile_vectors);
  for (Index number = 0; number < groups; ++number) {
    const Range group = share(panels, groups, number);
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
  if (rim == 0) return;
  for_each_part(inputs, weights / rim, [&](Range part) {
    blocks.push_back({.operation = &layer,
                      .tensor = layer.weights_tensor,
                      .part = Block::Part::rim,
                      .features = part,
                      .neuron = panels * lanes,
                      .offset = layer.weights + panels * lanes * inputs + part.begin * rim,
                      .length = round_up(part.size() * rim, lanes)});
  });
}

}  // namespace

std::vector<Block> gradient_blocks(const Kernels& kernels, const Plan& plan, Index rows) {
  std::vector<Block> blocks;
  for (const Operation& operation : plan.operations) {
    if (operation.kind == Kind::dense) add_weights(blocks, operation, kernels.lanes, rows);
    if (operation.embedding.columns > 0) add_embedding(blocks, operation, kernels.lanes);
    if (operation.weighed >= 0) {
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
  if (rows <= most_tile_vectors * kernels.lanes) {
    std::ranges::stable_sort(blocks, {}, [](const Block& block) {
      const bool weights = block.part == Block::Part::panels || block.part == Block::Part::rim;
      return static_cast<double>(weights ? block.neuron : block.features.begin) /
             static_cast<double>(block.operation->output.width);
    });
  }
  return blocks;
}

}  // namespace scarecrow::cpu
