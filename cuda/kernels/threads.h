// The threads that share a stage of the work: one block's, or a whole grid's.
#pragma once

#include "runtime.h"

namespace scarecrow::cuda {

struct Threads {
  Index index, count;

  static __device__ Threads of_block() { return {threadIdx.x, blockDim.x}; }
  static __device__ Threads of_grid() {
    return {Index{blockIdx.x} * blockDim.x + threadIdx.x, Index{gridDim.x} * blockDim.x};
  }

  template <class Body>
  __device__ void for_each(Index items, const Body& body) const {
    for (Index item = index; item < items; item += count) body(item);
  }

  // Neighbouring threads take neighbouring `minor` values. The cells must number under 2^32: a
  // 64-bit division is ten times as slow.
  template <class Body>
  __device__ void for_each(Index majors, Index minors, const Body& body) const {
    const auto divisor = static_cast<uint32_t>(minors);
    for_each(majors * minors, [&](Index item) {
      const auto cell = static_cast<uint32_t>(item);
      body(Index{cell / divisor}, Index{cell % divisor});
    });
  }

  // A sum in two stages, with a barrier between. Its order depends on the sizes alone.
  template <class Value>
  __device__ void fold(Value* values, Index size) const {
    const Index groups = fold_groups(size);
    for_each(groups, [&](Index group) {
      Value sum = values[group];
      for (Index at = group + groups; at < size; at += groups) sum += values[at];
      values[group] = sum;
    });
  }

  template <class Value>
  static __device__ Value folded_total(const Value* values, Index size) {
    Value sum{};
    for (Index group = 0; group < fold_groups(size); ++group) sum += values[group];
    return sum;
  }

 private:
  static __device__ Index fold_groups(Index size) { return size > 128 ? 32 : least(size, 8); }
};

// The launch's dynamic shared memory.
__device__ inline void* shared_memory() {
#if defined(__CUDACC__)
  extern __shared__ __align__(64) unsigned char dynamic_shared_memory[];
#endif
  return dynamic_shared_memory;
}

}  // namespace scarecrow::cuda
