// A run as the GPU sees it. Kernels take their next tile from here, not from their
// arguments, so one launch or one graph serves any number of steps. All pointers are the device's.
#pragma once

#include <type_traits>

#include "core/run.h"

namespace scarecrow::cuda {

// Parts of a run that a resident block keeps in shared memory.
struct Workspace {
  const Operation* operations = nullptr;
  const Tensor* tensors = nullptr;
  const TensorState* tensor_states = nullptr;  // as they were when the run was loaded
  float *weights = nullptr, *state[math::max_state_planes] = {}, *gradient = nullptr;  // planes
  float* features = nullptr;                   // of the tile: [features, stride]
  int stride = 0;                              // a multiple of 4
  Sums* row_sums = nullptr;                    // [capacity]
  double* squares = nullptr;                   // of the gradient: [parts that sum them]
  math::Coefficients* coefficients = nullptr;  // [tensors]
};

struct alignas(128) RunState {
  // The tile.
  Task task = Task::none;
  int rows = 0;
  Index position = 0;  // of its first row
  bool adds = false;   // to the gradient of the batch's earlier tiles
  bool updates = false, backs_up = false, keeps_best = false;
  int non_finite_loss = 0, non_finite_update = 0;
  float clipping_scale = 1;

  Pass pass;

  // Fixed for the run.
  OptimizerConfig optimizer;
  Subset training, validation;
  bool updates_later = false;  // in a kernel of its own, after the gradient's
  bool bfloat16 = false;       // whether it is allowed
  int state_planes = 0, loss = 0, operation_count = 0, tensor_count = 0;
  int plane_size = 0, features = 0;
  int capacity = 0;  // the most rows in a tile
  Workspace work;
  // Planes. `work.weights` is the `average`, if there is one, while the run validates.
  float *trained = nullptr, *average = nullptr, *best = nullptr, *backup = nullptr;
  // [rows, outputs], for a loss that the caller computes or a metric that the host does.
  float *batch_outputs = nullptr, *training_outputs = nullptr, *validation_outputs = nullptr;
  double* history = nullptr;  // [history_capacity, columns]
  Index history_capacity = 0;

  // Set by the host between launches.
  bool running = false, pauses_after_epochs = false;
  Index tiles_left = 0;
  Index loaded_step = 0;

  // Kept by the kernels.
  Progress progress;
  EpochLoop loop;
  Index history_rows = 0;

  void set_capacity(Index tile_rows) {
    capacity = static_cast<int>(tile_rows);
    work.stride = static_cast<int>(round_up(capacity, capacity < 32 ? 4 : 32));
  }
  SCARECROW_INLINE bool clips() const { return optimizer.clip_norm > 0; }
  SCARECROW_INLINE bool differentiates() const { return task == Task::train && !non_finite_loss; }

  // Brings one of `work.tensor_states` up to date.
  SCARECROW_INLINE TensorState current(TensorState state) const {
    if (!state.frozen) state.updates += progress.step - loaded_step;
    return state;
  }
};
static_assert(std::is_trivially_copyable_v<RunState>);

}  // namespace scarecrow::cuda
