// What the kernels need of a GPU beyond C++. cuda/host/ has a stand-in for each.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#if defined(__CUDACC__)

// The launch's dynamic shared memory.
__device__ inline char* shared_memory() {
  extern __shared__ __align__(128) char dynamic_shared_memory[];
  return dynamic_shared_memory;
}

// Lets the compiler use the short addresses and quick loads of shared memory.
template <class Item>
__device__ void assume_shared(const Item* address) {
  __builtin_assume(__isShared(address));
}

// Starts a copy to shared memory that passes through no register. Of the `Bytes` there, those past
// the first `read` become zero. Both addresses are multiples of `Bytes`.
template <int Bytes>
__device__ void start_copy(float* to, const float* from, int read) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(address), "l"(from),
                 "r"(read), "n"(Bytes)
                 : "memory");
  }
}

// The same for 16 bytes that are all read, in a third of the instructions.
__device__ inline void start_copy(float* to, const float* from) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
}

__device__ inline void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for this thread's copies, but for the latest groups.
template <int Latest>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
}

// From sm_90 on, a kernel may start while the one before it runs. It must then call this before it
// touches anything that the earlier one uses, and before it ends.
__device__ inline void await_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

// The next kernel may start once every block has called this or ended.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

#endif
