// Larger networks: a kernel for each stage of a tile, across the whole GPU, replayed as a graph.
#pragma once

#include "job.h"
#include "runtime.h"

namespace scarecrow::cuda {

constexpr Index most_tiled_rows = 4096;
// The threads that sum the squares of a gradient.
constexpr int tiled_squares = 8192;

class TiledRun {
 public:
  // Kernels overlap within a graph, but not from one replay to the next.
  static constexpr Index graph_tiles = 8;

  // `job` is the host's copy of `on_device`.
  TiledRun(const Plan& plan, const Job& job, Job* on_device)
      : plan_(plan), job_(job), on_device_(on_device) {}

  // Up to `graph_tiles`. Each closes the one before it, and does nothing if the job has stopped.
  void take_tiles(const Stream& stream, Index tiles);
  void close_tile(const Stream& stream) const;

 private:
  const Plan& plan_;
  const Job& job_;
  Job* const on_device_;
  Graph graph_;
};

}  // namespace scarecrow::cuda
