// Cutting a network's parameters into items of work. Shape alone decides the cuts.
#pragma once

#include <vector>

#include "cpu/kernels.h"

namespace scarecrow::cpu {

// Blocks whose gradient over `rows` rows is worth handing to a thread.
std::vector<Block> gradient_blocks(const Kernels& kernels, const Plan& plan, Index rows);

}  // namespace scarecrow::cpu
