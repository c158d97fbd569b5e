// A run of epochs: its configuration, and the loop that every engine follows.
#pragma once

#include <stdexcept>

#include "core/pass.h"
#include "math/losses.h"

namespace scarecrow {

// Everything that it points to must outlive it.
struct RunConfig {
  const Plan* plan = nullptr;
  Objective objective;
  OptimizerConfig optimizer;
  EpochSettings settings;
  Subset training, validation;
  bool bfloat16 = false;  // whether it is allowed

  Index batch_rows() const { return min(settings.batch_size, training.selection.count); }
};

// The factors for `count` steps from `first_step` on. Without any, they are all 1.
struct Factors {
  const StepFactors* values = nullptr;
  Index first_step = 0, count = 0;
};

// Why `advance` returned. At three of these, the caller owes the run what they name.
enum class Pause { time, epoch, factors, gradient, scores, finished, diverged };

// What an engine must do next, in an epoch's order. `preview` computes a batch's outputs for an
// external loss, and `rescore` the training rows' predictions for the metrics that need them all.
enum class Task { none, preview, train, rescore, validate, end_epoch };

// The sequence of an epoch, as a state machine of plain data: the CPU calls it in a loop, and one
// GPU thread between tiles. An engine asks for the `next` task, takes its rows a micro-batch at a
// time, and adds their results to `sums`. After a batch's last rows it calls `end_step`.
struct EpochLoop {
  // Throws std::invalid_argument if an engine could be led out of bounds.
  explicit EpochLoop(const RunConfig& config)
      : settings(config.settings),
        reduction(config.objective.reduction(*config.plan)),
        training_rows(config.training.selection.count),
        validation_rows(config.validation.selection.count),
        external_loss(config.objective.loss == math::external_loss),
        external_metrics(config.objective.measures(Metric::external)),
        rescores(config.objective.needs_predictions()) {
    if (std::ssize(config.objective.metrics) > max_metrics ||
        max(settings.stopping.column, settings.plateau.column) >= history_columns() ||
        (validation_rows > 0 && !config.objective.fits(*config.plan, config.validation.data)) ||
        (settings.gradient_only && (external_loss || settings.batch_size < training_rows))) {
      throw std::invalid_argument("The parts of this run do not fit each other.");
    }
  }
  EpochLoop() = default;

  EpochSettings settings;
  Reduction reduction;
  Index training_rows = 0, validation_rows = 0;
  bool external_loss = false, external_metrics = false, rescores = false;

  // Set by the caller during a pause.
  Factors factors;
  bool has_batch_loss = false;
  double batch_loss = 0;  // external

  Pause pause = Pause::time;
  Task completed = Task::none;  // the latest whose rows have all been taken
  Index done = 0;               // rows taken of the current task; 0 again after the last
  Sums sums;                    // over the current task's rows
  StepFactors step_factors;
  bool has_backup = false;
  double scores[2 * (1 + max_metrics)] = {};  // the latest row of the history

  // The loss and the metrics for training, and then for validation.
  SCARECROW_INLINE int history_columns() const {
    return reduction.size() * (validation_rows > 0 ? 2 : 1);
  }
  SCARECROW_INLINE bool finished(const Progress& progress) const {
    if (settings.gradient_only) return completed == Task::train;
    if (settings.is_part) return progress.row >= training_rows;
    return progress.stopped_early || progress.epoch >= settings.epochs;
  }
  // The current batch's positions among the training rows.
  SCARECROW_INLINE Range batch(const Progress& progress) const {
    const Index first = settings.gradient_only ? 0 : progress.row;
    return {first, first + min(settings.batch_size, training_rows - first)};
  }

  SCARECROW_INLINE Task stop(Pause reason) {
    pause = reason;
    return Task::none;
  }

