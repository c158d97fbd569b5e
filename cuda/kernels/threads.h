// The threads that share a stage of the work: a grid's, a block's, or some of a warp's.
#pragma once

#include "core/index.h"
#include "kernels/instructions.h"

namespace scarecrow::cuda {

constexpr int warp_size = 32;

// Kernels count in 32 bits, which the limits on parameters and on a tile's size allow.
SCARECROW_INLINE constexpr int parts_of(int count, int size) {
  return static_cast<int>(static_cast<unsigned>(count + size - 1) / static_cast<unsigned>(size));
}

struct Threads {
  int index, count;

  static __device__ Threads of_block() {
    return {static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)};
  }
  static __device__ Threads of_grid() {
    return {static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x),
            static_cast<int>(gridDim.x * blockDim.x)};
  }

  // For a second short loop within a stage, so that it does not fall to the same warp as the first.
  __device__ Threads reversed() const { return {count - 1 - index, count}; }

  template <class Body>
  __device__ void for_each(int items, const Body& body) const {
    SCARECROW_ROLLED for (int item = index; item < items; item += count) body(item);
  }

  // Neighbouring threads take neighbouring `minor` values.
  template <class Body>
  __device__ void for_each(int majors, int minors, const Body& body) const {
    for_each(majors * minors, [&](int item) {
      const auto major = static_cast<int>(static_cast<unsigned>(item) / minors);
      body(major, item - major * minors);
    });
  }

  // A sum in two stages, with a barrier between. Its order depends on the sizes alone.
  template <class Value>
  __device__ void fold(Value* values, int size) const {
    const int groups = fold_groups(size);
    for_each(groups, [&](int group) {
      Value sum = values[group];
      for (int at = group + groups; at < size; at += groups) sum += values[at];
      values[group] = sum;
    });
  }

  template <class Value>
  static __device__ Value folded_total(const Value* values, int size) {
    Value sum{};
    for (int group = 0; group < fold_groups(size); ++group) sum += values[group];
    return sum;
  }

 private:
  static __device__ int fold_groups(int size) { return size > 128 ? 32 : math::minimum(size, 8); }
};

// `step` threads of a warp, evenly spaced, that share one row's units; see ops::AllUnits. All of a
// warp's subwarps must reduce at the same time.
struct Subwarp {
  int first, step;

  // Gives each subwarp of these threads some items. It may be given up to 3 past the last.
  template <class Body>
  static __device__ void for_each(Threads threads, int size, int items, const Body& body) {
    const int subwarps = warp_size / size, lane = threads.index % warp_size;
    const Threads warps{threads.index / warp_size, threads.count / warp_size};
    warps.for_each(parts_of(items, subwarps), [&](int warp) {
      body(warp * subwarps + lane % subwarps, Subwarp{lane / subwarps, size});
    });
  }

  __device__ void sync() const { __syncwarp(); }

  template <class Value>
  __device__ Value sum(Value value) const {
    return combine(value, [](Value a, Value b) { return a + b; });
  }
  __device__ float largest(float value) const {
    return combine(value, [](float a, float b) { return math::maximum(a, b); });
  }
  __device__ float argmax(float value, float position) const {
    return -largest(value == largest(value) ? -position : -INFINITY);
  }

 private:
  template <class Value, class Pair>
  __device__ Value combine(Value value, const Pair& pair) const {
    SCARECROW_UNROLL for (int ways = 2; ways <= warp_size; ways *= 2) {
      if (ways <= step) value = pair(value, __shfl_xor_sync(~0u, value, warp_size / ways));
    }
    return value;
  }
};

}  // namespace scarecrow::cuda
