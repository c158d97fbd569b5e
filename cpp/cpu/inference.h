// Passes without a gradient: predicting and scoring. They only read the network, and their memory
// does not grow with the rows.
#pragma once

#include "cpu/tiles.h"

namespace scarecrow::cpu {

// Runs a pass in micro-batches, so that the caller can stop in between.
class Inference {
 public:
  // For at most `rows` rows at a time, by at most `workers`.
  Inference(const Network& network, const Plan& plan, const Pass& given, Index rows, int workers);
  // A subset's loss and metrics. Without an objective, the outputs of `rows` of it at a time.
  Inference(const Network& network, const Plan& plan, const Objective* objective,
            const Subset& subset, Index rows, int workers);

  const Plan& plan;
  Pass pass;
  const Index micro_batch_rows;  // depends on the shape alone, since sums are grouped by it
  std::vector<float> outputs;    // [rows, outputs] in the user's units, if they are needed

  // Points the pass at the network's present scaling and packed weights, as `run` does.
  void refresh();
  // Takes at most a micro-batch.
  Sums run(Team& team, Range positions);

 private:
  const Network& network_;
  const Index tile_floats_, slots_;
  Floats memory_;  // [slots, tile floats]
  std::vector<Tile> tiles_;
  std::vector<Sums> sums_;
  Readout readout_;
};

// Runs a pass that has no loss, for its readouts. `threads` is 0 for the default.
void run_forward(const Network&, const Plan& plan, const Pass& pass, Range positions, int threads);
// Writes outputs [positions.size(), outputs]. Returns false if dense inputs, once scaled, are not
// finite.
bool predict(const Network&, const Plan&, const Matrix& inputs, Range positions, float* outputs,
             int threads);

}  // namespace scarecrow::cpu
