// Taking tiles of rows through a pass: gather, forward, loss, backward, scatter.
#pragma once

#include <span>

#include "cpu/network.h"
#include "cpu/team.h"

namespace scarecrow::cpu {

// A forward pass over all of `data` in order. `plan` is the network's own or its traced twin.
Pass forward_pass(const Network& network, const Plan& plan, const Data& data);
// Points a pass at the network's scaling, which may have been replaced since the pass was made.
inline void refresh_scaling(Pass& pass, const Network& network) {
  pass.input_scaling = network.input_scaling.view();
  pass.target_scaling = network.target_scaling.view();
}

// How many floats a tile needs for `features`, in a pass over at most `rows` rows.
inline Index tile_floats(const Kernels& kernels, Index features, Index rows) {
  const Index stride = min(round_up(rows, kernels.lanes), max_tile_vectors * kernels.lanes);
  return round_up((features + overread_features) * stride, 32);
}

inline Sums total(std::span<const Sums> parts) {
  Sums sums;
  for (const Sums& part : parts) sums += part;
  return sums;
}

// Part `part` of some rows or features that are cut, at whole vectors, into `parts` of even size.
Range partition_vectors(const Kernels& kernels, Range positions, Index parts, Index part);
inline Index min_tiles(const Kernels& kernels, Index rows) {
  return divide_up(rows, max_tile_vectors * kernels.lanes);
}
inline Tile make_tile(const Kernels& kernels, Range positions, float* memory) {
  return {memory, positions.begin, positions.size(), round_up(positions.size(), kernels.lanes)};
}

// The stages of a pass, in order: gather, each operation forward, the loss, each backward, scatter.
constexpr Range all_stages{0, INT32_MAX};
inline Index forward_stage(Index operation) { return 1 + operation; }
inline Index loss_stage(const Pass& pass) { return 1 + pass.forward_count; }
inline Index backward_stage(const Pass& pass, Index operation) {
  return 2 * pass.forward_count + 1 - operation;
}

// In a pass with a loss, `sums` gets an item for each vector of the rows.
void run_tile(const Kernels& kernels, const Pass& pass, const Tile& tile, Sums* sums,
              Range stages = all_stages);

// Each tile has memory of its own, and they follow each other. If there are too few tiles to
// keep the team busy, large layers are shared out as well; that changes no bits.
void run_tiles(Team& team, const Kernels& kernels, const Pass& pass, std::span<const Tile> tiles,
               Sums* sums, Range stages = all_stages);

}  // namespace scarecrow::cpu
