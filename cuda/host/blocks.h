// Running a kernel's blocks on the calling thread.
#pragma once

#include <cuda_runtime.h>

// Returns false if the threads of a block disagreed about a barrier or an exchange, or misused an
// address.
bool run_blocks(const cudaLaunchConfig_t& configuration, const std::function<void()>& kernel);
