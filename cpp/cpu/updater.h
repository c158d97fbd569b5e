// One step's change to the parameters, applied part by part.
#pragma once

#include "cpu/network.h"
#include "cpu/team.h"

namespace scarecrow::cpu {

// Planes of a gradient that is their sum, in order.
struct Partials {
  const float* first = nullptr;
  Index count = 1, pitch = 0;
};

class Updater {
 public:
  explicit Updater(Network& network);

  // Starts a step. With `backs_up`, the weights are copied to the backup plane on the way.
  void begin(const OptimizerConfig& optimizer, const StepFactors& factors, bool backs_up,
             double gradient_scale = 1);
  // Updates a range of the plane. `gradient` starts at the range. Any thread may call this.
  void apply(Range range, Partials gradient);
  // Returns whether every weight and its state is still finite.
  bool end() { return !non_finite_.load(std::memory_order_relaxed); }

  // All three at once, with clipping, for a gradient of the whole plane.
  bool update(Team& team, const OptimizerConfig& optimizer, const StepFactors& factors,
              bool backs_up, Partials gradient);

 private:
  // Neighbouring tensors with the same coefficients. Most networks are a single group.
  struct Group {
    Range range;
    math::Coefficients coefficients;
  };

  Range part(Index parts, Index number) const;
  double norm(Team& team, Partials gradient);

  Network& network_;
  std::vector<double> squares_;  // one for each part of the plane
  std::vector<Group> groups_;    // in order; frozen tensors are in none
  Index group_count_ = 0;
  Update planes_;
  alignas(128) std::atomic<bool> non_finite_{false};
};

}  // namespace scarecrow::cpu
