// What the micro-kernel multiplies. A product type says how many operands share a 32-bit lane, and
// adds a lane's products to that lane's sum. Every vector is held as `Lanes`, whatever its bits
// mean.
//
// Arm's BFDOT and SDOT fit this contract as it is. BFMMLA and AMX multiply whole tiles, but read
// the same packed operands, so they would specialise `MicroKernel::accumulate` and nothing else.
//
// The AVX-512 instructions are in assembly, so that the compiler uses their extensions nowhere
// else. Every other instruction set has portable code, which lets any machine test these kernels.
#pragma once

#include "cpu/kernels/vectors.h"
#include "math/functions.h"

namespace scarecrow::cpu {
namespace {

using math::from_bits;
using math::to_bits;
using LaneInts = int32_t __attribute__((vector_size(4 * lanes)));

struct Float32 {
  static constexpr int depth = 1;
  static SCARECROW_INLINE Lanes add(Lanes weights, Lanes values, Lanes sum) {
    return multiply_add(weights, values, sum);
  }
};

struct Bfloat16 {
  static constexpr int depth = 2;
  using Halves = uint16_t __attribute__((vector_size(4 * lanes)));

#if defined(__AVX512F__)
  static SCARECROW_INLINE Lanes add(Lanes weights, Lanes values, Lanes sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(weights), "v"(values));
    return sum;
  }
  // Both round to nearest even. `in_order` gives all of `first` and then all of `second`.
  static SCARECROW_INLINE Lanes in_order(Lanes first, Lanes second) {
    Lanes packed;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(packed) : "v"(first), "v"(second));
    return packed;
  }
  static SCARECROW_INLINE Lanes interleaved(Lanes first, Lanes second) {
    const LaneBits halves = lane_numbers() * 0x10001u + (lanes << 16);
    Lanes packed;
    asm("vpermw %2, %1, %0" : "=v"(packed) : "v"(halves), "v"(in_order(first, second)));
    return packed;
  }
#else
  static SCARECROW_INLINE Lanes add(Lanes weights, Lanes values, Lanes sum) {
    const LaneBits a = to_bits(weights), b = to_bits(values);
    sum = multiply_add(from_bits(a & 0xffff0000u), from_bits(b & 0xffff0000u), sum);
    return multiply_add(from_bits(a << 16), from_bits(b << 16), sum);
  }
  static SCARECROW_INLINE LaneBits rounded(Lanes x) {
    const LaneBits bits = to_bits(x);
    return x == x ? (bits + 0x7fffu + ((bits >> 16) & 1)) >> 16 : LaneBits{} + 0x7fc0u;
  }
  static SCARECROW_INLINE Lanes interleaved(Lanes first, Lanes second) {
    return from_bits(rounded(first) | rounded(second) << 16);
  }
  static SCARECROW_INLINE Lanes in_order(Lanes first, Lanes second) {
    const LaneBits both[] = {rounded(first), rounded(second)};
    Halves packed{};
    UNROLLED_FOR (at, 2 * lanes) packed[at] = static_cast<uint16_t>(both[at / lanes][at % lanes]);
    return (Lanes)packed;
  }
#endif
};

// Signed weights, and values from 0 to 127. The sums are integers.
struct Int8 {
  static constexpr int depth = 4;

  static SCARECROW_INLINE Lanes add(Lanes weights, Lanes values, Lanes sum) {
#if defined(__AVX512F__)
    asm("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(weights), "v"(values));
    return sum;
#elif defined(__AVX2__) && defined(__FMA__)
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)values, (__m256i)weights);
    LaneInts total = (LaneInts)sum + (LaneInts)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    asm("" : "+x"(total));  // or the compiler reorders the additions, and runs out of registers
    return (Lanes)total;
#else
    using Shorts = int16_t __attribute__((vector_size(4 * lanes)));
    using UnsignedShorts = uint16_t __attribute__((vector_size(4 * lanes)));
    const Shorts a = (Shorts)weights, b = (Shorts)values;
    const Shorts pairs = ((Shorts)((UnsignedShorts)a << 8) >> 8) * (b & 0xff) + (a >> 8) * (b >> 8);
#if defined(__SSE2__)
    return (Lanes)((LaneInts)sum + (LaneInts)_mm_madd_epi16((__m128i)pairs, _mm_set1_epi16(1)));
#else
    return (Lanes)((LaneInts)sum + ((LaneInts)((LaneBits)pairs << 16) >> 16) +
                   ((LaneInts)pairs >> 16));
#endif
#endif
  }

  // Packs four features, each of which `shifted(i)` gives with `integer_shift` added to it.
  template <class Shifted>
  static SCARECROW_INLINE Lanes packed(const Shifted& shifted) {
    constexpr float low = math::integer_shift, high = low + QuantizedWeights::max_input;
    LaneBits word = LaneBits{} - to_bits(low) * 0x01010101u;
    UNROLLED_FOR (i, depth) word += to_bits(math::clamp(shifted(i), low, high)) << 8 * i;
    return from_bits(word);
  }
};

// For a micro-kernel whose scalars are the values, and whose vectors are the weights.
template <class Product>
struct Swapped {
  static SCARECROW_INLINE Lanes add(Lanes values, Lanes weights, Lanes sum) {
    return Product::add(weights, values, sum);
  }
};

}  // namespace
}  // namespace scarecrow::cpu