  // Returns Task::none, with `pause` set, if the run cannot go on without the host.
  SCARECROW_INLINE Task next(const Progress& progress) {
    if (finished(progress)) return stop(Pause::finished);
    if (const Index rows = batch(progress).size(); rows > 0) {
      if (factors.values) {
        const Index entry = progress.step - factors.first_step;
        if (entry < 0 || entry >= factors.count) return stop(Pause::factors);
        step_factors = factors.values[entry];
      }
      if (!external_loss) return Task::train;
      if (!has_batch_loss)
        return completed == Task::preview ? stop(Pause::gradient) : Task::preview;
      return fabs(batch_loss * rows) < INFINITY ? Task::train : stop(Pause::diverged);
    }
    if (rescores && completed < Task::rescore) return Task::rescore;
    if (validation_rows > 0 && completed < Task::validate) return Task::validate;
    if (completed == Task::end_epoch) return Task::end_epoch;
    completed = Task::end_epoch;
    reduction.write(progress.sums, training_rows, scores);
    if (validation_rows > 0) reduction.write(sums, validation_rows, scores + reduction.size());
    // The host must first `complete_scores`.
    return rescores || awaits_scores() ? stop(Pause::scores) : Task::end_epoch;
  }

  // Returns the positions of the task's next rows.
  SCARECROW_INLINE Range take_rows(Task task, const Progress& progress, Index max_count) {
    const Range all = task <= Task::train
                          ? batch(progress)
                          : Range{0, task == Task::rescore ? training_rows : validation_rows};
    if (done == 0) sums = {};
    const Range rows{all.begin + done, min(all.begin + done + max_count, all.end)};
    done = rows.end < all.end ? done + rows.size() : 0;
    if (done == 0) completed = task;
    return rows;
  }

  // Readies a pass over the training rows for the current batch.
  SCARECROW_INLINE void begin_batch(Pass& pass, const Progress& progress) const {
    const Range rows = batch(progress);
    settings.set_order(pass.selection, progress.lifetime_epochs);
    pass.origin = rows.begin;
    pass.gradient_scale = static_cast<float>(step_factors.loss * reduction.loss_scale(rows.size()));
    add_dropout(pass, settings.seed, progress.lifetime_steps);
    pass.dropout_factor = static_cast<float>(step_factors.dropout);
  }

  SCARECROW_INLINE StepFactors update_factors(const Progress& progress) const {
    return {step_factors.rate * progress.rate_factor, step_factors.decay};
  }
  // An epoch's first update saves the weights, which have just given a finite loss. A run that
  // diverges goes back to them.
  SCARECROW_INLINE bool backs_up(const Progress& progress) const {
    return progress.row == 0 || !has_backup;
  }

  // Takes whether the batch's loss was finite, without which there was no update, and whether the
  // update was. Returns false if the run has diverged.
  SCARECROW_INLINE bool end_step(Progress& progress, bool finite_loss, bool finite_update) {
    has_backup |= finite_loss;
    if (!finite_loss || !finite_update) return false;
    const Index rows = batch(progress).size();
    if (has_batch_loss) sums.loss = batch_loss * static_cast<double>(rows);
    has_batch_loss = false;
    ++progress.step;
    ++progress.lifetime_steps;
    progress.row += rows;
    progress.sums += sums;
    return true;
  }

  // Returns whether these are the best weights so far. The engine adds `scores` to the history.
  SCARECROW_INLINE bool end_epoch(Progress& progress) {
    completed = Task::none;
    return progress.end_epoch(settings, scores);
  }

  SCARECROW_INLINE bool awaits_scores() const {
    return external_metrics || (external_loss && validation_rows > 0);
  }
  // Adds the metrics that need every prediction. `config` has the host's view of the data.
  void complete_scores(const RunConfig& config, const float* training, const float* validation) {
    write_prediction_metrics(reduction, config.training, training, scores);
    if (validation_rows == 0) return;
    write_prediction_metrics(reduction, config.validation, validation, scores + reduction.size());
  }
};

}  // namespace scarecrow
