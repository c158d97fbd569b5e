// One step's change to the parameters, applied block by block.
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
  // `partials` is the most that a gradient will come in.
  Updater(Network& network, Index partials);

  // Starts a step. With `backs_up`, the weights are copied to the backup plane on the way.
  void begin(const Rule& rule, double schedule, bool backs_up, double gradient_scale = 1);
  // Any thread may call this. The gradient's segments are `pitch` apart.
  void apply(const Block& block, Partials gradient, Index pitch);
  // Returns whether every parameter and moment is still finite.
  bool end() { return !broken_.load(std::memory_order_relaxed); }

  // All three at once, with clipping, for a gradient that is whole.
  bool update(Team& team, const Rule& rule, double schedule, bool backs_up, Partials gradient);

 private:
  double norm(Team& team, Partials gradient);

  Network& network_;
  const std::vector<Block> blocks_;
  std::vector<double> squares_;  // a block
  // Tensors in the same state share coefficients, which keeps them in few cache lines.
  std::vector<math::Coefficients> coefficients_;
  std::vector<int> coefficients_of_;  // a tensor; -1 if it is frozen
  Update planes_;
  alignas(128) std::atomic<bool> broken_{false};
};

}  // namespace scarecrow::cpu
