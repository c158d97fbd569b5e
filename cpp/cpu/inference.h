// Passes without a gradient: predicting and scoring. They only read the network, and their memory
// does not grow with the rows.
#pragma once

#include "cpu/tiles.h"

namespace scarecrow::cpu {

class ForwardRunner {
 public:
  // For passes over at most `rows` rows that use `features`, by at most `workers`.
  ForwardRunner(const Kernels& kernels, const Plan& plan, Index features, Index rows, int workers);

  // Depends on the shape alone, since sums are grouped by it.
  Index micro_batch_rows() const { return micro_batch_rows_; }

  Sums run(Team& team, const Pass& pass, Range positions);

 private:
  Sums run_micro_batch(Team& team, const Pass& pass, Range positions);

  const Kernels& kernels_;
  const Index micro_batch_rows_, tile_floats_, slots_;
  Floats memory_;  // [slots, tile floats]
  std::vector<Tile> tiles_;
  std::vector<Sums> sums_;
};

// The final outputs, in the user's units.
Readout output_readout(const Network& network, Index feature, float* destination);

// Writes outputs [positions.size(), outputs]. `threads` is 0 for the default.
void predict(const Network& network, const Matrix& inputs, Range positions, float* outputs,
             int threads);

// The loss and the metrics of a subset, in micro-batches so that the caller can stop in between.
class Evaluation {
 public:
  Evaluation(const Network& network, const Objective& objective, const Subset& subset, int workers);

  Index micro_batch_rows() const { return runner_.micro_batch_rows(); }
  Sums run(Team& team, Range positions);
  // [rows, outputs], if a metric needs them.
  const float* predictions() const { return predictions_.data(); }

 private:
  const Network& network_;
  Pass pass_;
  ForwardRunner runner_;
  std::vector<float> predictions_;
};

}  // namespace scarecrow::cpu
