// Larger networks: a kernel for each stage of a tile, across the whole GPU, replayed as a graph.
#pragma once

#include "job.h"
#include "runtime.h"

namespace scarecrow::cuda {

constexpr Index most_tiled_rows = 4096;
// The threads that sum the squares of a gradient.
constexpr Index tiled_squares = 8192;

// One replay closes the tile before it and takes the next. If the job has stopped, it does nothing.
// `job` is the host's copy of `on_device`.
Graph record_tiled(const Stream& stream, const Plan& plan, const Job& job, Job* on_device);

}  // namespace scarecrow::cuda
