// Larger networks: a kernel for each stage of a tile, across the whole GPU, replayed as a graph.
#pragma once

#include "run_state.h"
#include "stream.h"

namespace scarecrow::cuda {

constexpr Index max_tiled_rows = 4096;
// Floats in a tile: a gigabyte, and well within the kernels' 32-bit offsets.
constexpr Index max_tile_floats = 1 << 28;
// The threads that sum the squares of a gradient.
constexpr int tiled_squares = 8192;

struct TiledRun {
  // Kernels overlap within a graph, but not from one replay to the next.
  static constexpr Index graph_tiles = 8;

  const Plan& plan;
  const RunState& run;  // the host's copy
  RunState* const on_device;
  Graph graph{};

  // Up to `graph_tiles`. Each closes the one before it, and does nothing if the run has stopped.
  void take_tiles(const Stream& stream, Index tiles);
  void close_tile(const Stream& stream) const;
  // The forward pass of the tile that the host has set up, with no EpochLoop.
  void predict(const Stream& stream) const;
};

}  // namespace scarecrow::cuda
