// Elementary functions such as exp, log and tanh: branch-free, and within a few ulp in float32.
#pragma once

#include "math/lanes.h"

namespace scarecrow::math {

// Horner's rule, highest power first.
template <class Lane, class... Floats>
SCARECROW_INLINE Lane polynomial(Lane x, float leading, Floats... rest) {
  Lane sum = splat<Lane>(leading);
  ((sum = multiply_add(sum, x, splat<Lane>(rest))), ...);
  return sum;
}

// Adding 1.5 * 2^23 rounds a float to an integer, and leaves that integer in the low bits.
constexpr float integer_shift = 12582912.0f;

// e^x = power * (1 + excess), where power is a power of two.
template <class Lane>
struct Exponent {
  Lane power, excess;

  static SCARECROW_INLINE Exponent of(Lane x) {
    // At these bounds the exponent field is that of zero and of infinity.
    x = clamp(x, -88.0f, 89.0f);
    const Lane shifted = multiply_add(x, splat<Lane>(1.44269504f), splat<Lane>(integer_shift));
    const Lane exponent = shifted - integer_shift;
    // ln 2 in two parts; the first is short enough for its product to be exact.
    Lane rest = multiply_add(exponent, splat<Lane>(-0.693359375f), x);
    rest = multiply_add(exponent, splat<Lane>(2.12194440e-4f), rest);
    // A least-squares fit of (e^r - 1 - r) / r^2 at Chebyshev points of |r| < ln 2 / 2.
    const Lane quotient =
        polynomial(rest, 0.00139336762f, 0.00836319738f, 0.0416664647f, 0.166665769f, 0.5f);
    return {from_bits((to_bits(shifted) + 127u) << 23), multiply_add(rest * rest, quotient, rest)};
  }
};

template <class Lane>
SCARECROW_INLINE Lane exp(Lane x) {
  const auto [power, excess] = Exponent<Lane>::of(x);
  return power * (1.0f + excess);
}

// Accurate near zero. For x below 88.
template <class Lane>
SCARECROW_INLINE Lane exp_minus_one(Lane x) {
  const auto [power, excess] = Exponent<Lane>::of(x);
  return multiply_add(power, excess, power - 1.0f);
}

template <class Lane>
SCARECROW_INLINE Lane tanh(Lane x) {
  const Lane excess = exp_minus_one(minimum(splat<Lane>(20), x + x));
  return excess / (excess + 2.0f);
}

// For positive, finite x.
template <class Lane>
SCARECROW_INLINE Lane log(Lane x) {
  // Split x into 2^exponent * mantissa, with the mantissa between 1/sqrt(2) and sqrt(2).
  constexpr uint32_t root_half = 0x3f3504f3u, one = 0x3f800000u;
  const auto offset_bits = to_bits(x) + (one - root_half);
  const Lane mantissa = from_bits((offset_bits & 0x007fffffu) + root_half);
  const Lane exponent =
      from_bits((offset_bits >> 23) + to_bits(integer_shift)) - (integer_shift + 127);
  // ln m = 2 artanh((m - 1) / (m + 1)); five terms of the series leave an error of 2e-9.
  const Lane ratio = (mantissa - 1.0f) / (mantissa + 1.0f);
  const Lane series = polynomial(ratio * ratio, 2 / 9.0f, 2 / 7.0f, 2 / 5.0f, 2 / 3.0f, 2.0f);
  return multiply_add(exponent, splat<Lane>(0.693147181f), ratio * series);
}

// For x from 0 to 1. The second term puts back what rounding 1 + x lost.
template <class Lane>
SCARECROW_INLINE Lane log_one_plus(Lane x) {
  const Lane sum = 1.0f + x;
  return log(sum) + (x - (sum - 1.0f)) * (1.0f - 0.5f * x);
}

// cos(2 pi x), to within 1e-6.
template <class Lane>
SCARECROW_INLINE Dual<Lane> cosine_of_turns(Lane x) {
  // The clamp is for numbers too large to have a fraction.
  const Lane rest = clamp(x - ((x + integer_shift) - integer_shift), -0.5f, 0.5f);
  // Least-squares fits at Chebyshev points.
  const Lane square = rest * rest;
  const Lane sine = rest * polynomial(square, -12.2688599f, 41.2037436f, -76.5796879f, 81.5961388f,
                                      -41.3414194f, 6.28318279f);
  return {polynomial(square, 6.5427781f, -25.9790717f, 60.1712161f, -85.4506773f, 64.9391567f,
                     -19.7392057f, 1.0f),
          sine * -6.28318531f};
}

// The standard normal distribution function, whose derivative is the density.
template <class Lane>
SCARECROW_INLINE Dual<Lane> normal_distribution(Lane x) {
  const Lane gaussian = exp(-0.5f * x * x);
  const Lane t = 1.0f / multiply_add(absolute(x), splat<Lane>(0.25f), splat<Lane>(1));
  // A least-squares fit of tail / gaussian for |x| up to 10. Far out, its relative error is under
  // 1e-5.
  const Lane tail = gaussian * t *
                    polynomial(t, -0.0933260408f, 0.349378272f, -0.281326467f, 0.294997266f,
                               0.017460051f, 0.114225822f, 0.0985910825f);
  return {x > 0.0f ? 1.0f - tail : tail, gaussian * 0.398942280f};
}

}  // namespace scarecrow::math
