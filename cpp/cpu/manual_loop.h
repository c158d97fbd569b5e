// Steps for callers who own their loop: one fused step, or its three parts.
#pragma once

#include <memory>
#include <optional>

#include "cpu/stepper.h"
#include "math/losses.h"

namespace scarecrow::cpu {

// With a seed, a traced pass has the dropout that the network's next step would have.
using DropoutSeed = std::optional<uint64_t>;

inline Objective external_objective() {
  return {.loss = math::external_loss, .parameters = {0}, .metrics = {}};
}

// Keeps a network's working memory from one call to the next. `threads` is 0 for the default.
class ManualLoop {
 public:
  explicit ManualLoop(Network& network) : network_(network) {}

  // Returns the batch's loss before the update. If that is not finite, or the update would not be,
  // the weights stay as they were and the result is NaN.
  double step(const Plan& plan, const Objective& objective, const OptimizerConfig& optimizer,
              double rate_factor, uint64_t seed, const Data& data, const Matrix& output_gradient,
              int threads);
  // Writes the outputs that the next step will have. An external loss turns them into that step's
  // `output_gradient`, which is absent for any other.
  void preview(const Plan& plan, const Matrix& inputs, uint64_t seed, float* outputs, int threads);

  // Writes each layer's outputs [rows, width]; the last are in the user's units.
  void forward(const Matrix& inputs, DropoutSeed seed, std::span<float* const> outputs,
               int threads);

  // Recomputes the forward pass unless it was the latest, so that a trace need not hold on to
  // working memory. `inputs` must be where they were for `forward`. Writes the loss gradient with
  // respect to the scaled inputs and then to each layer's outputs, and the flat gradient of the
  // parameters.
  void backward(const Matrix& inputs, DropoutSeed seed, const Matrix& output_gradient,
                std::span<float* const> deltas, float* gradient, int threads);

  // From a flat gradient. Returns false, with the weights as they were, if it would diverge.
  bool update(const OptimizerConfig& optimizer, double rate_factor, const float* gradient,
              int threads);

 private:
  struct Workspace {
    std::unique_ptr<Stepper> stepper;
    const Plan* plan = nullptr;
    Index rows = 0;
    int workers = 0;
    const char* kept_inputs = nullptr;  // whose forward pass the stepper holds
  };

  const Plan& traced_plan();
  TeamSize size_workspace(Workspace& workspace, const Plan& plan, Index rows, int threads);
  void run_and_keep(Workspace& workspace, const Plan& plan, const Pass& pass, int threads);
  template <class Then>
  void run_batch(Workspace& workspace, const Plan& plan, Pass& pass, int threads, const Then& then);
  bool commit_or_restore(bool finite);

  Network& network_;
  std::optional<Plan> traced_plan_;
  Workspace fused_, traced_;
  std::optional<Updater> updater_;
  Floats gradient_;
};

}  // namespace scarecrow::cpu
