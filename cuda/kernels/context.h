// What every stage of a tile's pass is given, and vector loads and stores.
#pragma once

#include "kernels/threads.h"
#include "run_state.h"

namespace scarecrow::cuda {

// Every kernel has its run's state at the start of shared memory.
__device__ inline RunState& shared_state() { return *reinterpret_cast<RunState*>(shared_memory()); }

// Holds hot fields in registers: those in the run's state must be reloaded after every store.
struct Context {
  RunState& original;  // what a change must be made to: `run`, or the one that it is a copy of
  const Workspace work;
  const RunState& run = shared_state();
  const int rows = run.rows;

  __device__ float* at(Index feature) const {
    return work.features + static_cast<int>(feature) * work.stride;
  }
  __device__ Tile tile() const { return {work.features, run.position, rows, work.stride}; }
};

// Neighbouring floats that one instruction moves.
template <int Count>
struct alignas(4 * Count) Floats {
  float values[Count];

  __device__ float& operator[](int at) { return values[at]; }
  __device__ float operator[](int at) const { return values[at]; }

  static __device__ Floats load(const float* from) {
    return *reinterpret_cast<const Floats*>(from);
  }
  __device__ void store(float* to) const { *reinterpret_cast<Floats*>(to) = *this; }

  __device__ void operator+=(const Floats& other) {
    UNROLLED_FOR (at, Count) values[at] += other[at];
  }
};

// A tile's rows are taken four at a time. What lies past its last row is computed and never used.
using Quad = Floats<4>;

}  // namespace scarecrow::cuda
