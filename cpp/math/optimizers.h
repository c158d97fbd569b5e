// Optimizers, with PyTorch's arithmetic. To add one, write its struct and list it in `Optimizers`.
//
// `planes` names the state that an optimizer keeps for each weight; the names are keys of saved
// files. `step` gets that state in the same order, updates it, and returns the new weight.
#pragma once

#include <algorithm>
#include <array>

#include "math/registry.h"

namespace scarecrow::math {

struct OptimizerConfig {
  int kind = 0;  // in Optimizers
  double learning_rate = 0;
  double beta1 = 0;  // also SGD's and RMSprop's momentum
  double beta2 = 0;  // also RMSprop's alpha
  double epsilon = 0, l1 = 0, l2 = 0, weight_decay = 0;
  double clip_norm = 0;  // 0 for no clipping
  double ema = 0;        // the decay of an average of the weights; 0 for none
  double frequency = 0;  // SOAP: the steps between refreshes of its eigenvectors
  // These two reproduce scikit-learn's arithmetic.
  double early_epsilon = 0;     // if not 0, Adam adds epsilon before its bias correction
  double reported_penalty = 0;  // each row's loss includes this times the weights' squared norm
};

// The keywords by which Python sets them.
constexpr std::pair<std::string_view, double OptimizerConfig::*> hyperparameters[] = {
    {"learning_rate", &OptimizerConfig::learning_rate},
    {"beta1", &OptimizerConfig::beta1},
    {"beta2", &OptimizerConfig::beta2},
    {"epsilon", &OptimizerConfig::epsilon},
    {"l1", &OptimizerConfig::l1},
    {"l2", &OptimizerConfig::l2},
    {"weight_decay", &OptimizerConfig::weight_decay},
    {"clip_norm", &OptimizerConfig::clip_norm},
    {"ema", &OptimizerConfig::ema},
    {"frequency", &OptimizerConfig::frequency},
    {"early_epsilon", &OptimizerConfig::early_epsilon},
    {"reported_penalty", &OptimizerConfig::reported_penalty}};

// The hyperparameters of one step on one tensor, in float32. 1 - beta is rounded from float64,
// because 1 - 0.999f has a relative error of 1e-5.
struct Coefficients {
  float learning_rate;
  float beta1, one_minus_beta1, beta2, one_minus_beta2;
  float epsilon;
  float root_correction;  // Adam: 1 / sqrt(1 - beta2^t)
  float gradient_scale;   // below 1 when the gradient is clipped
  float l1, l2;
  float shrink;  // decoupled weight decay (Loshchilov and Hutter, 2019): 1 - learning rate * decay
  float average_rate;  // how far the average moves towards the new weight

  SCARECROW_INLINE bool regularises() const {
    return gradient_scale != 1 || l1 != 0 || l2 != 0 || shrink != 1;
  }
};

// Clipping, penalties and decay, which come before any optimizer's step.
template <class Lane>
SCARECROW_INLINE void regularise(Lane& weight, Lane& gradient, const Coefficients& with) {
  gradient = gradient * with.gradient_scale + weight * with.l2 + sign(weight) * with.l1;
  weight *= with.shrink;
}

// An exponential moving average of the weights, which goes with any optimizer.
template <class Lane>
SCARECROW_INLINE Lane moved_average(Lane average, Lane weight, const Coefficients& with) {
  return multiply_add(weight - average, splat<Lane>(with.average_rate), average);
}

struct Sgd {
  static constexpr const char* name = "sgd";
  static constexpr std::array<const char*, 0> planes{};
  // Adjusts the coefficients for a tensor's update number `t`, which counts from 1.
  static SCARECROW_INLINE void prepare(Coefficients&, const OptimizerConfig&,
                                       double /* learning_rate */, int64_t /* t */) {}
  template <class Lane>
  static SCARECROW_INLINE Lane step(Lane weight, Lane gradient, Lane*, const Coefficients& with) {
    return multiply_add(gradient, splat<Lane>(-with.learning_rate), weight);
  }
};

struct Momentum : Sgd {
  static constexpr const char* name = "momentum";
  static constexpr std::array planes{"first_moment"};
  template <class Lane>
  static SCARECROW_INLINE Lane step(Lane weight, Lane g, Lane* state, const Coefficients& with) {
    state[0] = multiply_add(state[0], splat<Lane>(with.beta1), g);
    return Sgd::step(weight, state[0], state, with);
  }
};

struct Nesterov : Momentum {
  static constexpr const char* name = "nesterov";
  template <class Lane>
  static SCARECROW_INLINE Lane step(Lane weight, Lane g, Lane* state, const Coefficients& with) {
    state[0] = multiply_add(state[0], splat<Lane>(with.beta1), g);
    return Sgd::step(weight, multiply_add(state[0], splat<Lane>(with.beta1), g), state, with);
  }
};

// 1 - base^exponent, by repeated squaring: pow() would differ between C libraries and on a GPU.
SCARECROW_INLINE double one_minus_power(double base, int64_t exponent) {
  // The power is under e^-40, so the result rounds to 1.
  if ((1 - base) * static_cast<double>(exponent) > 40) return 1;
  double power = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    // Multiplies by `base` or by 1 without a branch, which these bits would mispredict.
    const auto bit = static_cast<double>(static_cast<int>(exponent & 1));
    power *= bit * base + (1 - bit);
  }
  return 1 - power;
}

