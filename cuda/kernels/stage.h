// What every stage of a tile is given.
#pragma once

#include "job.h"
#include "kernels/threads.h"

namespace scarecrow::cuda {

// Every kernel has its job at the start of shared memory.
__device__ inline Job& shared_job() { return *reinterpret_cast<Job*>(shared_memory()); }

// Holds copies of what is read most, since the job's own must be read again after every store.
struct Stage {
  Job& original;  // what a change must be made to: `job`, or the one that it is a copy of
  const Workspace work;
  const Job& job = shared_job();
  const int rows = job.rows;

  __device__ float* at(Index feature) const {
    return work.features + static_cast<int>(feature) * work.stride;
  }
  __device__ Tile tile() const { return {work.features, job.position, rows, work.stride}; }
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
    SCARECROW_UNROLL for (int at = 0; at < Count; ++at) values[at] += other[at];
  }
};

// A tile's rows are taken four at a time. What lies past its last row is computed and never used.
using Quad = Floats<4>;

}  // namespace scarecrow::cuda
