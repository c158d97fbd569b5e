// A network's state in the layout that other devices take.
#pragma once

#include "core/device.h"
#include "cpu/network.h"

namespace scarecrow::cpu {

// Enough for a forward and backward pass. Like the next, it borrows the network's scaling.
StateSnapshot weights_snapshot(const Network& network);

// Enough to train. The network takes on this optimizer's state first.
StateSnapshot make_snapshot(Network& network, const OptimizerConfig& optimizer);

void load_snapshot(Network& network, const OptimizerConfig& optimizer,
                   const StateSnapshot& snapshot);

}  // namespace scarecrow::cpu
