// Forward and backward for each kind of operation. With a row to a lane, the operations that
// couple a row's units are plain loops over features.
#pragma once

#include "cpu/kernels/dense_backward.h"
#include "cpu/kernels/dense_forward.h"

namespace scarecrow::cpu {
namespace {

// One vector of rows of a buffer.
struct Features {
  float* start;
  Index stride;

  SCARECROW_INLINE Features(const Tile& tile, Index feature, Index row)
      : start(tile.at(feature) + row), stride(tile.stride) {}
  SCARECROW_INLINE Lanes operator[](Index unit) const { return load(start + unit * stride); }
  SCARECROW_INLINE void set(Index unit, Lanes value) const { store(start + unit * stride, value); }
};

struct Softmax {
  Lanes largest, total{};

  // Leaves e^(logit - largest) in `powers`.
  SCARECROW_INLINE Softmax(Features logits, Features powers, Index width) : largest(logits[0]) {
    for (Index unit = 1; unit < width; ++unit) largest = math::larger(logits[unit], largest);
    for (Index unit = 0; unit < width; ++unit) {
      const Lanes power = math::exp(logits[unit] - largest);
      powers.set(unit, power);
      total += power;
    }
  }
};

void softmax_forward(const Operation& layer, const Tile& tile, Index row) {
  const Features output(tile, layer.output.values, row);
  const Index width = layer.output.width;
  const Lanes inverse = 1.0f / Softmax({tile, layer.input.values, row}, output, width).total;
  for (Index unit = 0; unit < width; ++unit) output.set(unit, output[unit] * inverse);
}

void softmax_backward(const Operation& layer, const Tile& tile, Index row) {
  const Features output(tile, layer.output.values, row), deltas(tile, layer.output.deltas, row);
  const Deposit deposit(layer.input, tile);
  Lanes mean{};
  for (Index unit = 0; unit < layer.output.width; ++unit) {
    mean = multiply_add(output[unit], deltas[unit], mean);
  }
  for (Index unit = 0; unit < layer.output.width; ++unit) {
    deposit(unit * tile.stride + row, output[unit] * (deltas[unit] - mean));
  }
}

void layer_norm_forward(const Pass& pass, const Operation& layer, const Tile& tile, Index row) {
  const Features input(tile, layer.input.values, row), output(tile, layer.output.values, row);
  const Index width = layer.output.width;
  Lanes mean{}, squares{};
  for (Index unit = 0; unit < width; ++unit) mean += input[unit];
  mean /= static_cast<float>(width);
  for (Index unit = 0; unit < width; ++unit) {
    squares = multiply_add(input[unit] - mean, input[unit] - mean, squares);
  }
  const Lanes inverse =
      1.0f / math::square_root(squares / static_cast<float>(width) + layer.epsilon);
  const Features kept = pass.learning ? Features(tile, layer.normalised, row) : output;
  if (pass.learning) kept.set(width, inverse);
  const float *gain = pass.parameters + layer.weights, *bias = pass.parameters + layer.bias;
  for (Index unit = 0; unit < width; ++unit) {
    const Lanes normalised = (input[unit] - mean) * inverse;
    kept.set(unit, normalised);
    output.set(unit, multiply_add(normalised, splat(gain[unit]), splat(bias[unit])));
  }
}

void layer_norm_backward(const Pass& pass, const Operation& layer, const Tile& tile, Index row) {
  const Features normalised(tile, layer.normalised, row), deltas(tile, layer.output.deltas, row);
  const Deposit deposit(layer.input, tile);
  const Index width = layer.output.width;
  const float* gain = pass.parameters + layer.weights;
  Lanes mean{}, slope{};
  for (Index unit = 0; unit < width; ++unit) {
    mean += deltas[unit] * gain[unit];
    slope = multiply_add(deltas[unit] * gain[unit], normalised[unit], slope);
  }
  mean /= static_cast<float>(width);
  slope /= static_cast<float>(width);
  for (Index unit = 0; unit < width; ++unit) {
    deposit(unit * tile.stride + row,
            normalised[width] * (deltas[unit] * gain[unit] - mean - normalised[unit] * slope));
  }
}

void forward(const Pass& pass, const Operation& layer, const Tile& tile, Range outputs) {
  if (layer.kind == Kind::dense) return dense_forward(pass, layer, tile, outputs);
  const Range units{0, layer.output.width};
  if (layer.kind == Kind::copy) return finish(pass, layer, tile, layer.input.values, units);
  for (Index row = 0; row < tile.stride; row += lanes) {
    if (layer.kind == Kind::softmax) softmax_forward(layer, tile, row);
    if (layer.kind == Kind::layer_norm) layer_norm_forward(pass, layer, tile, row);
    if (layer.kind == Kind::add) {
      const Features input(tile, layer.input.values, row), output(tile, layer.output.values, row);
      const Features shortcut(tile, layer.shortcut.values, row);
      for (Index unit = 0; unit < units.end; ++unit) output.set(unit, input[unit] + shortcut[unit]);
    }
  }
  finish(pass, layer, tile, layer.output.values, units);
}

void pass_back_unchanged(const Operation& layer, const Source& source, const Tile& tile) {
  const Deposit deposit(source, tile);
  const float* deltas = tile.at(layer.output.deltas);
  for (Index at = 0; at < source.width * tile.stride; at += lanes) deposit(at, load(deltas + at));
  settle(source, tile, {0, source.width});
}

void backward(const Pass& pass, const Operation& layer, const Tile& tile, Range inputs) {
  if (layer.kind == Kind::dense) return dense_backward(pass, layer, tile, inputs);
  if (layer.kind == Kind::copy || layer.kind == Kind::add) {
    pass_back_unchanged(layer, layer.input, tile);
    if (layer.kind == Kind::add) pass_back_unchanged(layer, layer.shortcut, tile);
    return;
  }
  for (Index row = 0; row < tile.stride; row += lanes) {
    if (layer.kind == Kind::softmax) softmax_backward(layer, tile, row);
    if (layer.kind == Kind::layer_norm) layer_norm_backward(pass, layer, tile, row);
  }
  settle(layer.input, tile, {0, layer.input.width});
}

}  // namespace
}  // namespace scarecrow::cpu
