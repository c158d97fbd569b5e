// Steps for callers who own their loop: one fused step, or its three parts.
#pragma once

#include <memory>
#include <optional>

#include "cpu/stepper.h"

namespace scarecrow::cpu {

// With a seed, a traced pass has the dropout that the network's next step would have.
using DropoutSeed = std::optional<uint64_t>;

// Keeps a network's working memory from one call to the next. `threads` is 0 for the default.
class Manual {
 public:
  explicit Manual(Network& network) : network_(network) {}

  // Returns the batch's loss before the update. If that is not finite, or the update would not be,
  // the weights stay as they were and the result is NaN.
  double step(const Objective& objective, const Rule& rule, double schedule, uint64_t seed,
              const Data& data, int threads);

  // Writes each layer's outputs [rows, width]; the last are in the user's units.
  void forward(const Table& inputs, DropoutSeed seed, std::span<float* const> outputs, int threads);

  // Repeats the forward pass, which spares a trace from holding on to working memory. Writes the
  // loss gradient with respect to the scaled inputs and then to each layer's outputs, and the flat
  // gradient of the parameters.
  void backward(const Table& inputs, DropoutSeed seed, const Table& output_gradient,
                std::span<float* const> deltas, float* gradient, int threads);

  // From a flat gradient. Returns false, with the weights as they were, if it would diverge.
  bool update(const Rule& rule, double schedule, const float* gradient, int threads);

 private:
  struct Workspace {
    std::unique_ptr<Stepper> stepper;
    Index rows = 0;
    int workers = 0;
  };

  const Plan& traced_plan();
  template <class Finish>
  void learn(Workspace& workspace, const Plan& plan, Pass& pass, int threads, const Finish& finish);
  bool settle(bool finite);

  Network& network_;
  std::optional<Plan> traced_plan_;
  Workspace fused_, traced_;
  std::optional<Updater> updater_;
  Floats gradient_;
};

}  // namespace scarecrow::cpu
