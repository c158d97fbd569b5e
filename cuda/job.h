// A run as the GPU sees it. Kernels take their next piece of work from here, not from their
// arguments, so one launch or one graph serves any number of steps. All pointers are the device's.
#pragma once

#include "core/pass.h"
#include "core/run.h"

namespace scarecrow::cuda {

// What is being done to the tile of rows.
enum class Task { none, learn, preview, rescore, validate };

constexpr int most_scores = 2 * (1 + most_metrics);

// Parts of a job that a resident block keeps in shared memory.
struct Workspace {
  const Operation* operations = nullptr;
  const Tensor* tensors = nullptr;
  const TensorState* states = nullptr;  // as they were when the job was loaded
  float *weights = nullptr, *moments[math::most_moments] = {}, *gradient = nullptr;  // planes
  float* features = nullptr;                   // of the tile: [features, stride]
  int stride = 0;                              // a multiple of 4
  Sums* row_sums = nullptr;                    // [capacity]
  double* squares = nullptr;                   // of the gradient: [parts that sum them]
  math::Coefficients* coefficients = nullptr;  // [tensors]
};

struct alignas(128) Job {
  // The tile.
  Task task = Task::none;
  int rows = 0;
  Index position = 0;  // of its first row
  bool adds = false;   // to the gradient of the batch's earlier tiles
  bool updates = false, backs_up = false, keeps_best = false;
  int bad_loss = 0, bad_update = 0;  // something was not finite
  float clipping_scale = 1;

  Pass pass;

  // Fixed for the run.
  RunSettings settings;
  Rule rule;
  Scorecard scorecard;
  Subset training, validation;
  bool only_predicts = false, rescores = false, host_scores = false;
  bool updates_later = false;  // than the gradient's kernel
  int loss = 0, operation_count = 0, tensor_count = 0;
  int plane_size = 0, features = 0;
  int capacity = 0;  // the most rows in a tile
  Workspace work;
  float *best = nullptr, *backup = nullptr;  // planes
  // [rows, outputs], for a loss that the caller computes or a metric that the host does.
  float *batch_outputs = nullptr, *training_outputs = nullptr, *validation_outputs = nullptr;
  double* history = nullptr;  // [history_capacity, columns]
  Index history_capacity = 0;

  // Set by the host between launches.
  bool running = false, pauses_after_epochs = false;
  Index pieces_left = 0;
  Index loaded_step = 0;
  const StepFactors* factors = nullptr;
  Index first_factor = 0, factor_count = 0;
  bool has_given_loss = false, has_scores = false;
  double given_loss = 0;
  double scores[most_scores] = {};  // the latest line of history

  // Kept by the kernels.
  Progress progress;
  Pause pause = Pause::time;
  Index done = 0;  // rows of the present batch or scoring
  Index history_lines = 0;
  Sums batch_sums, validation_sums;
  StepFactors step_factors;
  bool previewed = false, rescored = false, validated = false, has_backup = false;

  SCARECROW_INLINE int history_columns() const {
    return scorecard.size() * (validation.selection.count > 0 ? 2 : 1);
  }
  SCARECROW_INLINE Range batch() const {
    return progress.batch(settings, training.selection.count);
  }
  SCARECROW_INLINE bool clips() const { return rule.clip_norm > 0; }
  SCARECROW_INLINE bool differentiates() const { return task == Task::learn && !bad_loss; }

  // Brings one of `work.states` up to date.
  SCARECROW_INLINE TensorState present(TensorState state) const {
    if (!state.frozen) state.updates += progress.step - loaded_step;
    return state;
  }
};

}  // namespace scarecrow::cuda
