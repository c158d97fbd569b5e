// Losses, with PyTorch's arithmetic. `at` gives one output's loss and its derivative.
#pragma once

#include "math/activations.h"

namespace scarecrow::math {

struct LossDefaults {
  using Link = Identity;  // turns what the loss reads into a prediction
  static constexpr bool averages_outputs = true;
  static constexpr bool averages_rows = true;
};

struct MeanSquared : LossDefaults {
  static constexpr const char* name = "mse";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane output, Lane target, float) {
    const Lane error = output - target;
    return {error * error, error + error};
  }
};

struct SumSquared : MeanSquared {
  static constexpr const char* name = "sum_squared";
  static constexpr bool averages_outputs = false;
  static constexpr bool averages_rows = false;
};

struct MeanAbsolute : LossDefaults {
  static constexpr const char* name = "mae";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane output, Lane target, float) {
    return {absolute(output - target), sign(output - target)};
  }
};

struct Huber : LossDefaults {
  static constexpr const char* name = "huber";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane output, Lane target, float delta) {
    const Lane error = output - target, derivative = clamp(error, -delta, delta);
    return {derivative * (error - 0.5f * derivative), derivative};
  }
};

struct Quantile : LossDefaults {
  static constexpr const char* name = "quantile";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane output, Lane target, float quantile) {
    const Lane error = output - target, derivative = 0.5f * sign(error) + (0.5f - quantile);
    return {derivative * error, derivative};
  }
};

struct Poisson : LossDefaults {
  static constexpr const char* name = "poisson";
  using Link = Exponential;
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane log_rate, Lane target, float) {
    const Lane rate = exp(log_rate);
    return {rate - target * log_rate, rate - target};
  }
};

// For networks whose output is the rate itself.
struct PoissonOfRate : LossDefaults {
  static constexpr const char* name = "poisson_of_rate";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane rate, Lane target, float) {
    const Lane positive = rate + 1e-8f;
    return {rate - target * log(positive), 1.0f - target / positive};
  }
};

// The negative log-likelihood of a Tweedie distribution, less what depends on the target alone. A
// power of 1 gives Poisson's, and 2 the gamma distribution's.
struct Tweedie : LossDefaults {
  static constexpr const char* name = "tweedie";
  using Link = Exponential;
  // (mean^exponent - 1) / exponent, which tends to the logarithm.
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> box_cox(Lane log_mean, float exponent) {
    if (exponent == 0) return {log_mean, splat<Lane>(1)};
    return {exp_minus_one(log_mean * exponent) / exponent, exp(log_mean * exponent)};
  }
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane log_mean, Lane target, float power) {
    const Dual<Lane> mean_term = box_cox(log_mean, 2 - power),
                     target_term = box_cox(log_mean, 1 - power);
    return {mean_term.value - target * target_term.value,
            mean_term.derivative - target * target_term.derivative};
  }
};

template <class Lane>
SCARECROW_INLINE Lane smoothed(Lane target, float smoothing, float classes) {
  return multiply_add(target, splat<Lane>(1 - smoothing), splat<Lane>(smoothing / classes));
}

struct BinaryCrossEntropy : LossDefaults {
  static constexpr const char* name = "binary_cross_entropy";
  using Link = Sigmoid;
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane logit, Lane target, float smoothing) {
    target = smoothed(target, smoothing, 2);
    // softplus(x) - t x, arranged so that a confident right answer cancels exactly.
    const Dual<Lane> tail = Softplus::at(-absolute(logit));
    return {maximum(Lane{}, logit) - target * logit + tail.value,
            logit > 0.0f ? (1.0f - target) - tail.derivative : tail.derivative - target};
  }
};

// The focal loss (Lin and others, 2017), -(1 - p)^gamma log p, with its derivative in log p.
template <class Lane>
SCARECROW_INLINE Dual<Lane> focal(Lane log_probability, float gamma) {
  const Lane complement = maximum(-exp_minus_one(log_probability), splat<Lane>(1e-30f));  // 1 - p
  const Lane factor = exp(log(complement) * gamma);
  const Lane odds_term = exp(log_probability) * (log_probability / complement);
  return {-factor * log_probability, factor * (odds_term * gamma - 1.0f)};
}

struct BinaryFocal : LossDefaults {
  static constexpr const char* name = "binary_focal";
  using Link = Sigmoid;
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane logit, Lane target, float gamma) {
    // log p is -softplus(-x), and log(1 - p) is -softplus(x).
    const Dual<Lane> positive_nll = Softplus::at(-logit), negative_nll = Softplus::at(logit);
    const Dual<Lane> of_positive = focal(-positive_nll.value, gamma),
                     of_negative = focal(-negative_nll.value, gamma);
    return {target * of_positive.value + (1.0f - target) * of_negative.value,
            target * of_positive.derivative * positive_nll.derivative -
                (1.0f - target) * of_negative.derivative * negative_nll.derivative};
  }
};

// These two couple a row's outputs, and are applied in core/loss.h.
struct Focal : LossDefaults {
  static constexpr const char* name = "focal";
  static constexpr bool averages_outputs = false;
};
struct Gaussian : LossDefaults {
  static constexpr const char* name = "gaussian";
};

// Losses on consecutive ranges of the outputs. Its parameters are their count; for each head its
// loss, first output, width and factor; and then a parameter for each output.
struct Combined : LossDefaults {
  static constexpr const char* name = "combined";
  static constexpr bool averages_outputs = false;
  static constexpr int head_size = 4;
};

// Couples a row's outputs: `add` each of them to a Row, then read its value and derivatives.
struct CrossEntropy : LossDefaults {
  static constexpr const char* name = "cross_entropy";
  static constexpr bool averages_outputs = false;

  template <class Lane>
  struct Row {
    Lane target_sum{}, logit_sum{};  // the second is weighted by the targets

    // `shifted` is the logit less the row's largest; `target` includes its weight.
    SCARECROW_INLINE void add(Lane shifted, Lane target) {
      target_sum += target;
      logit_sum = multiply_add(target, shifted, logit_sum);
    }
    // `total` is the sum of e^shifted.
    SCARECROW_INLINE Lane value(Lane total) const { return target_sum * log(total) - logit_sum; }
    SCARECROW_INLINE Lane derivative(Lane probability, Lane target) const {
      return multiply_add(probability, target_sum, -target);
    }
  };
};

// A loss that the caller computes. The engine is given its gradient.
struct ExternalLoss : LossDefaults {
  static constexpr const char* name = "external";
  static constexpr bool averages_outputs = false;
};

using Losses = Registry<MeanSquared, SumSquared, MeanAbsolute, Huber, Quantile, Poisson,
                        PoissonOfRate, Tweedie, BinaryCrossEntropy, CrossEntropy, BinaryFocal,
                        Focal, Gaussian, ExternalLoss, Combined>;
constexpr int combined_loss = Losses::find(Combined::name);
constexpr int external_loss = Losses::find(ExternalLoss::name);

}  // namespace scarecrow::math
