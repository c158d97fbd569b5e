// Taking tiles of rows through a pass: gather, forward, loss, backward, scatter.
#pragma once

#include <span>

#include "cpu/network.h"
#include "cpu/team.h"

namespace scarecrow::cpu {

// A forward pass over all of `data` in order. `plan` is the network's own or its traced twin.
Pass forward_pass(const Network& network, const Plan& plan, const Data& data);
// Points a pass at the network's scaling, which may have been replaced since the pass was made.
void refresh_scaling(Pass& pass, const Network& network);

// How many floats a tile needs for `features`, in a pass over at most `rows` rows.
Index tile_floats(const Kernels& kernels, Index features, Index rows);

// Part `part` of some positions that are cut, at whole vectors, into `parts` of even size.
Range partition_rows(const Kernels& kernels, Range positions, Index parts, Index part);
Index min_tiles(const Kernels& kernels, Index rows);
Tile make_tile(const Kernels& kernels, Range positions, float* memory);

Sums run_tile(const Kernels& kernels, const Pass& pass, const Tile& tile);

// Each tile has memory of its own, and leaves its result in `sums`. If there are too few tiles to
// keep the team busy, large layers are shared out as well; that changes no bits.
void run_tiles(Team& team, const Kernels& kernels, const Pass& pass, std::span<const Tile> tiles,
               Sums* sums);

}  // namespace scarecrow::cpu
