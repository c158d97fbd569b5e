// The host's side of one run: where its parts lie on the device, and moving its state there and
// back.
#pragma once

#include <optional>

#include "staging.h"
#include "tiled.h"

namespace scarecrow::cuda {

class RunHandle {
 public:
  // Fills in the run's state, all but its pointers. The subsets are the device's.
  RunHandle(RunConfig config, const Subset& training, const Subset& validation, RunState& run);

  // These set the run's pointers, and are called once to measure and once with memory. The state is
  // what `load` sends, in that order.
  void place_state(Arena& arena);
  void place_scratch(Arena& arena);

  void load(StagingBuffer& staging, const StateSnapshot& snapshot);
  StateSnapshot save(StagingBuffer& staging);

  // Fills in the metrics that need every prediction, which the device leaves to the host.
  void score_on_host(const Stream& stream);

  // The most tiles that can come before the run pauses for the caller or the host.
  Index tiles_to_pause() const;

  const RunConfig config;
  RunState& run;
  Index resident_bytes = 0;  // 0 for a network that is too large for one block
  std::optional<TiledRun> tiled;
  float* external_gradient = nullptr;
  std::shared_ptr<Memory> factors;
  std::vector<double> new_history, latest_scores;
  bool queued = false;

 private:
  Index batch_rows() const { return min(config.settings.batch_size, run.loop.training_rows); }

  ScalingBuffer input_scaling_, target_scaling_;
};

}  // namespace scarecrow::cuda
