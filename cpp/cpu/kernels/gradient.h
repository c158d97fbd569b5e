// The gradient of a block of parameters, summed over tiles.
#pragma once

#include "cpu/kernels/embedding_gradient.h"
#include "cpu/kernels/micro_kernels.h"

namespace scarecrow::cpu {
namespace {

struct Tiles {
  const Tile *first, *last;

  const Tile* begin() const { return first; }
  const Tile* end() const { return last; }
};

// Lanes run along the neurons, and each input is broadcast.
template <class Product, int Panels>
void panels_gradient(const Block& block, Tiles tiles, float* to, Index pitch, bool add) {
  const Buffer& buffer = block.operation->input;
  const Index inputs = Product::depth == 1 ? buffer.values : buffer.packed_rows;
  const Index deltas = block.operation->output.deltas_by_row + block.neuron;
  for_each_micro_tile(block.features, [&]<int Height>(Index input) SCARECROW_INLINE_LAMBDA {
    float* const corner = to + (input - block.features.begin) * lanes;
    MicroKernel<Height, Panels> kernel;
    kernel.each([&](Lanes& sum, int i, int j) {
      sum = add ? load(corner + j * pitch + i * lanes) : Lanes{};
    });
    for (const Tile& tile : tiles) {
      // The next micro-tile's inputs may be in another core's cache.
      const Index words = tile.stride / Product::depth;
      const float* const values = tile.at(inputs) + input * words;
      kernel.template accumulate<Product>(
          {values, words, 1}, {tile.at(deltas), lanes * tile.stride, lanes},
          divide_up(tile.rows, Product::depth), values + Height * words, Height);
    }
    kernel.each([&](Lanes& sum, int i, int j) { store(corner + j * pitch + i * lanes, sum); });
  });
}

// The remainder as a panel with idle lanes, for one tile of too few rows to repay summing lanes.
void remainder_gradient_along_neurons(const Block& block, const Tile& tile, float* to) {
  const Operation& layer = *block.operation;
  const Index remainder = layer.output.width - block.neuron;
  const float* const end = to + block.features.size() * remainder;
  alignas(64) float deltas[max_tile_vectors * lanes * lanes];
  for (Index row = 0; row < tile.stride; row += lanes) {
    transpose(tile.at(layer.output.deltas + block.neuron) + row, tile.stride, deltas + row * lanes,
              lanes);
  }
  for_each_micro_tile(block.features, [&]<int Height>(Index input) SCARECROW_INLINE_LAMBDA {
    MicroKernel<Height, 1> kernel{};
    kernel.accumulate({tile.at(layer.input.values + input), tile.stride, 1}, {deltas, 0, lanes},
                      tile.rows);
    // Each store overwrites the idle lanes of the one before.
    kernel.each([&](Lanes& sum, int, int) SCARECROW_INLINE_LAMBDA {
      to + lanes <= end ? store(to, sum) : store_first(to, sum, remainder);
      to += remainder;
    });
  });
}

// The remainder is narrower than a vector, so lanes run along the rows.
void remainder_gradient(const Block& block, Tiles tiles, float* to, bool add) {
  const Operation& layer = *block.operation;
  const Index remainder = layer.output.width - block.neuron, count = block.features.size();
  // In cycles. Summing and storing a dot product takes about five.
  const Tile& first = *tiles.first;
  if (!add && tiles.last == tiles.first + 1 &&
      count * (first.rows + 2) + 5 * first.stride <
          count * remainder * (first.stride / lanes + 5)) {
    return remainder_gradient_along_neurons(block, first, to);
  }
  const Index inputs = layer.input.values + block.features.begin;
  const Index deltas = layer.output.deltas + block.neuron;
  for_each_dot_tile(count, remainder, [&](auto& kernel, Index i, Index j) SCARECROW_INLINE_LAMBDA {
    for (const Tile& tile : tiles) {
      kernel.accumulate({tile.at(inputs + i), tile.stride, lanes},
                        {tile.at(deltas + j), tile.stride, lanes}, tile.stride / lanes);
    }
    kernel.write(to + i * remainder + j, remainder, count - i, add);
  });
}

// Of a panel of deltas, which the weights' gradient has just brought into cache.
SCARECROW_INLINE Lanes sum_of_rows(Index panel, Tiles tiles) {
  Lanes sums[4] = {};  // to hide the latency of an addition; padding rows are zero
  for (const Tile& tile : tiles) {
    const float* deltas = tile.at(panel);
    for (Index row = 0; row < tile.rows; row += 4) {
      UNROLLED_FOR (i, 4) sums[i] += load(deltas + (row + i) * lanes);
    }
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Of some units' deltas, from `first` on. For a gain, each is multiplied by the value it scaled.
template <bool Gain, int Units>
SCARECROW_INLINE Lanes sum_of_features(const Operation& layer, Index first, Tiles tiles) {
  LaneMatrix sums = {};
  for (const Tile& tile : tiles) {
    for (Index row = 0; row < tile.stride; row += lanes) {
      UNROLLED_FOR (i, Units) {
        const Lanes delta = load(tile.at(layer.output.deltas + first + i) + row);
        sums[i] += Gain ? delta * load(tile.at(layer.saved + first + i) + row) : delta;
      }
    }
  }
  return sum_each(sums);
}

template <bool Gain>
void vector_gradient(const Block& block, Tiles tiles, float* to, bool add) {
  const Operation& layer = *block.operation;
  for (Index first = block.features.begin; first < block.features.end;
       first += lanes, to += lanes) {
    const Index count = block.features.end - first;
    const Lanes total =
        layer.kind == Kind::dense && !layer.output.packs_deltas && count >= lanes
            ? sum_of_rows(layer.output.deltas_by_row + first, tiles)
            : keep_first(count <= 4 ? sum_of_features<Gain, 4>(layer, first, tiles)
                                    : sum_of_features<Gain, lanes>(layer, first, tiles),
                         count);
    store(to, add ? load(to) + total : total);
  }
}

void gradient(const Block& block, const float* weights, const Tile* first, Index count, float* to,
              Index pitch, bool add) {
  const Tiles tiles{first, first + count};
  switch (block.part) {
    case Block::Part::panels:
      return with_constant<max_tile_vectors>(block.segments, [&]<int Panels>() {
        block.operation->output.packs_deltas
            ? panels_gradient<Bfloat16, Panels>(block, tiles, to, pitch, add)
            : panels_gradient<Float32, Panels>(block, tiles, to, pitch, add);
      });
    case Block::Part::remainder:
      // The tensor's padding is updated too, and must stay zero.
      if (!add) store(to + block.length - lanes, Lanes{});
      return remainder_gradient(block, tiles, to, add);
    case Block::Part::bias:
      return vector_gradient<false>(block, tiles, to, add);
    case Block::Part::gain:
      return vector_gradient<true>(block, tiles, to, add);
    case Block::Part::periodic:
    case Block::Part::embedding:
      for (Index at = 0; !add && at < block.length; at += lanes) store(to + at, Lanes{});
      return block.part == Block::Part::periodic ? add_periodic_gradient(block, weights, tiles, to)
                                                 : add_embedding_gradient(block, tiles, to);
  }
}

}  // namespace
}  // namespace scarecrow::cpu
