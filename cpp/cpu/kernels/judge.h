// The loss and the metrics of a tile, one row to a lane.
#pragma once

#include "core/judging.h"
#include "cpu/kernels/finish.h"

namespace scarecrow::cpu {
namespace {

Sums judge(const Pass& pass, const Tile& tile) {
  const Deposit deposit(pass.learning ? pass.judged : Source{}, tile);
  Lanes loss{}, correct{};
  Sums sums;
  for (Index row = 0; row < tile.stride; row += lanes) {
    const rowwise::Judged<Lanes> rows(pass, tile, row, keep_first(splat(1), tile.rows - row));
    rowwise::judge(rows, deposit, loss, correct, sums,
                   [](Lanes values) { return sum_lanes(values); });
  }
  if (pass.learning) settle(pass.judged, tile, {0, pass.judged.width});
  sums.loss = sum_lanes(loss);
  if (pass.counts_correct) sums.correct = sum_lanes(correct);
  return sums;
}

}  // namespace
}  // namespace scarecrow::cpu
