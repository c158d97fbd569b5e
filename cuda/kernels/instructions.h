// What the kernels need of a GPU beyond C++. cuda/host/ has a stand-in for each.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <mma.h>

#include <cstdint>
#include <type_traits>

namespace wmma = nvcuda::wmma;

#if defined(__CUDACC__)

// Only the sanitized stand-in has gaps between the parts of an allocation.
constexpr int redzone_bytes = 0;
__host__ __device__ inline void poison(uintptr_t, size_t) {}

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

// `wmma::load_matrix_sync`, from shared memory. For bfloat16, nvcc 13.0 does not pass on which
// memory it is, and makes four generic loads and four transpositions where this makes one
// `ldmatrix`.
template <class Use, class Layout>
__device__ void load_fragment(wmma::fragment<Use, 16, 16, 16, __nv_bfloat16, Layout>& fragment,
                              const __nv_bfloat16* from, unsigned pitch) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(from));
  uint32_t words[4];
  static_assert(sizeof(words) == sizeof(fragment));
#define SCARECROW_LOAD(use, layout)                                             \
  asm volatile("wmma.load." use ".sync.aligned." layout                         \
               ".m16n16k16.shared.bf16 {%0, %1, %2, %3}, [%4], %5;"             \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
               : "r"(address), "r"(pitch)                                       \
               : "memory")
  constexpr bool is_a = std::is_same_v<Use, wmma::matrix_a>;
  constexpr bool by_rows = std::is_same_v<Layout, wmma::row_major>;
  if constexpr (is_a && by_rows) SCARECROW_LOAD("a", "row");
  if constexpr (is_a && !by_rows) SCARECROW_LOAD("a", "col");
  if constexpr (!is_a && by_rows) SCARECROW_LOAD("b", "row");
  if constexpr (!is_a && !by_rows) SCARECROW_LOAD("b", "col");
#undef SCARECROW_LOAD
  memcpy(fragment.x, words, sizeof(words));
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
