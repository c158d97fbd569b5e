// The CUDA runtime, with exceptions for errors and objects that free what they hold.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>

#include "core/device.h"

namespace scarecrow::cuda {

inline void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report this one
  const std::string message =
      std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(result) + ".";
  if (result != cudaErrorMemoryAllocation) throw std::runtime_error(message);
  throw DeviceMemoryError(message + " The data and all the networks must fit on the GPU at once.");
}

template <class Handle, cudaError_t (*Destroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const { Destroy(handle); }
};

template <class Handle, cudaError_t (*Destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

using Memory = Owned<void*, cudaFree>;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

inline Memory allocate(size_t bytes) {
  void* start = nullptr;
  check(cudaMalloc(&start, bytes > 0 ? bytes : 1), "allocating memory");
  return Memory(start);
}

// What every GPU from sm_80 on can give one block.
constexpr int max_shared_bytes = 96 << 10;

struct Grid {
  Index blocks;
  int threads;
  Index shared_bytes;
  bool overlaps = false;  // the kernel calls `await_earlier_kernel`, and so may start early
};

class Stream {
 public:
  Stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
    stream_.reset(stream);
  }

  void wait() const { check(cudaStreamSynchronize(stream_.get()), "running kernels"); }

  // These three are complete on return, after all the work before them.
  void clear(void* start, size_t bytes) const {
    check(cudaMemsetAsync(start, 0, bytes, stream_.get()), "clearing memory");
    wait();
  }
  template <class Item>
  void upload(Item* to, const Item* from, Index count) const {
    copy(to, from, count * sizeof(Item), cudaMemcpyHostToDevice);
  }
  template <class Item>
  void download(Item* to, const Item* from, Index count) const {
    copy(to, from, count * sizeof(Item), cudaMemcpyDeviceToHost);
  }

  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), Grid grid,
              std::type_identity_t<Parameters>... arguments) const {
    cudaFuncAttributes compiled{};
    check(cudaFuncGetAttributes(&compiled, kernel), "loading a kernel");
    // Past 48 KiB, a kernel must ask.
    if (grid.shared_bytes > compiled.maxDynamicSharedSizeBytes) {
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 max_shared_bytes),
            "asking for shared memory");
    }
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t configuration{};
    configuration.gridDim = dim3(static_cast<unsigned>(grid.blocks));
    configuration.blockDim = dim3(grid.threads);
    configuration.dynamicSmemBytes = grid.shared_bytes;
    configuration.stream = stream_.get();
    configuration.attrs = &overlap;
    // Code for an older GPU does not wait, whatever GPU it runs on.
    configuration.numAttrs = grid.overlaps && compiled.ptxVersion >= 90;
    check(cudaLaunchKernelEx(&configuration, kernel, arguments...), "launching a kernel");
  }

  // Returns the launches that `body` makes as a graph, without running them.
  template <class Body>
  Graph record(const Body& body) const {
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), "recording a graph");
    std::exception_ptr failure;
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream_.get(), &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> recorded(captured);
    if (failure) std::rethrow_exception(failure);
    check(ended, "recording a graph");
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "preparing a graph");
    return Graph(graph);
  }

  void replay(const Graph& graph) const {
    check(cudaGraphLaunch(graph.get(), stream_.get()), "launching a graph");
  }

 private:
  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "copying memory");
    wait();
  }

  Owned<cudaStream_t, cudaStreamDestroy> stream_;
};

// A bump allocator over some memory. Started at null, it only measures.
class Arena {
 public:
  static constexpr Index alignment = 16;

  SCARECROW_INLINE explicit Arena(void* start) : start_(reinterpret_cast<uintptr_t>(start)) {}

  template <class Item>
  SCARECROW_INLINE Item* take(Index count) {
    const Index offset = round_up(used_, max(alignof(Item), alignment));
    used_ = round_up(offset + count * Index{sizeof(Item)}, alignment);
    return reinterpret_cast<Item*>(start_ + offset);
  }

  template <class Item>
  Item* take_if(bool needed, Index count) {
    return needed ? take<Item>(count) : nullptr;
  }

  // For parts that are read by the cache line.
  void skip_to_line() { used_ = round_up(used_, 128); }

  SCARECROW_INLINE Index used() const { return used_; }

 private:
  uintptr_t start_;
  Index used_ = 0;
};

}  // namespace scarecrow::cuda
