// Small networks: a persistent kernel, in which one block trains one network through many steps
// with its weights, optimizer state and activations resident in shared memory.
#pragma once

#include "run_state.h"
#include "stream.h"

namespace scarecrow::cuda {

constexpr int resident_rows = 32;

// The shared memory that a block needs for this run.
Index resident_bytes(const RunState& run);

// Advances runs[numbers[0]], runs[numbers[1]] and so on until each stops. `all_blocks` also counts
// those that other streams have at the same time.
void launch_resident(const Stream& stream, RunState* runs, const Index* numbers, Index count,
                     Index bytes, Index all_blocks);

}  // namespace scarecrow::cuda
