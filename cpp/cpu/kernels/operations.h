// Forward and backward for each kind of operation, and the loss.
#pragma once

#include "core/loss.h"
#include "core/ops/registry.h"
#include "cpu/kernels/dense_backward.h"
#include "cpu/kernels/dense_forward.h"
#include "cpu/kernels/sparse_forward.h"

namespace scarecrow::cpu {
namespace {

void forward(const Pass& pass, const Operation& layer, const Tile& tile, Range outputs) {
  if (layer.reads_sparse_inputs) return sparse_forward(pass, layer, tile, outputs);
  if (layer.kind == Kind::dense) return dense_forward(pass, layer, tile, outputs);
  const Range units{0, layer.output.width};
  const bool copies = layer.kind == Kind::copy;
  for (Index row = 0; !copies && row < tile.stride; row += lanes) {
    const ops::Rows<Lanes> rows{pass, layer, tile, row};
    ops::forward(rows);
    if (layer.kind != Kind::add) continue;
    const ops::Features<Lanes> shortcut(tile, layer.shortcut.values, row);
    for (Index unit = 0; unit < units.end; ++unit)
      rows.output.set(unit, rows.input[unit] + shortcut[unit]);
  }
  apply_epilogue(pass, layer, tile, copies ? layer.input.values : layer.output.values, units);
  pack_values(pass, layer.output, tile, units);
}

void pass_back_unchanged(const Operation& layer, const BufferUse& use, const Tile& tile) {
  const GradientWriter writer(use, tile);
  const float* deltas = tile.at(layer.output.deltas);
  for (Index at = 0; at < use.width * tile.stride; at += lanes) writer(at, load(deltas + at));
  pack_deltas(use, tile, {0, use.width});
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
  // A batch norm leaves deltas in the padding rows, which must have none.
  if (layer.running >= 0 && tile.rows < tile.stride) {
    const ops::Features<Lanes> last(tile, layer.input.deltas, tile.stride - lanes);
    for (Index unit = 0; unit < layer.input.width; ++unit) {
      last.set(unit, keep_first(last[unit], tile.rows % lanes));
    }
  }
  pack_deltas(layer.input, tile, {0, layer.input.width});
}

void loss_and_metrics(const Pass& pass, const Tile& tile, Sums* sums) {
  const GradientWriter writer(pass.with_gradient ? pass.loss_input : BufferUse{}, tile);
  for (Index row = 0; row < tile.stride; row += lanes, ++sums) {
    const Lanes mask = keep_first(splat(1), tile.rows - row);
    const ops::LossRows<Lanes> rows{pass, tile, writer, row, mask};
    Lanes loss{}, correct{};
    *sums = {};
    ops::loss_and_metrics(rows, loss, correct, *sums,
                          [](Lanes values) { return sum_lanes(values); });
    sums->loss = sum_lanes(loss);
    if (pass.counts_correct) sums->correct = sum_lanes(correct);
  }
  if (pass.with_gradient) pack_deltas(pass.loss_input, tile, {0, pass.loss_input.width});
}

}  // namespace
}  // namespace scarecrow::cpu
