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

// For a quantized network: those, or the next fastest if they need instructions that are missing.
const Kernels& int8_kernels();

// Whether new networks use bfloat16 where they are allowed to.
bool uses_bfloat16();
// For tests: makes them use it wherever their kernels can run it, however slowly.
void force_bfloat16(bool forced);

// Throws std::invalid_argument if the name is not that of a usable set.
void choose_kernels(const std::string& name);

}  // namespace scarecrow::cpu
