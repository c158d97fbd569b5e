// Forward and backward for each kind of operation.
#pragma once

#include "core/operations.h"
#include "cpu/kernels/dense_backward.h"
#include "cpu/kernels/dense_forward.h"

namespace scarecrow::cpu {
namespace {

void forward(const Pass& pass, const Operation& layer, const Tile& tile, Range outputs) {
  if (layer.kind == Kind::dense) return dense_forward(pass, layer, tile, outputs);
  const Range units{0, layer.output.width};
  if (layer.kind == Kind::copy) return finish(pass, layer, tile, layer.input.values, units);
  for (Index row = 0; row < tile.stride; row += lanes) {
    rowwise::forward<Lanes>(pass, layer, tile, row);
    if (layer.kind == Kind::add) {
      const rowwise::Features<Lanes> input(tile, layer.input.values, row),
          output(tile, layer.output.values, row);
      const rowwise::Features<Lanes> shortcut(tile, layer.shortcut.values, row);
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
  if (!rowwise::goes_by_row(layer)) {
    pass_back_unchanged(layer, layer.input, tile);
    if (layer.kind == Kind::add) pass_back_unchanged(layer, layer.shortcut, tile);
    return;
  }
  for (Index row = 0; row < tile.stride; row += lanes) {
    rowwise::backward<Lanes>(pass, layer, tile, row);
  }
  settle(layer.input, tile, {0, layer.input.width});
}

}  // namespace
}  // namespace scarecrow::cpu
