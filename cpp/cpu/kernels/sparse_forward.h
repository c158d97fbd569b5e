// The outputs of a dense layer that reads sparse rows where they are.
#pragma once

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/row_numbers.h"

namespace scarecrow::cpu {
namespace {

// A stored cell's weights are one vector in each panel, and each of those is a cache miss. This
// many panels at once keep the memory system busy.
constexpr int sparse_panels = 8;

// Lanes run along the neurons. Each sum is the dense layer's chain without its zero terms, and so
// has the same bits.
template <int Panels>
void forward_sparse_panels(const Pass& pass, const Operation& layer, const Tile& tile,
                           const RowNumbers& numbers, Index first) {
  const Index inputs = layer.input.width;
  const float* const weights = pass.parameters + layer.weights + first * inputs;
  // The last panel may be the remainder.
  const Index last_width = min(lanes, layer.output.width - first - (Panels - 1) * lanes);
  const auto width_of = [&](int panel) { return panel == Panels - 1 ? last_width : lanes; };

  for (Index first_row = 0; first_row < tile.stride; first_row += lanes) {
    LaneMatrix by_row[Panels];
    Lanes sums[Panels] = {};
    for (Index row = 0; row < lanes; ++row) {
      if (first_row + row < tile.rows) {  // the lanes past the last row repeat it
        UNROLLED_FOR (j, Panels) {
          const Index bias = layer.bias + first + j * lanes;
          sums[j] = layer.bias < 0 ? Lanes{} : load(pass.parameters + bias);
        }
        const auto add = [&](Index column, double value) SCARECROW_INLINE_LAMBDA {
          const Lanes factor = splat(static_cast<float>(value));
          UNROLLED_FOR (j, Panels) {
            const Lanes loaded = load(weights + j * lanes * inputs + column * width_of(j));
            sums[j] = multiply_add(factor, loaded, sums[j]);
          }
        };
        pass.data.inputs.for_each_stored(numbers.of[first_row + row], add);
      }
      UNROLLED_FOR (j, Panels) by_row[j][row] = sums[j];
    }
    for (int j = 0; j < Panels; ++j) {
      transpose(by_row[j]);
      for (Index i = 0; i < width_of(j); ++i) {
        store(tile.at(layer.output.values + first + j * lanes + i) + first_row, by_row[j][i]);
      }
    }
  }
}

void sparse_forward(const Pass& pass, const Operation& layer, const Tile& tile, Range neurons) {
  const RowNumbers numbers(pass.selection, tile);
  for (Index first = neurons.begin; first < neurons.end; first += sparse_panels * lanes) {
    with_constant<sparse_panels>(divide_up(neurons.end - first, lanes), [&]<int Panels>() {
      forward_sparse_panels<Panels>(pass, layer, tile, numbers, first);
    });
  }
  apply_epilogue(pass, layer, tile, layer.output.values, neurons);
  pack_values(pass, layer.output, tile, neurons);
}

}  // namespace
}  // namespace scarecrow::cpu
