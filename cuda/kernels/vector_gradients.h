// The gradients that are not matrix products. Each is a sum over the tile's rows, which some
// threads divide among them as they would a row's units.
#pragma once

#include "core/ops/registry.h"
#include "kernels/context.h"

namespace scarecrow::cuda {

// A layer's units, or the parameters of its embedding.
SCARECROW_INLINE int vector_items(const Operation& layer) {
  const ops::EmbeddingShape shape = layer.attributes;
  if (layer.kind == ops::kind_of<ops::Embedding>) return shape.count * shape.width;
  if (layer.kind == ops::kind_of<ops::Periodic>) {
    return shape.columns * shape.count * static_cast<int>(ops::PeriodicFeature::size(shape));
  }
  const Index offset = layer.kind == Kind::dense ? layer.bias : layer.weights;
  return offset >= 0 ? static_cast<int>(layer.output.width) : 0;
}

// The sum of `term(load)`, where `load(feature)` reads four rows.
template <class Rows, class Term>
__device__ float sum_over_quads(const Context& ctx, Rows rows, const Term& term) {
  Quad sums{};
  const auto terms = [&](int quad) {
    return term([&](Index feature) { return Quad::load(ctx.at(feature) + 4 * quad); });
  };
  int quad = rows.first;
  for (; quad < ctx.rows / 4; quad += rows.step) sums += terms(quad);
  if (const int left = ctx.rows - 4 * quad; left > 0) {
    const Quad last = terms(quad);
    UNROLLED_FOR (at, 3) sums[at] += at < left ? last[at] : 0;
  }
  return rows.sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class Rows>
__device__ float periodic_gradient(const Context& ctx, const Operation& layer, int item,
                                   Rows rows) {
  const ops::EmbeddingShape shape = layer.attributes;
  const int size = static_cast<int>(ops::PeriodicFeature::size(shape)), number = item / size;
  const ops::PeriodicFeature feature(ctx.work.weights + layer.weights, shape, number / shape.count,
                                     number % shape.count);
  float sum = 0;
  SCARECROW_ROLLED for (int row = rows.first; row < ctx.rows; row += rows.step) {
    feature.differentiate(ctx.at(layer.input.values + feature.column)[row],
                          {ctx.tile(), layer.output.deltas, row},
                          [&](Index at, float term) { sum += at == item % size ? term : 0; });
  }
  return rows.sum(sum);
}

// Each level scans the rows for its own, since a scatter-add would need atomics.
template <class Rows>
__device__ float embedding_gradient(const Context& ctx, const Operation& layer, int item,
                                    Rows rows) {
  const ops::EmbeddingShape shape = layer.attributes;
  const Index passed = ops::Embedding::passed_inputs(layer);
  const auto level = static_cast<float>(item / shape.width);
  return sum_over_quads(ctx, rows, [&](auto load) {
    Quad terms{};
    SCARECROW_ROLLED for (int column = 0; column < shape.columns; ++column) {
      const Quad levels = load(layer.input.values + passed + column);
      const Quad deltas =
          load(layer.output.deltas + passed + column * shape.width + item % shape.width);
      UNROLLED_FOR (at, 4) terms[at] += levels[at] == level ? deltas[at] : 0;
    }
    return terms;
  });
}

// Calls `take(tensor, place, gradient)` for each of an item's parameters.
template <class Rows, class Take>
__device__ void vector_gradients(const Context& ctx, const Operation& layer, int item, Rows rows,
                                 const Take& take) {
  const auto deltas = [&](auto load) { return load(layer.output.deltas + item); };
  const auto gain_terms = [&](auto load) {
    Quad terms = deltas(load);
    const Quad values = load(layer.saved + item);
    UNROLLED_FOR (at, 4) terms[at] *= values[at];
    return terms;
  };
  if (layer.bias >= 0) {
    take(layer.bias_tensor, static_cast<int>(layer.bias) + item, sum_over_quads(ctx, rows, deltas));
  }
  if (layer.kind == Kind::dense) return;
  take(layer.weights_tensor, static_cast<int>(layer.weights) + item,
       layer.kind == ops::kind_of<ops::Periodic>    ? periodic_gradient(ctx, layer, item, rows)
       : layer.kind == ops::kind_of<ops::Embedding> ? embedding_gradient(ctx, layer, item, rows)
                                                    : sum_over_quads(ctx, rows, gain_terms));
}

}  // namespace scarecrow::cuda
