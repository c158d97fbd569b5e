// The gradients of the embeddings' parameters, added to a block's part of a plane.
#pragma once

#include "core/embeddings.h"
#include "cpu/kernels/vectors.h"

namespace scarecrow::cpu {
namespace {

// The waves are worked out again: keeping them would crowd a tile out of the cache.
template <class Tiles>
void add_waves_gradient(const Block& block, const float* weights, Tiles tiles, float* to) {
  const Operation& layer = *block.operation;
  const Index size = rowwise::Wave::size(layer.embedding), count = layer.embedding.count;
  for (Index item = block.features.begin; item < block.features.end; ++item, to += size) {
    const rowwise::Wave wave(weights, layer, item / count, item % count);
    Lanes sums[2 + most_wave_outputs];
    for (Index at = 0; at < size; ++at) sums[at] = Lanes{};
    for (const Tile& tile : tiles) {
      const float* const inputs = tile.at(layer.input.values + wave.column);
      for (Index row = 0; row < tile.stride; row += lanes) {
        wave.differentiate(load(inputs + row), {tile, layer.output.deltas, row},
                           [&](Index at, Lanes term) SCARECROW_INLINE_LAMBDA { sums[at] += term; });
      }
    }
    for (Index at = 0; at < size; ++at) to[at] += sum_lanes(sums[at]);
  }
}

template <class Tiles>
void add_levels_gradient(const Block& block, Tiles tiles, float* to) {
  const Operation& layer = *block.operation;
  const Embedding shape = layer.embedding;
  const Index passed = rowwise::passed_inputs(layer);
  for (const Tile& tile : tiles) {
    for (Index column = 0; column < shape.columns; ++column) {
      const float* const inputs = tile.at(layer.input.values + passed + column);
      const float* const deltas = tile.at(layer.output.deltas + passed + column * shape.width);
      for (Index row = 0; row < tile.rows; ++row) {
        const Index level = rowwise::level_of(inputs[row], shape);
        if (level < block.features.begin || level >= block.features.end) continue;
        float* const line = to + (level - block.features.begin) * shape.width;
        for (Index at = 0; at < shape.width; ++at) line[at] += deltas[at * tile.stride + row];
      }
    }
  }
}

}  // namespace
}  // namespace scarecrow::cpu