// Kingma and Ba, 2015.
struct Adam {
  static constexpr const char* name = "adam";
  static constexpr std::array planes{"first_moment", "second_moment"};
  // The bias corrections. The first moment's is folded into the learning rate.
  static SCARECROW_INLINE void prepare(Coefficients& with, const OptimizerConfig& config,
                                       double learning_rate, int64_t t) {
    const double correction1 = 1 / one_minus_power(config.beta1, t);
    const double correction2 = 1 / sqrt(one_minus_power(config.beta2, t));
    with.learning_rate = static_cast<float>(learning_rate * correction1);
    with.root_correction = static_cast<float>(correction2);
    if (config.early_epsilon != 0) with.epsilon = static_cast<float>(config.epsilon * correction2);
  }
  template <class Lane>
  static SCARECROW_INLINE Lane step(Lane weight, Lane g, Lane* state, const Coefficients& with) {
    Lane &m = state[0], &v = state[1];
    m = multiply_add(g - m, splat<Lane>(with.one_minus_beta1), m);
    v = multiply_add(g * with.one_minus_beta2, g, v * with.beta2);
    const Lane denominator =
        multiply_add(square_root(v), splat<Lane>(with.root_correction), splat<Lane>(with.epsilon));
    return Sgd::step(weight, fast_divide(m, denominator), state, with);
  }
};

// Adam for the tensors that cpu/soap.h does not precondition.
struct Soap : Adam {
  static constexpr const char* name = "soap";
};

// Tieleman and Hinton, 2012.
struct RMSprop : Sgd {
  static constexpr const char* name = "rmsprop";
  static constexpr std::array planes{"first_moment", "second_moment"};
  template <class Lane>
  static SCARECROW_INLINE Lane step(Lane weight, Lane g, Lane* state, const Coefficients& with) {
    const Lane v = state[1] = multiply_add(g * with.one_minus_beta2, g, state[1] * with.beta2);
    return Momentum::step(weight, fast_divide(g, square_root(v) + with.epsilon), state, with);
  }
};

// Duchi, Hazan and Singer, 2011. Saved files call its sum of squares `first_moment`.
struct Adagrad : Sgd {
  static constexpr const char* name = "adagrad";
  static constexpr std::array planes{"first_moment"};
  template <class Lane>
  static SCARECROW_INLINE Lane step(Lane weight, Lane g, Lane* state, const Coefficients& with) {
    state[0] = multiply_add(g, g, state[0]);
    return Sgd::step(weight, fast_divide(g, square_root(state[0]) + with.epsilon), state, with);
  }
};

using Optimizers = Registry<Sgd, Momentum, Nesterov, Adam, RMSprop, Adagrad, Soap>;
constexpr int sgd = Optimizers::find(Sgd::name), soap = Optimizers::find(Soap::name);

template <class Optimizer>
constexpr int plane_count = static_cast<int>(Optimizer::planes.size());
constexpr int max_state_planes = []<class... Each>(Registry<Each...>) {
  return std::max({plane_count<Each>...});
}(Optimizers{});

}  // namespace scarecrow::math
