// The gradients of the embeddings' parameters, added to a block's part of a plane.
#pragma once

#include "core/ops/periodic.h"
#include "cpu/kernels/vectors.h"

namespace scarecrow::cpu {
namespace {

// The cosines are recomputed, because saving them would crowd a tile out of the cache.
template <class Tiles>
void add_periodic_gradient(const Block& block, const float* weights, Tiles tiles, float* to) {
  const Operation& layer = *block.operation;
  const ops::EmbeddingShape shape = layer.attributes;
  const Index size = ops::PeriodicFeature::size(shape);
  for (Index item = block.features.begin; item < block.features.end; ++item, to += size) {
    const ops::PeriodicFeature feature(weights + layer.weights, shape, item / shape.count,
                                       item % shape.count);
    Lanes sums[2 + ops::Periodic::max_width];
    for (Index at = 0; at < size; ++at) sums[at] = Lanes{};
    for (const Tile& tile : tiles) {
      const float* const inputs = tile.at(layer.input.values + feature.column);
      for (Index row = 0; row < tile.stride; row += lanes) {
        feature.differentiate(load(inputs + row), {tile, layer.output.deltas, row},
                              [&](Index at, Lanes term)
                                  SCARECROW_INLINE_LAMBDA { sums[at] += term; });
      }
    }
    for (Index at = 0; at < size; ++at) to[at] += sum_lanes(sums[at]);
  }
}

template <class Tiles>
void add_embedding_gradient(const Block& block, Tiles tiles, float* to) {
  const Operation& layer = *block.operation;
  const ops::EmbeddingShape shape = layer.attributes;
  const Index passed = ops::Embedding::passed_inputs(layer);
  for (const Tile& tile : tiles) {
    for (Index column = 0; column < shape.columns; ++column) {
      const float* const inputs = tile.at(layer.input.values + passed + column);
      const float* const deltas = tile.at(layer.output.deltas + passed + column * shape.width);
      for (Index row = 0; row < tile.rows; ++row) {
        const Index level = ops::Embedding::level_of(inputs[row], shape);
        if (level < block.features.begin || level >= block.features.end) continue;
        float* const sums = to + (level - block.features.begin) * shape.width;
        for (Index at = 0; at < shape.width; ++at) sums[at] += deltas[at * tile.stride + row];
      }
    }
  }
}

}  // namespace
}  // namespace scarecrow::cpu
