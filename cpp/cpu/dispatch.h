// Which instruction set's kernels run.
#pragma once

#include <string>
#include <vector>

#include "cpu/kernels.h"

namespace scarecrow::cpu {

// The ones that this processor can run, slowest first.
std::vector<const Kernels*> usable_kernels();

// What new networks use: the fastest, unless another was chosen.
const Kernels& current_kernels();

// Throws std::invalid_argument if the name is not that of a usable set.
void choose_kernels(const std::string& name);

}  // namespace scarecrow::cpu
