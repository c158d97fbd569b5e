// A dense layer's outputs.
#pragma once

#include <type_traits>

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/micro_kernels.h"

namespace scarecrow::cpu {
namespace {

// A layer's operands for one type of product. Sums start from the biases, except in int8, where
// those are added as the integer sums are scaled back.
template <class Product>
struct DenseOperands {
  static constexpr bool is_int8 = std::is_same_v<Product, Int8>;
  Index depth;
  const float *inputs, *weights, *biases, *scales = nullptr;

  SCARECROW_INLINE DenseOperands(const Pass& pass, const Operation& layer, const Tile& tile)
      : depth(divide_up(layer.input.width, Product::depth)),
        inputs(tile.at(Product::depth == 1 ? layer.input.values : layer.input.packed)),
        weights(Product::depth == 1 ? pass.parameters + layer.weights
                                    : pass.packed + layer.packed_weights),
        biases(layer.bias < 0 ? nullptr : pass.parameters + layer.bias) {
    if constexpr (is_int8) {
      const QuantizedWeights parts(layer.packed_weights, layer.input.width, layer.output.width);
      biases = pass.packed + parts.biases;
      scales = pass.packed + parts.scales;
    }
  }

  // `read(pointer)` gives the vector for the neuron, or the neurons, that start there.
  SCARECROW_INLINE Lanes initial_sum(Index neuron, const auto& read) const {
    return is_int8 || !biases ? Lanes{} : read(biases + neuron);
  }
  SCARECROW_INLINE Lanes dequantize(Lanes sum, Index neuron, const auto& read) const {
    if constexpr (!is_int8) return sum;
    return multiply_add(__builtin_convertvector((LaneInts)sum, Lanes), read(scales + neuron),
                        read(biases + neuron));
  }
};

// When rows are read in order, the first layer prefetches the next tile's, a part for each
// micro-tile. In bfloat16 or int8, waiting for them would take a good share of the pass.
class UpcomingRows {
 public:
  SCARECROW_INLINE UpcomingRows(const Pass& pass, const Operation& layer, const Tile& tile,
                                Index parts) {
    const Matrix& inputs = pass.data.inputs;
    const Selection& selection = pass.selection;
    if (&layer != pass.operations || layer.input.packing == Precision::float32 ||
        selection.shuffled || selection.rows || inputs.row_bytes != inputs.packed_row_bytes() ||
        tile.position + 2 * tile.rows > inputs.rows || parts == 0) {
      return;
    }
    next_ = inputs.row<char>(tile.position + tile.rows);
    part_lines_ = tile.rows * inputs.row_bytes / (64 * parts);
  }

