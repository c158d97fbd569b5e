// A trainer's update rule with its settings, and the coefficients that they give a step.
#pragma once

#include "core/index.h"
#include "math/update_rules.h"

namespace scarecrow {

struct Rule {
  int formula = 0;  // in math::UpdateRules
  double rate = 0, momentum = 0, memory = 0, epsilon = 0;
  double l1 = 0, l2 = 0, weight_decay = 0;
  double clip_norm = 0;  // 0 for no clipping
  // These two are for scikit-learn's arithmetic.
  bool early_epsilon = false;   // Adam adds epsilon before its bias correction
  double reported_penalty = 0;  // a row's loss has this many times the penalised weights' squares

  SCARECROW_INLINE int moments() const {
    int count = 0;
    math::UpdateRules::visit(formula, [&]<class Formula>(Formula) { count = Formula::moments; });
    return count;
  }
};

// What one step multiplies the settings by.
struct StepFactors {
  double rate = 1;
  double decay = 1;    // and the penalties
  double dropout = 1;  // each probability
  double loss = 1;     // and so its gradient
};

struct TensorState {
  double rate_factor = 1, decay_factor = 1;
  bool frozen = false;
  // Counted per tensor, so that a layer thawed late gets Adam's full bias correction.
  Index updates = 0;

  bool operator==(const TensorState&) const = default;
};

// 1 - base^exponent, by squaring: unlike pow(), it gives the same bits with every C library and on
// a GPU.
SCARECROW_INLINE double one_less_power(double base, Index exponent) {
  // The power is under e^-40, and 1 less it rounds to 1.
  if ((1 - base) * static_cast<double>(exponent) > 40) return 1;
  double power = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    // One term is 0. A branch on these bits could not be predicted.
    const auto bit = static_cast<double>(static_cast<int>(exponent & 1));
    power *= bit * base + (1 - bit);
  }
  return 1 - power;
}

// For a tensor's next update.
SCARECROW_INLINE math::Coefficients coefficients(const Rule& rule, const TensorState& tensor,
                                                 const StepFactors& factors,
                                                 double gradient_scale) {
  constexpr int adam = math::UpdateRules::find(math::Adam::name);
  const double rate = rule.rate * factors.rate * tensor.rate_factor;
  const double decay = factors.decay * tensor.decay_factor;
  double first_correction = 1, second_correction = 1;
  if (rule.formula == adam) {
    first_correction = 1 / one_less_power(rule.momentum, tensor.updates + 1);
    second_correction = 1 / sqrt(one_less_power(rule.memory, tensor.updates + 1));
  }
  return {
      .rate = static_cast<float>(rate * first_correction),
      .momentum = static_cast<float>(rule.momentum),
      .momentum_complement = static_cast<float>(1 - rule.momentum),
      .memory = static_cast<float>(rule.memory),
      .memory_complement = static_cast<float>(1 - rule.memory),
      .epsilon = static_cast<float>(rule.epsilon * (rule.early_epsilon ? second_correction : 1)),
      .root_correction = static_cast<float>(second_correction),
      .gradient_scale = static_cast<float>(gradient_scale),
      .l1 = static_cast<float>(rule.l1 * decay),
      .l2 = static_cast<float>(rule.l2 * decay),
      .shrink = static_cast<float>(1 - rate * rule.weight_decay * decay)};
}

// What PyTorch's clip_grad_norm_ multiplies a gradient of this norm by.
SCARECROW_INLINE double clipping_scale(const Rule& rule, double norm) {
  return math::smaller(1.0, rule.clip_norm / (norm + 1e-6));
}

}  // namespace scarecrow
