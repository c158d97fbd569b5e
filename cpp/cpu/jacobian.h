// The derivative of each output with respect to each input, in reverse mode.
#pragma once

#include "cpu/network.h"

namespace scarecrow::cpu {

// Writes [positions.size(), outputs, inputs], in the user's units. `threads` is 0 for the default.
void jacobian(const Network& network, const Matrix& inputs, Range positions, float* derivatives,
              int threads);

}  // namespace scarecrow::cpu
