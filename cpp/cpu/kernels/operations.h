// Forward and backward for each kind of operation.
#pragma once

#include "core/ops/registry.h"
#include "cpu/kernels/dense_backward.h"
#include "cpu/kernels/dense_forward.h"

namespace scarecrow::cpu {
namespace {

void forward(const Pass& pass, const Operation& layer, const Tile& tile, Range outputs) {
  if (layer.kind == Kind::dense) return dense_forward(pass, layer, tile, outputs);
  const Range units{0, layer.output.width};
  if (layer.kind == Kind::copy) return apply_epilogue(pass, layer, tile, layer.input.values, units);
  for (Index row = 0; row < tile.stride; row += lanes) {
    const ops::Rows<Lanes> rows{pass, layer, tile, row};
    ops::forward(rows);
    if (layer.kind != Kind::add) continue;
    const ops::Features<Lanes> shortcut(tile, layer.shortcut.values, row);
    for (Index unit = 0; unit < units.end; ++unit)
      rows.output.set(unit, rows.input[unit] + shortcut[unit]);
  }
  apply_epilogue(pass, layer, tile, layer.output.values, units);
}

void pass_back_unchanged(const Operation& layer, const BufferUse& use, const Tile& tile) {
  const GradientWriter writer(use, tile);
  const float* deltas = tile.at(layer.output.deltas);
  for (Index at = 0; at < use.width * tile.stride; at += lanes) writer(at, load(deltas + at));
  transpose_deltas(use, tile, {0, use.width});
}

void backward(const Pass& pass, const Operation& layer, const Tile& tile, Range inputs) {
  if (layer.kind == Kind::dense) return dense_backward(pass, layer, tile, inputs);
  if (!layer.is_rowwise()) {
    pass_back_unchanged(layer, layer.input, tile);
    if (layer.kind == Kind::add) pass_back_unchanged(layer, layer.shortcut, tile);
    return;
  }
  for (Index row = 0; row < tile.stride; row += lanes) {
    ops::backward<Lanes>({pass, layer, tile, row});
  }
  transpose_deltas(layer.input, tile, {0, layer.input.width});
}

}  // namespace
}  // namespace scarecrow::cpu
