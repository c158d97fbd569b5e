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
  float* weights = nullptr;
  float* moments[math::most_moments] = {};
  float* tile = nullptr;                       // [features, stride]
  Sums* row_sums = nullptr;                    // [capacity]
  double* squares = nullptr;                   // of the gradient: [threads that sum them]
  math::Coefficients* coefficients = nullptr;  // [tensors]
};

struct Job {
  Pass pass;
  Tile tile{};

  // Fixed for the run.
  RunSettings settings;
  Rule rule;
  Scorecard scorecard;
  Subset training, validation;
  bool only_predicts = false, rescores = false, host_scores = false;
  int loss = 0, tensor_count = 0;
  Index plane_size = 0, features = 0;
  Index capacity = 0;  // the most rows in a tile
  const Tensor* tensors = nullptr;
  TensorState* states = nullptr;
  Workspace work;
  float *best = nullptr, *backup = nullptr, *gradient = nullptr;  // planes
  // [rows, outputs], for a loss that the caller computes or a metric that the host does.
  float *batch_outputs = nullptr, *training_outputs = nullptr, *validation_outputs = nullptr;
  double* history = nullptr;  // [history_capacity, columns]
  Index history_capacity = 0;

  // Set by the host between launches.
  bool running = false, pauses_after_epochs = false;
  Index pieces_left = 0;
  const double* factors = nullptr;
  Index first_factor = 0, factor_count = 0;
  bool has_given_loss = false, has_scores = false;
  double given_loss = 0;
  double scores[most_scores] = {};  // the latest line of history

  // Kept by the kernels.
  Progress progress;
  Pause pause = Pause::time;
  Task task = Task::none;
  Index done = 0;  // rows of the present batch or scoring
  Index history_lines = 0;
  Sums batch_sums, validation_sums;
  double schedule = 1;
  float clipping_scale = 1;
  bool previewed = false, rescored = false, validated = false;
  bool differentiates = false, updates = false;  // this tile
  bool backs_up = false, has_backup = false, keeps_best = false;
  int broken = 0;  // an update was not finite

  SCARECROW_INLINE int history_columns() const {
    return scorecard.size() * (validation.selection.count > 0 ? 2 : 1);
  }
  SCARECROW_INLINE Range batch() const {
    return progress.batch(settings, training.selection.count);
  }
  SCARECROW_INLINE bool clips() const { return rule.clip_norm > 0; }
};

}  // namespace scarecrow::cuda
