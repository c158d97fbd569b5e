// One run of a fleet: where its parts lie on the device, and moving its state there and back.
#pragma once

#include "job.h"
#include "runtime.h"

namespace scarecrow::cuda {

class Member {
 public:
  // Fills in the job, all but its pointers. The subsets are the device's.
  Member(Order order, const Subset& training, const Subset& validation, Job& job);

  // Sets the job's pointers. Called once to measure, and once with memory.
  void carve(Carver& carver);

  void load(const Stream& stream, const NetworkImage& image);
  NetworkImage save(const Stream& stream);

  // Fills in the line of history that the device could not: some metrics need sorting.
  void score_on_host(const Stream& stream);

  // The most tiles that can come before the job pauses for the caller or the host.
  Index tiles_to_pause() const;

  const Order order;
  Job& job;
  Index resident_bytes = 0;  // 0 for a network that is too large for one block
  Graph graph;
  float* given_gradient = nullptr;
  std::shared_ptr<Memory> factors;
  std::vector<double> new_history, latest_scores;
  bool admitted = false;

 private:
  // What `load` and `save` move is contiguous, so each makes a single copy.
  char* state_ = nullptr;
  Index state_bytes_ = 0;
  double* scalings_[2] = {};  // of inputs and targets: [centre, spread and inverse, columns]
};

}  // namespace scarecrow::cuda
