// The epoch loop, turned inside out: one thread decides what the others do with the next tile.
#pragma once

#include "job.h"
#include "kernels/threads.h"
#include "math/losses.h"

namespace scarecrow::cuda {

__device__ inline void stop(Job& job, Pause pause) {
  job.running = false;
  job.pause = pause;
}

__device__ inline bool is_judged(Task task) { return task != Task::none && task != Task::preview; }

// The first half of summing the last tile's rows. A barrier must come between this and `plan_tile`.
__device__ inline void fold_losses(const Job& job, Sums* row_sums, Threads threads) {
  if (is_judged(job.task)) threads.fold(row_sums, job.rows);
}

__device__ inline void end_tile(Job& job, const Sums* row_sums) {
  if (!is_judged(job.task)) return;
  (job.task == Task::validate ? job.validation_sums : job.batch_sums) +=
      Threads::folded_total(row_sums, job.rows);
  if (job.bad_loss) return stop(job, Pause::diverged);
  if (!job.updates) return;
  job.has_backup = true;
  if (job.bad_update) return stop(job, Pause::diverged);
  const Index rows = job.batch().size();
  if (job.has_given_loss) job.batch_sums.loss = job.given_loss * static_cast<double>(rows);
  job.progress.end_step(rows, job.batch_sums);
  job.has_given_loss = job.previewed = false;
}

// Takes the next tile of some positions.
__device__ inline void begin_tile(Job& job, Task task, const Subset& subset, Range positions) {
  Pass& pass = job.pass;
  const bool in_batch = task == Task::learn || task == Task::preview;
  if (job.done == 0) {
    pass.data = subset.data;
    pass.selection = subset.selection;
    pass.origin = 0;
    if (in_batch) begin_step(pass, job.settings, job.progress, job.scorecard, job.step_factors);
    pass.dropout = in_batch && !job.only_predicts;
    pass.learning = task == Task::learn;
    pass.loss = task == Task::preview ? -1 : job.loss;
    (task == Task::validate ? job.validation_sums : job.batch_sums) = {};
  }
  job.task = task;
  job.position = positions.begin + job.done;
  job.rows = static_cast<int>(least(job.capacity, positions.size() - job.done));
  job.adds = job.done > 0;
  job.done += job.rows;
  if (job.done == positions.size()) job.done = 0;
  job.updates = task == Task::learn && job.done == 0;
  job.backs_up = job.progress.row == 0 || !job.has_backup;
  --job.pieces_left;
}

__device__ inline void begin_batch_tile(Job& job) {
  if (job.factors) {
    const Index entry = job.progress.step - job.first_factor;
    if (entry < 0 || entry >= job.factor_count) return stop(job, Pause::factors);
    job.step_factors = job.factors[entry];
  }
  if (job.has_given_loss && !(fabs(job.given_loss) < INFINITY)) return stop(job, Pause::diverged);
  const bool waits = job.loss == math::given_gradient && !job.has_given_loss;
  if (waits && job.previewed) return stop(job, Pause::gradient);
  begin_tile(job, waits ? Task::preview : Task::learn, job.training, job.batch());
  if (waits) job.previewed = job.done == 0;
}

__device__ inline void end_epoch(Job& job) {
  if (!job.has_scores) {
    if (job.host_scores) return stop(job, Pause::validation_loss);
    job.scorecard.write(job.progress.sums, job.training.selection.count, job.scores);
    if (job.validation.selection.count > 0) {
      job.scorecard.write(job.validation_sums, job.validation.selection.count,
                          job.scores + job.scorecard.size());
    }
  }
  double* const line = job.history + job.history_lines++ * job.history_columns();
  for (int column = 0; column < job.history_columns(); ++column) line[column] = job.scores[column];
  job.keeps_best = job.progress.end_epoch(job.settings, job.scores);
  job.has_scores = job.rescored = job.validated = false;
  if (job.pauses_after_epochs) stop(job, Pause::epoch);
}

// Closes the last tile, and sets `task` for the next: none if the job has stopped.
__device__ inline void plan_tile(Job& job, const Sums* row_sums) {
  end_tile(job, row_sums);
  job.task = Task::none;
  job.updates = job.keeps_best = false;
  while (job.running && job.task == Task::none) {
    if (job.progress.finished(job.settings)) {
      stop(job, Pause::finished);
    } else if (job.pieces_left == 0 || job.history_lines == job.history_capacity) {
      stop(job, Pause::time);
    } else if (job.progress.row < job.training.selection.count) {
      begin_batch_tile(job);
    } else if (job.rescores && !job.rescored) {
      begin_tile(job, Task::rescore, job.training, {0, job.training.selection.count});
      job.rescored = job.done == 0;
    } else if (job.validation.selection.count > 0 && !job.validated) {
      begin_tile(job, Task::validate, job.validation, {0, job.validation.selection.count});
      job.validated = job.done == 0;
    } else {
      end_epoch(job);
    }
  }
}

}  // namespace scarecrow::cuda
