// The deltas of a dense layer's inputs.
#pragma once

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/micro_kernels.h"

namespace scarecrow::cpu {
namespace {

// Lanes run along the rows. `Vectors` is the tile's.
template <class Product, int Vectors>
void backward_along_rows(const Pass& pass, const Operation& layer, const Tile& tile, Range inputs) {
  constexpr Index stride = Vectors * lanes;
  const Index panels = layer.output.width / lanes, remainder = layer.output.width % lanes;
  constexpr Index words = lanes / Product::depth;  // of one input in a panel
  const Index pitch = round_up(layer.input.width, Product::depth) * words;
  const float* const weights =
      Product::depth == 1 ? pass.parameters + layer.weights : pass.packed + backward_weights(layer);
  const float* const deltas =
      tile.at(Product::depth == 1 ? layer.output.deltas : layer.output.packed_deltas);
  const float* const last_weights =
      pass.parameters + layer.weights + panels * lanes * layer.input.width;
  const GradientWriter writer(layer.input, tile);
  // The micro-kernel hops from panel to panel, which no hardware prefetcher follows.
  const Index lead = min(tuning::prefetch_neurons / lanes, panels);

  for (Index first = inputs.begin; first < inputs.end; first += lanes) {
    const Range group{first, min(first + lanes, inputs.end)};
    for_each_micro_tile(group, [&]<int Height>(Index input) SCARECROW_INLINE_LAMBDA {
      MicroKernel<Height, Vectors> kernel{};
      const float* const start = weights + input * words;
      for (Index panel = 0; panel < panels; ++panel) {
        const float* ahead = panel + lead < panels
                                 ? start + (panel + lead) * pitch
                                 : start + (panel + lead - panels) * pitch + Height * words;
        SCARECROW_UNROLL for (int at = 0; at < Height * words; at += line_floats) {
          __builtin_prefetch(ahead + at);
        }
        kernel.template accumulate<Product>({start + panel * pitch, words, 1},
                                            {deltas + panel * words * stride, lanes, stride},
                                            words);
      }
      kernel.accumulate({last_weights + input * remainder, remainder, 1},
                        {tile.at(layer.output.deltas + panels * lanes), lanes, stride}, remainder);
      writer.all([&](auto change) SCARECROW_INLINE_LAMBDA {
        kernel.each(
            [&](Lanes& sum, int i, int j) { change((input + i) * stride + j * lanes, sum); });
      });
    });
    pack_deltas(layer.input, tile, group);
  }
}

// For a tile of few rows: dot products whose lanes run along the neurons.
void backward_along_neurons(const Pass& pass, const Operation& layer, const Tile& tile,
                            Range inputs) {
  const Index panels = layer.output.width / lanes, remainder = layer.output.width % lanes;
  const Index pitch = layer.input.width * lanes;
  const float* const weights = pass.parameters + layer.weights;
  const float* const deltas_by_row = tile.at(layer.output.deltas_by_row);
  const float* const last_deltas = tile.at(layer.output.deltas + panels * lanes);
  const GradientWriter writer(layer.input, tile);

  for (Index first = inputs.begin; first < inputs.end; first += lanes) {
    const Index count = min(lanes, inputs.end - first);
    alignas(64) float sums[lanes * lanes] = {};
    for_each_dot_tile(count, tile.rows, [&](auto& kernel, Index i, Index row) {
      kernel.accumulate({weights + (first + i) * lanes, lanes, pitch},
                        {deltas_by_row + row * lanes, lanes, lanes * lanes}, panels);
      kernel.write(sums + i * lanes + row, lanes, count - i, false);
    });
    for (Index i = 0; i < count; ++i) {
      MicroKernel<1, 1> kernel{{{load(sums + i * lanes)}}};
      kernel.accumulate({weights + panels * pitch + (first + i) * remainder, 0, 1},
                        {last_deltas, 0, lanes}, remainder);
      writer((first + i) * lanes, kernel.sums[0][0]);
    }
    pack_deltas(layer.input, tile, {first, first + count});
  }
}

void dense_backward(const Pass& pass, const Operation& layer, const Tile& tile, Range inputs) {
  // Compares cycles per input. A dot product waits for loads, and must sum its lanes.
  const Index panels = layer.output.width / lanes, remainder = layer.output.width % lanes;
  const bool packed = layer.output.packs_deltas;
  if (!packed && 2 * tile.rows * (panels + 3) + remainder + 8 < lanes * panels) {
    return backward_along_neurons(pass, layer, tile, inputs);
  }
  with_constant<max_tile_vectors>(tile.stride / lanes, [&]<int Vectors>() {
    packed ? backward_along_rows<Bfloat16, Vectors>(pass, layer, tile, inputs)
           : backward_along_rows<Float32, Vectors>(pass, layer, tile, inputs);
  });
}

}  // namespace
}  // namespace scarecrow::cpu
