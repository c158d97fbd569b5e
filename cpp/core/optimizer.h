// From an optimizer's configuration to the coefficients of one step on one tensor.
#pragma once

#include <span>

#include "core/index.h"
#include "math/optimizers.h"

namespace scarecrow {

using math::OptimizerConfig;

// The names of the planes of state that an optimizer declares.
inline std::span<const char* const> state_planes(int kind) {
  std::span<const char* const> names;
  math::Optimizers::visit(kind, [&]<class Optimizer>(Optimizer) { names = Optimizer::planes; });
  return names;
}

// What one step multiplies the settings by.
struct StepFactors {
  double rate = 1;
  double decay = 1;    // weight decay and the penalties
  double dropout = 1;  // each probability
  double loss = 1;     // the loss, and so its gradient
};

struct TensorState {
  double rate_factor = 1, decay_factor = 1;
  bool frozen = false;
  // Counted per tensor, so that a layer unfrozen late gets Adam's full bias correction.
  Index updates = 0;

  bool operator==(const TensorState&) const = default;
};

// For a tensor's next update.
SCARECROW_INLINE math::Coefficients coefficients(const OptimizerConfig& config,
                                                 const TensorState& tensor,
                                                 const StepFactors& factors,
                                                 double gradient_scale) {
  const double learning_rate = config.learning_rate * factors.rate * tensor.rate_factor;
  const double decay = factors.decay * tensor.decay_factor;
  math::Coefficients with{
      .learning_rate = static_cast<float>(learning_rate),
      .beta1 = static_cast<float>(config.beta1),
      .one_minus_beta1 = static_cast<float>(1 - config.beta1),
      .beta2 = static_cast<float>(config.beta2),
      .one_minus_beta2 = static_cast<float>(1 - config.beta2),
      .epsilon = static_cast<float>(config.epsilon),
      .root_correction = 1,
      .gradient_scale = static_cast<float>(gradient_scale),
      .l1 = static_cast<float>(config.l1 * decay),
      .l2 = static_cast<float>(config.l2 * decay),
      .shrink = static_cast<float>(1 - learning_rate * config.weight_decay * decay),
      // As in PyTorch's AveragedModel, the average starts from the first update's weights.
      .average_rate = static_cast<float>(tensor.updates > 0 ? 1 - config.ema : 1)};
  math::Optimizers::visit(config.kind, [&](auto optimizer) SCARECROW_INLINE_LAMBDA {
    optimizer.prepare(with, config, learning_rate, tensor.updates + 1);
  });
  return with;
}

// What PyTorch's clip_grad_norm_ multiplies a gradient of this norm by.
SCARECROW_INLINE double clipping_scale(const OptimizerConfig& optimizer, double norm) {
  return math::minimum(1.0, optimizer.clip_norm / (norm + 1e-6));
}

}  // namespace scarecrow
