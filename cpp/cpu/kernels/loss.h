// The loss and the metrics of a tile, one row to a lane.
#pragma once

#include "core/loss.h"
#include "cpu/kernels/epilogue.h"

namespace scarecrow::cpu {
namespace {

Sums loss_and_metrics(const Pass& pass, const Tile& tile) {
  const GradientWriter writer(pass.with_gradient ? pass.loss_input : BufferUse{}, tile);
  Lanes loss{}, correct{};
  Sums sums;
  for (Index row = 0; row < tile.stride; row += lanes) {
    const ops::LossRows<Lanes> rows(pass, tile, row, keep_first(splat(1), tile.rows - row));
    ops::loss_and_metrics(rows, writer, loss, correct, sums,
                          [](Lanes values) { return sum_lanes(values); });
  }
  if (pass.with_gradient) transpose_deltas(pass.loss_input, tile, {0, pass.loss_input.width});
  sums.loss = sum_lanes(loss);
  if (pass.counts_correct) sums.correct = sum_lanes(correct);
  return sums;
}

}  // namespace
}  // namespace scarecrow::cpu
