// The gradients that are no matrix product: each is a sum over the tile's rows, which some threads
// share as they would a row's units.
#pragma once

#include "core/embeddings.h"
#include "kernels/stage.h"

namespace scarecrow::cuda {

// A layer's units, or the parameters of its embedding.
SCARECROW_INLINE int vector_items(const Operation& layer) {
  const Embedding shape = layer.embedding;
  if (layer.kind == Kind::lookup) return shape.count * shape.width;
  if (layer.kind == Kind::periodic) {
    return shape.columns * shape.count * static_cast<int>(rowwise::Wave::size(shape));
  }
  return layer.bias >= 0 || layer.weighed >= 0 ? static_cast<int>(layer.output.width) : 0;
}

// The sum of `term(load)`, where `load(feature)` reads four rows.
template <class Rows, class Term>
__device__ float sum_over_quads(const Stage& stage, Rows share, const Term& term) {
  Quad sums{};
  const auto terms = [&](int quad) {
    return term([&](Index feature) { return Quad::load(stage.at(feature) + 4 * quad); });
  };
  int quad = share.first;
  for (; quad < stage.rows / 4; quad += share.step) sums += terms(quad);
  if (const int left = stage.rows - 4 * quad; left > 0) {
    const Quad last = terms(quad);
    SCARECROW_UNROLL for (int at = 0; at < 3; ++at) sums[at] += at < left ? last[at] : 0;
  }
  return share.sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class Rows>
__device__ float wave_gradient(const Stage& stage, const Operation& layer, int item, Rows share) {
  const int size = static_cast<int>(rowwise::Wave::size(layer.embedding));
  const int number = item / size, count = layer.embedding.count;
  const rowwise::Wave wave(stage.work.weights, layer, number / count, number % count);
  float sum = 0;
  SCARECROW_ROLLED for (int row = share.first; row < stage.rows; row += share.step) {
    wave.differentiate(stage.at(layer.input.values + wave.column)[row],
                       {stage.tile(), layer.output.deltas, row},
                       [&](Index at, float term) { sum += at == item % size ? term : 0; });
  }
  return share.sum(sum);
}

// Each level looks for its own rows, since adding from the rows' side would need atomics.
template <class Rows>
__device__ float level_gradient(const Stage& stage, const Operation& layer, int item, Rows share) {
  const Embedding shape = layer.embedding;
  const Index passed = rowwise::passed_inputs(layer);
  const auto level = static_cast<float>(item / shape.width);
  return sum_over_quads(stage, share, [&](auto load) {
    Quad terms{};
    SCARECROW_ROLLED for (int column = 0; column < shape.columns; ++column) {
      const Quad levels = load(layer.input.values + passed + column);
      const Quad deltas =
          load(layer.output.deltas + passed + column * shape.width + item % shape.width);
      SCARECROW_UNROLL for (int at = 0; at < 4; ++at) terms[at] +=
          levels[at] == level ? deltas[at] : 0;
    }
    return terms;
  });
}

// Calls `take(tensor, place, gradient)` for each of an item's parameters.
template <class Rows, class Take>
__device__ void vector_gradients(const Stage& stage, const Operation& layer, int item, Rows share,
                                 const Take& take) {
  const auto deltas = [&](auto load) { return load(layer.output.deltas + item); };
  const auto weighed_deltas = [&](auto load) {
    Quad terms = deltas(load);
    const Quad values = load(layer.weighed + item);
    SCARECROW_UNROLL for (int at = 0; at < 4; ++at) terms[at] *= values[at];
    return terms;
  };
  if (layer.bias >= 0) {
    take(layer.bias_tensor, static_cast<int>(layer.bias) + item,
         sum_over_quads(stage, share, deltas));
  }
  if (layer.kind == Kind::dense) return;
  take(layer.weights_tensor, static_cast<int>(layer.weights) + item,
       layer.kind == Kind::periodic ? wave_gradient(stage, layer, item, share)
       : layer.kind == Kind::lookup ? level_gradient(stage, layer, item, share)
                                    : sum_over_quads(stage, share, weighed_deltas));
}

}  // namespace scarecrow::cuda