  SCARECROW_INLINE void prefetch_part() {
    for (Index line = 0; line < part_lines_; ++line, next_ += 64) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const char* next_ = nullptr;
  Index part_lines_ = 0;
};

// Lanes run along the rows, and each weight is broadcast. `Vectors` is the tile's.
template <class Product, int Vectors>
void forward_along_rows(const Pass& pass, const Operation& layer, const Tile& tile, Range neurons) {
  constexpr Index stride = Vectors * lanes;
  const DenseOperands<Product> operands(pass, layer, tile);
  const Operand input{operands.inputs, lanes, stride};
  const auto read = [](const float* at) SCARECROW_INLINE_LAMBDA { return splat(*at); };
  float* const output = tile.at(layer.output.values);
  const bool applies_relu = layer.output.gradient_mode == GradientMode::relu;

  UpcomingRows upcoming(pass, layer, tile, divide_up(neurons.size(), micro_tile_height));

  for (Index first = neurons.begin; first < neurons.end; first += lanes) {
    const Index width = min(lanes, neurons.end - first);
    const float* const panel = operands.weights + first * operands.depth;
    const auto micro_tile = [&]<int Height>(Index within) SCARECROW_INLINE_LAMBDA {
      upcoming.prefetch_part();
      MicroKernel<Height, Vectors> kernel;
      const Index neuron = first + within;
      kernel.each([&](Lanes& sum, int i, int) { sum = operands.initial_sum(neuron + i, read); });
      // The micro-tiles of a panel share the fetching of the next one.
      kernel.template accumulate<Product>(
          {panel + within, 1, Product::depth == 1 ? width : lanes}, input, operands.depth,
          panel + (lanes + within) * operands.depth, micro_tile_height);
      kernel.each(
          [&](Lanes& sum, int i, int) { sum = operands.dequantize(sum, neuron + i, read); });
      if (applies_relu) kernel.each([](Lanes& sum, int, int) { sum = math::Relu::at(sum).value; });
      kernel.each([&](Lanes& sum, int i, int j) {
        store(output + (neuron + i) * stride + j * lanes, sum);
      });
    };
    // Only whole panels are in bfloat16, so it needs no code for the other heights.
    for_each_micro_tile<Product::depth == 2>({0, width}, micro_tile);
    if (layer.output.gradient_mode == GradientMode::saved) {
      apply_epilogue(pass, layer, tile, layer.output.values, {first, first + width});
    }
    pack_values(pass, layer.output, tile, {first, first + width});
  }
}

// From `rows` vectors that run along neurons to `lanes` features of a one-vector tile.
SCARECROW_INLINE void store_as_features(const float* by_row, Index rows, float* features) {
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
template <class Product, int Rows, int Panels>
void forward_along_neurons(const Pass& pass, const Operation& layer, const Tile& tile,
                           Index first) {
  const DenseOperands<Product> operands(pass, layer, tile);
  const auto read = [](const float* at) SCARECROW_INLINE_LAMBDA { return load(at); };
  MicroKernel<Rows, Panels> kernel;
  kernel.each([&](Lanes& sum, int, int j) { sum = operands.initial_sum(first + j * lanes, read); });
  kernel.template accumulate<Swapped<Product>>(
      {operands.inputs, 1, lanes},
      {operands.weights + first * operands.depth, operands.depth * lanes, lanes}, operands.depth);
  kernel.each(
      [&](Lanes& sum, int, int j) { sum = operands.dequantize(sum, first + j * lanes, read); });

  alignas(64) float values[Panels * Rows * lanes], derivatives[Panels * Rows * lanes];
  kernel.each([&](Lanes& sum, int i, int j) { store(values + (j * Rows + i) * lanes, sum); });
  const bool saves = saves_derivatives(pass, layer);
  activate(layer.epilogue, values, values, saves ? derivatives : nullptr, Panels * Rows * lanes);
  for (Index panel = 0; panel < Panels; ++panel) {
    const Index neuron = first + panel * lanes, at = panel * Rows * lanes;
    store_as_features(values + at, Rows, tile.at(layer.output.values + neuron));
    if (saves)
      store_as_features(derivatives + at, Rows, tile.at(layer.output.derivatives + neuron));
  }
  if (drops_out(pass, layer)) drop_out(pass, layer, tile, {first, first + Panels * lanes});
  pack_values(pass, layer.output, tile, {first, first + Panels * lanes});
}

constexpr int few_rows = lanes / 2;

template <class Product>
void forward_by(const Pass& pass, const Operation& layer, const Tile& tile, Range neurons) {
  while (tile.rows <= few_rows && neurons.size() >= lanes) {
    with_constant<few_rows>(tile.rows, [&]<int Rows>() {
      // A sum waits four cycles for its last term, so a lone row needs more panels at once.
      with_constant<Rows == 1 ? 8 : 3>(neurons.size() / lanes, [&]<int Panels>() {
        forward_along_neurons<Product, Rows, Panels>(pass, layer, tile, neurons.begin);
        neurons.begin += Panels * lanes;
      });
    });
  }
  with_constant<max_tile_vectors>(tile.stride / lanes, [&]<int Vectors>() {
    forward_along_rows<Product, Vectors>(pass, layer, tile, neurons);
  });
}

void dense_forward(const Pass& pass, const Operation& layer, const Tile& tile, Range neurons) {
  if (layer.input.packing == Precision::int8) return forward_by<Int8>(pass, layer, tile, neurons);
  if (layer.input.packing == Precision::bfloat16) {
    const Index remainder = neurons.end / lanes * lanes;
    forward_by<Bfloat16>(pass, layer, tile, {neurons.begin, remainder});
    neurons.begin = remainder;
  }
  forward_by<Float32>(pass, layer, tile, neurons);
}

}  // namespace
}  // namespace scarecrow::cpu
