// A stand-in for the part of CUDA that the engine uses, so that its real source runs on a CPU,
// under the sanitizers. It is for tests only.
//
// A block's threads are fibers that each run to the next barrier in turn, forwards or backwards
// at random, so a missing barrier gives a wrong answer. New memory is full of NaN, and so is the
// end of a copy that has not been awaited. A stream does nothing until it is waited for, and one
// block of a kernel that may overlap runs up to its wait before the earlier kernel does anything.
// Launch limits are a GPU's, and a copy must have one end in device memory and the other in pinned.
// SCARECROW_CUDA_FAULT=allocation:N, launch:N or initialisation:N fails every Nth such call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#define __global__
#define __device__
#define __host__
#define __launch_bounds__(...)
#define CUDART_VERSION 13000

struct alignas(16) int4 {
  int x, y, z, w;
};

struct dim3 {
  unsigned x;
  dim3(unsigned count = 1) : x(count) {}
};

extern thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
inline void __threadfence() {}
inline void atomicOr(int* word, int bits) { *word |= bits; }
inline float __ldg(const float* address) { return *address; }
inline int4 __ldcg(const int4* address) { return *address; }

// Otherwise the launch fails.
void require(bool holds);

double exchange_in_warp(double value, int distance);
template <class Value>
Value __shfl_xor_sync(unsigned, Value value, int distance) {
  return static_cast<Value>(exchange_in_warp(value, distance));
}
inline void __syncwarp() { exchange_in_warp(0, 0); }

// For kernels/instructions.h.
#if defined(__SANITIZE_ADDRESS__)
constexpr int redzone_bytes = 64;
#else
constexpr int redzone_bytes = 0;
#endif
void poison(uintptr_t start, size_t bytes);
char* shared_memory();
void assume_shared(const void* address);
void start_copy(float* to, const float* from, int bytes = 16, int read = 16);
void close_copy_group();
void await_copies(int latest);
void await_earlier_kernel();
inline void release_next_kernel() {}

template <int Bytes>
void start_copy(float* to, const float* from, int read) {
  start_copy(to, from, Bytes, read);
}

template <int Latest>
void await_copies() {
  await_copies(Latest);
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInitializationError,
  cudaErrorInsufficientDriver,
  cudaErrorLaunchFailure
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum {
  cudaStreamNonBlocking,
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaLaunchAttributeProgrammaticStreamSerialization,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold
};

struct HostGraph;
struct HostStream;
using cudaGraph_t = HostGraph*;
using cudaGraphExec_t = HostGraph*;
using cudaStream_t = HostStream*;
using cudaMemPool_t = void*;

struct cudaMemPoolProps {
  int allocType;
  struct {
    int type;
  } location;
};

struct cudaDeviceProp {
  const char* name;
  int major;
};

struct cudaFuncAttributes {
  int maxDynamicSharedSizeBytes, ptxVersion;
};

struct cudaLaunchAttribute {
  int id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t error);
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);

inline cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) {
  return cudaSuccess;
}
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }
cudaError_t cudaMallocFromPoolAsync(void** start, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream);
cudaError_t cudaFreeAsync(void* start, cudaStream_t stream);
cudaError_t cudaMallocHost(void** start, size_t bytes);
cudaError_t cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
enum cudaStreamCaptureMode { cudaStreamCaptureModeRelaxed };
inline cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) {
  return cudaSuccess;
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          int flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph);

struct HostLaunch {
  dim3 blocks, threads;
  size_t shared_bytes;
  bool overlaps;
  std::function<void()> kernel;
};

// Runs a kernel's blocks on the calling thread, after starting the next kernel if that `overlaps`.
// Returns false if a block's threads disagreed about a barrier or an exchange, or misused an
// address.
bool run_blocks(const HostLaunch& launch, const HostLaunch* next);
int allowed_shared_memory(const void* kernel);
cudaError_t allow_shared_memory(const void* kernel, int bytes);
cudaError_t launch_on_host(const cudaLaunchConfig_t& configuration, const void* kernel,
                           std::function<void()> call);

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* kernel) {
  *attributes = {allowed_shared_memory(reinterpret_cast<const void*>(kernel)), 90};
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, int, int bytes) {
  return allow_shared_memory(reinterpret_cast<const void*>(kernel), bytes);
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* configuration, Kernel* kernel,
                               Arguments... arguments) {
  return launch_on_host(*configuration, reinterpret_cast<const void*>(kernel),
                        [=] { kernel(arguments...); });
}
