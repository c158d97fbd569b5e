// A dense layer's outputs.
#pragma once

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/micro_kernels.h"

namespace scarecrow::cpu {
namespace {

// Lanes run along the rows, and each weight is broadcast. `Vectors` is the tile's.
template <int Vectors>
void forward_along_rows(const Pass& pass, const Operation& layer, const Tile& tile, Range neurons) {
  constexpr Index stride = Vectors * lanes;
  const Index inputs = layer.input.width;
  const Operand input{tile.at(layer.input.values), lanes, stride};
  float* const output = tile.at(layer.output.values);
  const float* const bias = layer.bias < 0 ? nullptr : pass.parameters + layer.bias;
  const bool applies_relu = layer.output.gradient_mode == GradientMode::relu;

  for (Index first = neurons.begin; first < neurons.end; first += lanes) {
    const Index width = min(lanes, neurons.end - first);
    const float* const panel = pass.parameters + layer.weights + first * inputs;
    for_each_micro_tile({0, width}, [&]<int Height>(Index within) SCARECROW_INLINE_LAMBDA {
      MicroKernel<Height, Vectors> kernel;
      const Index neuron = first + within;
      kernel.each([&](Lanes& sum, int i, int) { sum = bias ? splat(bias[neuron + i]) : Lanes{}; });
      // The micro-tiles of a panel share the fetching of the next one.
      kernel.accumulate({panel + within, 1, width}, input, inputs,
                        panel + (lanes + within) * inputs, micro_tile_height);
      if (applies_relu) kernel.each([](Lanes& sum, int, int) { sum = math::Relu::at(sum).value; });
      kernel.each([&](Lanes& sum, int i, int j) {
        store(output + (neuron + i) * stride + j * lanes, sum);
      });
    });
    if (layer.output.gradient_mode == GradientMode::saved) {
      apply_epilogue(pass, layer, tile, layer.output.values, {first, first + width});
    }
  }
}

// From `rows` vectors that run along neurons to `lanes` features of a one-vector tile.
SCARECROW_INLINE void spread(const float* by_row, Index rows, float* features) {
  if (rows == 1) {
    UNROLLED_FOR (i, lanes) store(features + i * lanes, splat(by_row[i]));
    return;
  }
  LaneMatrix square;
  UNROLLED_FOR (i, lanes) square[i] = load(by_row + min(i, rows - 1) * lanes);
  transpose(square);
  UNROLLED_FOR (i, lanes) store(features + i * lanes, square[i]);
}

// For a tile of so few rows that most lanes would idle: lanes run along the neurons of `Panels`
// panels instead, and each input is broadcast.
template <int Rows, int Panels>
void forward_along_neurons(const Pass& pass, const Operation& layer, const Tile& tile,
                           Index first) {
  const Index inputs = layer.input.width;
  MicroKernel<Rows, Panels> kernel;
  kernel.each([&](Lanes& sum, int, int j) {
    sum = layer.bias < 0 ? Lanes{} : load(pass.parameters + layer.bias + first + j * lanes);
  });
  kernel.accumulate({tile.at(layer.input.values), 1, lanes},
                    {pass.parameters + layer.weights + first * inputs, inputs * lanes, lanes},
                    inputs);

  alignas(64) float values[Panels * Rows * lanes], derivatives[Panels * Rows * lanes];
  kernel.each([&](Lanes& sum, int i, int j) { store(values + (j * Rows + i) * lanes, sum); });
  const bool saves = saves_derivatives(pass, layer);
  activate(layer.epilogue, values, values, saves ? derivatives : nullptr, Panels * Rows * lanes);
  for (Index panel = 0; panel < Panels; ++panel) {
    const Index neuron = first + panel * lanes, at = panel * Rows * lanes;
    spread(values + at, Rows, tile.at(layer.output.values + neuron));
    if (saves) spread(derivatives + at, Rows, tile.at(layer.output.derivatives + neuron));
  }
  if (drops_out(pass, layer)) drop_out(pass, layer, tile, {first, first + Panels * lanes});
}

constexpr int few_rows = lanes / 2;

void dense_forward(const Pass& pass, const Operation& layer, const Tile& tile, Range neurons) {
  while (tile.rows <= few_rows && neurons.size() >= lanes) {
    with_constant<few_rows>(tile.rows, [&]<int Rows>() {
      // A sum waits four cycles for its last term, so a lone row needs more panels at once.
      with_constant<Rows == 1 ? 8 : 3>(neurons.size() / lanes, [&]<int Panels>() {
        forward_along_neurons<Rows, Panels>(pass, layer, tile, neurons.begin);
        neurons.begin += Panels * lanes;
      });
    });
  }
  with_constant<max_tile_vectors>(tile.stride / lanes, [&]<int Vectors>() {
    forward_along_rows<Vectors>(pass, layer, tile, neurons);
  });
}

}  // namespace
}  // namespace scarecrow::cpu
