// One run of a fleet: where its parts lie on the device, and moving its state there and back.
#pragma once

#include <optional>

#include "courier.h"
#include "tiled.h"

namespace scarecrow::cuda {

class Member {
 public:
  // Fills in the job, all but its pointers. The subsets are the device's.
  Member(Order order, const Subset& training, const Subset& validation, Job& job);

  // These set the job's pointers, and are called once to measure and once with memory. The state is
  // what `load` sends, in that order.
  void carve_state(Carver& carver);
  void carve_scratch(Carver& carver);

  void load(Courier& courier, const NetworkImage& image);
  NetworkImage save(Courier& courier);

  // Fills in the line of history that the device could not: some metrics need sorting.
  void score_on_host(const Stream& stream);

  // The most tiles that can come before the job pauses for the caller or the host.
  Index tiles_to_pause() const;

  const Order order;
  Job& job;
  Index resident_bytes = 0;  // 0 for a network that is too large for one block
  std::optional<TiledRun> tiled;
  float* given_gradient = nullptr;
  std::shared_ptr<Memory> factors;
  std::vector<double> new_history, latest_scores;
  bool admitted = false;

 private:
  Index batch_rows() const { return least(job.settings.batch_size, job.training.selection.count); }

  Scaling input_scaling_, target_scaling_;  // room for them, whether or not there are any
};

}  // namespace scarecrow::cuda
