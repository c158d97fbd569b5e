// Activations. Each gives its value and derivative together; where the derivative is not wanted,
// the compiler drops its arithmetic. To add one, write its struct and list it in `Activations`.
#pragma once

#include "math/functions.h"
#include "math/registry.h"

namespace scarecrow::math {

struct Identity {
  static constexpr const char* name = "identity";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    return {x, splat<Lane>(1)};
  }
};

struct Relu {
  static constexpr const char* name = "relu";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    return {maximum(Lane{}, x), backward(x, splat<Lane>(1))};
  }
  // The derivative can be read off the value, so kernels need not keep it.
  template <class Lane>
  static SCARECROW_INLINE Lane backward(Lane value, Lane gradient) {
    return value > 0.0f ? gradient : Lane{};
  }
};

struct Tanh {
  static constexpr const char* name = "tanh";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    const Lane value = tanh(x);
    return {value, multiply_add(-value, value, splat<Lane>(1))};
  }
};

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    const Lane value = 1.0f / (1.0f + exp(-x));
    return {value, value * (1.0f - value)};
  }
};

struct LeakyRelu {
  static constexpr const char* name = "leaky_relu";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float leak) {
    const Lane derivative = x > 0.0f ? splat<Lane>(1) : splat<Lane>(leak);
    return {x * derivative, derivative};
  }
};

struct Elu {
  static constexpr const char* name = "elu";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float alpha) {
    const Lane below = exp_minus_one(x) * alpha;
    return {x > 0.0f ? x : below, x > 0.0f ? splat<Lane>(1) : below + alpha};
  }
};

struct Selu {
  static constexpr const char* name = "selu";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    // The two constants that make mean 0 and variance 1 a fixed point of a layer.
    constexpr float alpha = 1.67326324f, scale = 1.05070099f;
    const Dual<Lane> elu = Elu::at(x, alpha);
    return {elu.value * scale, elu.derivative * scale};
  }
};

// x * gate(x), by the product rule.
template <class Lane>
SCARECROW_INLINE Dual<Lane> gated(Lane x, Dual<Lane> gate) {
  return {x * gate.value, multiply_add(x, gate.derivative, gate.value)};
}

struct Gelu {
  static constexpr const char* name = "gelu";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    return gated(x, normal_distribution(x));
  }
};

struct Silu {
  static constexpr const char* name = "silu";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    return gated(x, Sigmoid::at(x));
  }
};

struct Mish {
  static constexpr const char* name = "mish";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    // tanh(softplus(x)) = n / (n + 2) with n = e^x (e^x + 2). Past 20 it is 1 in float32.
    const Lane power = exp(minimum(splat<Lane>(20), x));
    const Lane n = power * (power + 2.0f), inverse = 1.0f / (n + 2.0f);
    const Lane derivative = 4.0f * power * (power + 1.0f) * inverse * inverse;
    return gated<Lane>(x, {n * inverse, x < 20.0f ? derivative : Lane{}});
  }
};

struct Softplus {
  static constexpr const char* name = "softplus";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    const Lane small = exp(-absolute(x));
    return {maximum(Lane{}, x) + log_one_plus(small),
            (x > 0.0f ? splat<Lane>(1) : small) / (1.0f + small)};
  }
};

struct Exponential {
  static constexpr const char* name = "exponential";
  template <class Lane>
  static SCARECROW_INLINE Dual<Lane> at(Lane x, float = 0) {
    const Lane value = exp(x);
    return {value, value};
  }
};

using Activations = Registry<Identity, Relu, Tanh, Sigmoid, LeakyRelu, Elu, Selu, Gelu, Silu, Mish,
                             Softplus, Exponential>;
constexpr int identity = Activations::find(Identity::name);
constexpr int relu = Activations::find(Relu::name);

}  // namespace scarecrow::math
