// The deltas of a dense layer's inputs.
#pragma once

#include "cpu/kernels/finish.h"
#include "cpu/kernels/patches.h"

namespace scarecrow::cpu {
namespace {

// Lanes run along the rows. `Vectors` is the tile's.
template <int Vectors>
void backward_along_rows(const Pass& pass, const Operation& layer, const Tile& tile, Range inputs) {
  constexpr Index stride = Vectors * lanes;
  const Index panels = layer.output.width / lanes, rim = layer.output.width % lanes;
  const Index pitch = layer.input.width * lanes;
  const float* const weights = pass.parameters + layer.weights;
  const float* const deltas = tile.at(layer.output.deltas);
  const Deposit deposit(layer.input, tile);
  // A patch hops from panel to panel, which no hardware prefetcher follows. 48 neurons ahead is
  // some hundreds of cycles: the latency of memory.
  const Index lead = least(48 / lanes, panels);

  for (Index first = inputs.begin; first < inputs.end; first += lanes) {
    const Range group{first, least(first + lanes, inputs.end)};
    for_each_patch(group, [&]<int Height>(Index input) SCARECROW_INLINE_LAMBDA {
      OuterPatch<Height, Vectors> patch{};
      const float* const start = weights + input * lanes;
      for (Index panel = 0; panel < panels; ++panel) {
        const float* ahead = panel + lead < panels
                                 ? start + (panel + lead) * pitch
                                 : start + (panel + lead - panels) * pitch + Height * lanes;
        SCARECROW_UNROLL for (int at = 0; at < Height * lanes; at += line_floats) {
          __builtin_prefetch(ahead + at);
        }
        patch.accumulate({start + panel * pitch, lanes, 1},
                         {deltas + panel * lanes * stride, lanes, stride}, lanes);
      }
      patch.accumulate({weights + panels * pitch + input * rim, rim, 1},
                       {deltas + panels * lanes * stride, lanes, stride}, rim);
      deposit.all([&](auto change) SCARECROW_INLINE_LAMBDA {
        patch.each(
            [&](Lanes& sum, int i, int j) { change((input + i) * stride + j * lanes, sum); });
      });
    });
    settle(layer.input, tile, group);
  }
}

// For a tile of few rows: dot products whose lanes run along the neurons.
void backward_along_neurons(const Pass& pass, const Operation& layer, const Tile& tile,
                            Range inputs) {
  const Index panels = layer.output.width / lanes, rim = layer.output.width % lanes;
  const Index pitch = layer.input.width * lanes;
  const float* const weights = pass.parameters + layer.weights;
  const float* const deltas_by_row = tile.at(layer.output.deltas_by_row);
  const float* const rim_deltas = tile.at(layer.output.deltas + panels * lanes);
  const Deposit deposit(layer.input, tile);

  for (Index first = inputs.begin; first < inputs.end; first += lanes) {
    const Index count = least(lanes, inputs.end - first);
    alignas(64) float sums[lanes * lanes] = {};
    for_each_dot_patch(count, tile.rows, [&](auto& patch, Index i, Index row) {
      patch.accumulate({weights + (first + i) * lanes, lanes, pitch},
                       {deltas_by_row + row * lanes, lanes, lanes * lanes}, panels);
      patch.write(sums + i * lanes + row, lanes, count - i, false);
    });
    for (Index i = 0; i < count; ++i) {
      OuterPatch<1, 1> patch{{{load(sums + i * lanes)}}};
      patch.accumulate({weights + panels * pitch + (first + i) * rim, 0, 1}, {rim_deltas, 0, lanes},
                       rim);
      deposit((first + i) * lanes, patch.sums[0][0]);
    }
    settle(layer.input, tile, {first, first + count});
  }
}

void dense_backward(const Pass& pass, const Operation& layer, const Tile& tile, Range inputs) {
  // In cycles an input: a dot product has loads to wait for and lanes to sum, and the rim is
  // slower.
  const Index panels = layer.output.width / lanes, rim = layer.output.width % lanes;
  if (2 * tile.rows * (panels + 3) + rim + 8 < lanes * panels) {
    return backward_along_neurons(pass, layer, tile, inputs);
  }
  with_constant<most_tile_vectors>(tile.stride / lanes, [&]<int Vectors>() {
    backward_along_rows<Vectors>(pass, layer, tile, inputs);
  });
}

}  // namespace
}  // namespace scarecrow::cpu
