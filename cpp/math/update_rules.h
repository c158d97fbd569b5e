// Update rules, with PyTorch's arithmetic. `moments` is how many numbers a rule keeps per weight.
#pragma once

#include "math/catalogue.h"

namespace scarecrow::math {

// What one step does to one tensor. Complements are stored because 1 - 0.999f is off by 1e-5.
struct Coefficients {
  float rate;
  float momentum, momentum_complement;  // Adam's beta 1
  float memory, memory_complement;      // Adam's beta 2, RMSprop's alpha
  float epsilon;
  float root_correction;  // Adam: undoes the second moment's bias towards zero
  float gradient_scale;   // below 1 when the gradient is clipped
  float l1, l2;
  float shrink;  // decoupled weight decay: 1 - rate * decay

  SCARECROW_INLINE bool regularises() const {
    return gradient_scale != 1 || l1 != 0 || l2 != 0 || shrink != 1;
  }
};

struct Descent {
  static constexpr const char* name = "sgd";
  static constexpr int moments = 0;
  template <class Lane>
  static SCARECROW_INLINE Lane direction(Lane gradient, Lane*, const Coefficients&) {
    return gradient;
  }
};

struct Momentum {
  static constexpr const char* name = "momentum";
  static constexpr int moments = 1;
  template <class Lane>
  static SCARECROW_INLINE Lane direction(Lane gradient, Lane* state, const Coefficients& with) {
    return state[0] = multiply_add(state[0], splat<Lane>(with.momentum), gradient);
  }
};

struct Nesterov {
  static constexpr const char* name = "nesterov";
  static constexpr int moments = 1;
  template <class Lane>
  static SCARECROW_INLINE Lane direction(Lane gradient, Lane* state, const Coefficients& with) {
    const Lane velocity = Momentum::direction(gradient, state, with);
    return multiply_add(velocity, splat<Lane>(with.momentum), gradient);
  }
};

template <class Lane>
SCARECROW_INLINE Lane mean_square(Lane previous, Lane gradient, const Coefficients& with) {
  return multiply_add(gradient * with.memory_complement, gradient, previous * with.memory);
}

// The first moment's bias correction is part of `rate`.
struct Adam {
  static constexpr const char* name = "adam";
  static constexpr int moments = 2;
  template <class Lane>
  static SCARECROW_INLINE Lane direction(Lane gradient, Lane* state, const Coefficients& with) {
    state[0] = multiply_add(gradient - state[0], splat<Lane>(with.momentum_complement), state[0]);
    state[1] = mean_square(state[1], gradient, with);
    return quick_quotient(state[0],
                          multiply_add(square_root(state[1]), splat<Lane>(with.root_correction),
                                       splat<Lane>(with.epsilon)));
  }
};

struct RMSprop {
  static constexpr const char* name = "rmsprop";
  static constexpr int moments = 2;
  template <class Lane>
  static SCARECROW_INLINE Lane direction(Lane gradient, Lane* state, const Coefficients& with) {
    state[1] = mean_square(state[1], gradient, with);
    return Momentum::direction(quick_quotient(gradient, square_root(state[1]) + with.epsilon),
                               state, with);
  }
};

struct Adagrad {
  static constexpr const char* name = "adagrad";
  static constexpr int moments = 1;
  template <class Lane>
  static SCARECROW_INLINE Lane direction(Lane gradient, Lane* state, const Coefficients& with) {
    state[0] = multiply_add(gradient, gradient, state[0]);
    return quick_quotient(gradient, square_root(state[0]) + with.epsilon);
  }
};

using UpdateRules = Catalogue<Descent, Momentum, Nesterov, Adam, RMSprop, Adagrad>;
constexpr int most_moments = 2;

// Clipping, penalties and decay, which come before any rule.
template <class Lane>
SCARECROW_INLINE void regularise(Lane& weight, Lane& gradient, const Coefficients& with) {
  gradient = gradient * with.gradient_scale + weight * with.l2 + sign(weight) * with.l1;
  weight *= with.shrink;
}

template <class Rule, class Lane>
SCARECROW_INLINE Lane updated(Lane weight, Lane gradient, Lane* state, const Coefficients& with) {
  return multiply_add(Rule::direction(gradient, state, with), splat<Lane>(-with.rate), weight);
}

}  // namespace scarecrow::math
