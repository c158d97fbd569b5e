// The lane types that every formula is written over: `float`, and `Lanes`, the widest vector of the
// instruction set that the including file is compiled for.
#pragma once

#include <cmath>
#include <cstdint>

// Forced inlining is also what keeps instruction sets apart: a formula leaves no symbol behind that
// the linker could hand from an AVX-512 file to a baseline one.
#if defined(__CUDACC__)
#define SCARECROW_INLINE __host__ __device__ __forceinline__
#define SCARECROW_INLINE_LAMBDA
#else
#define SCARECROW_INLINE_LAMBDA __attribute__((always_inline))
#define SCARECROW_INLINE inline __attribute__((always_inline))
#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
#endif

// Arrays stay in registers only if every loop over them disappears. Loops that are usually short
// are kept rolled, since a GPU's compiler would unroll them at a loss.
#if defined(__CUDA_ARCH__)
#define SCARECROW_UNROLL _Pragma("unroll")
#define SCARECROW_ROLLED _Pragma("unroll 1")
#elif defined(__CUDACC__)
#define SCARECROW_UNROLL
#define SCARECROW_ROLLED
#else
#define SCARECROW_UNROLL _Pragma("GCC unroll 32")
#define SCARECROW_ROLLED
#endif
#define UNROLLED_FOR(i, count) SCARECROW_UNROLL for (int i = 0; i < (count); ++i)

namespace scarecrow::math {

// `maximum` and `minimum` return their second argument when either is NaN, as x86 does.
template <class Lane>
SCARECROW_INLINE Lane maximum(Lane a, Lane b) {
  return a > b ? a : b;
}

template <class Lane>
SCARECROW_INLINE Lane minimum(Lane a, Lane b) {
  return a < b ? a : b;
}

// On a GPU, this is within 2 ulp if the divisor is under 2^126. Exact division there takes a slow
// path for a zero dividend, which is common: a dead unit's gradient is zero.
template <class Lane>
SCARECROW_INLINE Lane fast_divide(Lane dividend, Lane divisor) {
#if defined(__CUDA_ARCH__)
  return __fdividef(dividend, divisor);
#else
  return dividend / divisor;
#endif
}

SCARECROW_INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
SCARECROW_INLINE float square_root(float x) { return sqrtf(x); }
SCARECROW_INLINE uint32_t to_bits(float x) { return __builtin_bit_cast(uint32_t, x); }
SCARECROW_INLINE float from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }

#if !defined(__CUDACC__)

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX2__) && defined(__FMA__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using Lanes = float __attribute__((vector_size(4 * lanes)));
using LaneBits = uint32_t __attribute__((vector_size(4 * lanes)));

SCARECROW_INLINE LaneBits to_bits(Lanes x) { return (LaneBits)x; }
SCARECROW_INLINE Lanes from_bits(LaneBits bits) { return (Lanes)bits; }

// The build forbids the compiler to fuse on its own, so these alone decide how a sum is rounded.
#if defined(__AVX512F__)
// The unmasked intrinsics set off false "uninitialized" warnings in GCC 12.
SCARECROW_INLINE Lanes multiply_add(Lanes a, Lanes b, Lanes c) { return _mm512_fmadd_ps(a, b, c); }
SCARECROW_INLINE Lanes square_root(Lanes x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
SCARECROW_INLINE Lanes maximum(Lanes a, Lanes b) { return _mm512_maskz_max_ps(0xffff, a, b); }
SCARECROW_INLINE Lanes minimum(Lanes a, Lanes b) { return _mm512_maskz_min_ps(0xffff, a, b); }
#elif defined(__AVX2__) && defined(__FMA__)
SCARECROW_INLINE Lanes multiply_add(Lanes a, Lanes b, Lanes c) { return _mm256_fmadd_ps(a, b, c); }
SCARECROW_INLINE Lanes square_root(Lanes x) { return _mm256_sqrt_ps(x); }
SCARECROW_INLINE Lanes maximum(Lanes a, Lanes b) { return _mm256_max_ps(a, b); }
SCARECROW_INLINE Lanes minimum(Lanes a, Lanes b) { return _mm256_min_ps(a, b); }
#elif defined(__aarch64__)
SCARECROW_INLINE Lanes multiply_add(Lanes a, Lanes b, Lanes c) { return vfmaq_f32(c, a, b); }
SCARECROW_INLINE Lanes square_root(Lanes x) { return vsqrtq_f32(x); }
#else
SCARECROW_INLINE Lanes multiply_add(Lanes a, Lanes b, Lanes c) { return a * b + c; }
SCARECROW_INLINE Lanes square_root(Lanes x) {
  return Lanes{sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}
#endif

#endif  // !__CUDACC__

// Neither needs its address aligned.
template <class Lane>
SCARECROW_INLINE Lane load(const float* from) {
  typedef Lane Unaligned __attribute__((aligned(4)));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <class Lane>
SCARECROW_INLINE void store(float* to, Lane value) {
  typedef Lane Unaligned __attribute__((aligned(4)));
  *reinterpret_cast<Unaligned*>(to) = value;
}

// Subtracting zero, unlike adding it, changes no value, so the compiler leaves only the broadcast.
template <class Lane>
SCARECROW_INLINE Lane splat(float value) {
  return value - Lane{};
}

template <class Lane>
SCARECROW_INLINE Lane absolute(Lane x) {
  return from_bits(to_bits(x) & 0x7fffffffu);
}

template <class Lane>
SCARECROW_INLINE Lane clamp(Lane x, float low, float high) {
  return minimum(splat<Lane>(high), maximum(splat<Lane>(low), x));
}

template <class Lane>
SCARECROW_INLINE Lane sign(Lane x) {
  return x > 0.0f ? splat<Lane>(1) : x < 0.0f ? splat<Lane>(-1) : Lane{};
}

// A function's value at a point, and its derivative there: a dual number.
template <class Lane>
struct Dual {
  Lane value, derivative;
};

}  // namespace scarecrow::math
