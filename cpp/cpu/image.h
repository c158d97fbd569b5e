// A network's state in the layout that other devices take.
#pragma once

#include "core/device.h"
#include "cpu/network.h"

namespace scarecrow::cpu {

// Enough to predict. Like the next, it borrows the network's scaling.
NetworkImage weights_image(const Network& network);

// Enough to train by `rule`, whose moments the network adopts.
NetworkImage make_image(Network& network, const Rule& rule);

void take_image(Network& network, const Rule& rule, const NetworkImage& image);

}  // namespace scarecrow::cpu
