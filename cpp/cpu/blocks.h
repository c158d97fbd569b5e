// Cutting a network's parameters into items of work. Shape alone decides the cuts.
#pragma once

#include <vector>

#include "cpu/kernels.h"

namespace scarecrow::cpu {

// Blocks whose gradient over `rows` rows is worth handing to a thread.
std::vector<Block> gradient_blocks(const Kernels& kernels, const Plan& plan, Index rows);

// Contiguous runs, for an update from a gradient that is already whole.
std::vector<Block> update_blocks(const Plan& plan, Index partials);

}  // namespace scarecrow::cpu
