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

__device__ inline void end_step(Job& job) {
  job.has_backup = true;
  if (job.broken) return stop(job, Pause::diverged);
  for (int tensor = 0; tensor < job.tensor_count; ++tensor) {
    job.states[tensor].updates += !job.states[tensor].frozen;
  }
  job.progress.end_step(job.batch().size(), job.batch_sums);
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
    if (in_batch) begin_step(pass, job.settings, job.progress, job.scorecard);
    pass.dropout = in_batch && !job.only_predicts;
    pass.learning = task == Task::learn;
    pass.loss = task == Task::preview ? -1 : job.loss;
    (task == Task::validate ? job.validation_sums : job.batch_sums) = {};
  }
  pass.parameters = job.work.weights;
  job.task = task;
  job.tile.memory = job.work.tile;
  job.tile.position = positions.begin + job.done;
  job.tile.rows = least(job.capacity, positions.size() - job.done);
  job.done += job.tile.rows;
  if (job.done == positions.size()) job.done = 0;
  --job.pieces_left;
}

__device__ inline void begin_batch_tile(Job& job) {
  if (job.factors) {
    const Index entry = job.progress.step - job.first_factor;
    if (entry < 0 || entry >= job.factor_count) return stop(job, Pause::factors);
    job.schedule = job.factors[entry];
  }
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
__device__ inline void plan_tile(Job& job) {
  if (job.updates) end_step(job);
  job.task = Task::none;
  job.differentiates = job.updates = job.keeps_best = false;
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

// One block sums the rows' losses, and decides whether the tile goes on to a backward pass.
__device__ inline void weigh_losses(Job& job) {
  const Threads threads = Threads::of_block();
  if (job.task == Task::none || job.task == Task::preview) return;
  threads.fold(job.work.row_sums, job.tile.rows);
  // From the far end, so that these threads are not also the ones that fold.
  Threads{threads.count - 1 - threads.index, threads.count}.for_each(
      job.task == Task::learn ? job.tensor_count : 0, [&](Index tensor) {
        job.work.coefficients[tensor] =
            coefficients(job.rule, job.states[tensor], job.schedule * job.progress.rate_factor, 1);
      });
  __syncthreads();
  if (threads.index > 0) return;

  (job.task == Task::validate ? job.validation_sums : job.batch_sums) +=
      Threads::folded_total(job.work.row_sums, job.tile.rows);
  if (job.task != Task::learn) return;
  const bool last = job.done == 0;
  if (last && job.has_given_loss) {
    job.batch_sums.loss = job.given_loss * static_cast<double>(job.batch().size());
  }
  if (last && !(fabs(job.batch_sums.loss) < INFINITY)) return stop(job, Pause::diverged);
  job.differentiates = true;
  job.updates = last;
  job.backs_up = job.progress.row == 0 || !job.has_backup;
}

}  // namespace scarecrow::cuda
