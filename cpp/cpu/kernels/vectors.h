// Moving vectors to and from memory, and data across their lanes.
#pragma once

#include <cstring>
#include <utility>

#include "cpu/kernels.h"

namespace scarecrow::cpu {
namespace {

using math::LaneBits;
using math::Lanes;
using math::lanes;
using math::multiply_add;

constexpr Index line_floats = 16;

SCARECROW_INLINE Lanes splat(float value) { return math::splat<Lanes>(value); }

// For a word that may not be a number, and so must not pass through arithmetic.
SCARECROW_INLINE Lanes splat_bits(const float* word) {
  return math::from_bits(LaneBits{} + math::to_bits(*word));
}

SCARECROW_INLINE Lanes load(const float* from) { return math::load<Lanes>(from); }
SCARECROW_INLINE void store(float* to, Lanes value) { math::store(to, value); }

// 0, 1, 2 and so on.
SCARECROW_INLINE LaneBits lane_numbers() {
  LaneBits numbers{};
  UNROLLED_FOR (lane, lanes) numbers[lane] = lane;
  return numbers;
}

// Zero in the lanes from `count` on.
SCARECROW_INLINE Lanes keep_first(Lanes value, Index count) {
  return lane_numbers() < static_cast<uint32_t>(count) ? value : Lanes{};
}

// These two touch only `count` floats, from 1 to `lanes`.
SCARECROW_INLINE Lanes load_first(const float* from, Index count) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif defined(__AVX2__) && defined(__FMA__)
  return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < static_cast<uint32_t>(count)));
#else
  if (count == lanes) return load(from);
  return Lanes{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

SCARECROW_INLINE void store_first(float* to, Lanes value, Index count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
#else
  if (count == lanes) return store(to, value);
  UNROLLED_FOR (lane, lanes)
    if (lane < count) to[lane] = value[lane];
#endif
}

// Which lane of two joined vectors goes to `lane` of one result of a transposition's stage. The
// stages within groups of four interleave, which is one instruction everywhere; the others swap
// whole groups.
constexpr int exchanged_lane(int distance, bool upper, int lane) {
  if (distance < 4) return (lane & ~3) + (lane & 3) / 2 + (upper ? 2 : 0) + (lane & 1) * lanes;
  return (lane & ~distance) + (upper ? distance : 0) + (lane & distance ? lanes : 0);
}

template <int Distance, bool Upper, int... Lane>
SCARECROW_INLINE Lanes exchange(Lanes a, Lanes b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, exchanged_lane(Distance, Upper, Lane)...);
#else
  return __builtin_shuffle(a, b, LaneBits{exchanged_lane(Distance, Upper, Lane)...});
#endif
}

template <int Distance>
SCARECROW_INLINE void exchange(Lanes& a, Lanes& b) {
  constexpr auto each_lane = std::make_integer_sequence<int, lanes>{};
  const Lanes lower = exchange<Distance, false>(a, b, each_lane);
  b = exchange<Distance, true>(a, b, each_lane);
  a = lower;
}

using LaneMatrix = Lanes[lanes];

template <int Distance = lanes / 2>
SCARECROW_INLINE void transpose(LaneMatrix& square) {
  UNROLLED_FOR (row, lanes) {
    if (!(row & Distance)) exchange<Distance>(square[row], square[row | Distance]);
  }
  if constexpr (Distance > 1) transpose<Distance / 2>(square);
}

// Lane i of the result is the sum of vector i: a transposition that adds as it goes.
template <int Distance = lanes / 2>
SCARECROW_INLINE Lanes sum_each(LaneMatrix& square) {
  UNROLLED_FOR (row, Distance) {
    exchange<Distance>(square[row], square[row + Distance]);
    square[row] += square[row + Distance];
  }
  if constexpr (Distance > 1) return sum_each<Distance / 2>(square);
  return square[0];
}

template <int Distance = lanes / 2>
SCARECROW_INLINE float sum_lanes(Lanes value) {
  Lanes other = value;
  exchange<Distance>(value, other);
  if constexpr (Distance > 1) return sum_lanes<Distance / 2>(value + other);
  return (value + other)[0];
}

// Transposes a square in memory.
inline void transpose(const float* from, Index from_stride, float* to, Index to_stride) {
  LaneMatrix square;
  UNROLLED_FOR (row, lanes) square[row] = load(from + row * from_stride);
  transpose(square);
  UNROLLED_FOR (row, lanes) store(to + row * to_stride, square[row]);
}

// Calls `body.operator()<N>()` with N equal to `count`, from 1 to Max.
template <int Max, class Body>
SCARECROW_INLINE void with_constant(Index count, Body&& body) {
  if constexpr (Max > 1) {
    if (count < Max) return with_constant<Max - 1>(count, body);
  }
  body.template operator()<Max>();
}

}  // namespace
}  // namespace scarecrow::cpu
