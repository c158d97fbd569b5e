// The GPU's side of an EpochLoop: between tiles, one thread decides what the others do next.
#pragma once

#include "kernels/threads.h"
#include "run_state.h"

namespace scarecrow::cuda {

__device__ inline void stop(RunState& run, Pause pause) {
  run.running = false;
  run.loop.pause = pause;
}

// The first half of summing the last tile's rows. A barrier must come between this and `plan_tile`.
__device__ inline void fold_losses(const RunState& run, Sums* row_sums, Threads threads) {
  if (run.task > Task::preview) threads.fold(row_sums, run.rows);
}

__device__ inline void end_tile(RunState& run, const Sums* row_sums) {
  if (run.task <= Task::preview) return;
  run.loop.sums += Threads::folded_total(row_sums, run.rows);
  if (!run.updates && !run.non_finite_loss) return;
  if (!run.loop.end_step(run.progress, !run.non_finite_loss, !run.non_finite_update))
    stop(run, Pause::diverged);
}

__device__ inline void begin_tile(RunState& run, Task task) {
  EpochLoop& loop = run.loop;
  Pass& pass = run.pass;
  run.adds = loop.done > 0;
  if (!run.adds) {
    const Subset& subset = task == Task::validate ? run.validation : run.training;
    pass.data = subset.data;
    pass.selection = subset.selection;
    if (run.average)
      pass.parameters = run.work.weights = task == Task::validate ? run.average : run.trained;
    pass.origin = 0;
    pass.dropout = false;
    if (task <= Task::train) loop.begin_batch(pass, run.progress);
    pass.with_gradient = task == Task::train;
    pass.loss = task == Task::preview ? -1 : run.loss;
  }
  const Range rows = loop.take_rows(task, run.progress, run.capacity);
  run.task = task;
  run.position = rows.begin;
  run.rows = static_cast<int>(rows.size());
  run.updates = task == Task::train && loop.done == 0 && !loop.settings.gradient_only;
  run.backs_up = loop.backs_up(run.progress);
  --run.tiles_left;
}

__device__ inline void end_epoch(RunState& run) {
  const int columns = run.loop.history_columns();
  double* const row = run.history + run.history_rows++ * columns;
  for (int column = 0; column < columns; ++column) row[column] = run.loop.scores[column];
  run.keeps_best = run.loop.end_epoch(run.progress);
  if (run.pauses_after_epochs) stop(run, Pause::epoch);
}

// Closes the last tile, and sets `task` for the next: none if the run has stopped.
__device__ inline void plan_tile(RunState& run, const Sums* row_sums) {
  end_tile(run, row_sums);
  run.task = Task::none;
  run.updates = run.keeps_best = false;
  while (run.running) {
    const bool launch_is_full = run.tiles_left == 0 || run.history_rows == run.history_capacity;
    if (launch_is_full && !run.loop.finished(run.progress)) return stop(run, Pause::time);
    const Task task = run.loop.next(run.progress);
    if (task == Task::none) return stop(run, run.loop.pause);
    if (task != Task::end_epoch) return begin_tile(run, task);
    end_epoch(run);
  }
}

}  // namespace scarecrow::cuda
