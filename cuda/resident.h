// Small networks: one block trains one network through many steps in a single launch, with its
// weights, moments and activations in shared memory.
#pragma once

#include "job.h"
#include "runtime.h"

namespace scarecrow::cuda {

constexpr int resident_rows = 32;

// The shared memory that a block needs for this job.
Index resident_bytes(const Job& job);

// Runs jobs[numbers[0]], jobs[numbers[1]] and so on until each stops.
void launch_resident(const Stream& stream, Job* jobs, const Index* numbers, Index count,
                     Index bytes);

}  // namespace scarecrow::cuda
