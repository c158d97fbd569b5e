// Passes that learn nothing: predicting and scoring. They only read the network, and their memory
// does not grow with the rows.
#pragma once

#include "cpu/sweep.h"

namespace scarecrow::cpu {

class Scorer {
 public:
  // For passes over at most `rows` rows that use `features`, by at most `workers`.
  Scorer(const Kernels& kernels, const Plan& plan, Index features, Index rows, int workers);

  // Few enough rows to be done in some milliseconds. Shape alone decides, since sums are grouped
  // by it.
  Index piece_rows() const { return piece_rows_; }

  Sums sweep(Team& team, const Pass& pass, Range positions);

 private:
  Sums sweep_piece(Team& team, const Pass& pass, Range positions);

  const Kernels& kernels_;
  const Index piece_rows_, tile_floats_, slots_;
  Floats memory_;  // [slots, tile floats]
  std::vector<Tile> tiles_;
  std::vector<Sums> sums_;
};

// The final outputs, in the user's units.
Export export_outputs(const Network& network, Index feature, float* destination);

// Writes outputs [positions.size(), outputs]. `threads` is 0 for the default.
void predict(const Network& network, const Table& inputs, Range positions, float* outputs,
             int threads);

// Scores some rows piece by piece, so that the caller can stop in between.
class Scoring {
 public:
  Scoring(const Network& network, const Objective& objective, const Data& data,
          const Selection& selection, int workers);

  bool finished() const { return done_ == pass_.selection.count; }
  void restart();
  // Returns how many rows the piece had.
  Index advance(Team& team);
  // The loss, then each metric. If `running` is given, it stands in for the sums over rows.
  void write_scores(double* scores, const Sums* running = nullptr) const;

 private:
  const Network& network_;
  const Objective& objective_;
  Pass pass_;
  Scorer scorer_;
  std::vector<float> predictions_;  // [rows, outputs], for the metrics that need them
  Index done_ = 0;
  Sums sums_;
};

}  // namespace scarecrow::cpu
