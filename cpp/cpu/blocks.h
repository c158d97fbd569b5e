// Cutting a network's parameters into blocks.
#pragma once

#include "cpu/kernels.h"

namespace scarecrow::cpu {

// Returns items of work, for a gradient over `rows` rows. Shape alone decides them.
std::vector<Block> gradient_blocks(const Kernels& kernels, const Plan& plan, Index rows);

}  // namespace scarecrow::cpu
