// A stream of copies, kernels and graphs.
#pragma once

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime.h"

namespace scarecrow::cuda {

using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// What every GPU from sm_80 on can give one block.
constexpr int max_shared_bytes = 96 << 10;

struct Grid {
  Index blocks;
  int threads;
  Index shared_bytes;
  bool overlaps = false;  // the kernel calls `await_earlier_kernel`, and so may start early
};

// Borrows a stream and its pinned buffer, which take milliseconds to make. It waits for its work
// when it is destroyed, so it must be declared after any memory that the work uses.
class Stream {
 public:
  Stream() {
    const std::lock_guard lock(idle_mutex_);
    if (idle_.empty()) idle_.emplace_back(make_stream(), nullptr);
    std::tie(stream_, pinned_) = idle_.back();
    idle_.pop_back();
  }
  Stream(const Stream&) = delete;
  ~Stream() {
    if (is_forked()) return;
    cudaStreamSynchronize(stream_);
    const std::lock_guard lock(idle_mutex_);
    idle_.emplace_back(stream_, pinned_);
  }

  void wait() const {
    pinned_used_ = 0;
    check(cudaStreamSynchronize(stream_), "running kernels");
  }

  void clear(void* start, size_t bytes) const {
    check(cudaMemsetAsync(start, 0, bytes, stream_), "clearing memory");
  }

  // `fill(buffer, range)` writes a range of the bytes, while the one before travels.
  template <class Fill>
  void upload_with(void* to, Index bytes, const Fill& fill) const {
    for_each_range({0, bytes}, pinned_bytes / 8, [&](Range part) {
      char* const buffer = take_pinned(part.size());
      fill(buffer, part);
      copy(static_cast<char*>(to) + part.begin, buffer, part.size(), cudaMemcpyHostToDevice);
    });
  }

  // The items may change as soon as this returns.
  template <class Item>
  void upload(Item* to, const Item* from, Index count) const {
    upload_with(to, count * Index{sizeof(Item)}, [&](char* buffer, Range part) {
      std::memcpy(buffer, reinterpret_cast<const char*>(from) + part.begin, part.size());
    });
  }

  // Complete on return, after all the work before it.
  template <class Item>
  void download(Item* to, const Item* from, Index count) const {
    for_each_range({0, count * Index{sizeof(Item)}}, pinned_bytes, [&](Range part) {
      char* const buffer = take_pinned(part.size());
      copy(buffer, reinterpret_cast<const char*>(from) + part.begin, part.size(),
           cudaMemcpyDeviceToHost);
      wait();
      std::memcpy(reinterpret_cast<char*>(to) + part.begin, buffer, part.size());
    });
  }

  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), Grid grid,
              std::type_identity_t<Parameters>... arguments) const {
    const OnFirstDevice device;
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
    configuration.stream = stream_;
    configuration.attrs = &overlap;
    // Code for an older GPU does not wait, whatever GPU it runs on.
    configuration.numAttrs = overlaps_ && grid.overlaps && compiled.ptxVersion >= 90;
    check(cudaLaunchKernelEx(&configuration, kernel, arguments...), "launching a kernel");
  }

  // Returns the launches that `body` makes as a graph, without running them.
  template <class Body>
  Graph record(const Body& body) const {
    const OnFirstDevice device;
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "recording a graph");
    std::exception_ptr failure;
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream_, &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> recorded(captured);
    if (failure) std::rethrow_exception(failure);
    check(ended, "recording a graph");
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "preparing a graph");
    return Graph(graph);
  }

  void replay(const Graph& graph) const {
    const OnFirstDevice device;
    check(cudaGraphLaunch(graph.get(), stream_), "launching a graph");
  }

 private:
  static constexpr Index pinned_bytes = 4 << 20;

  // The buffer is a ring, which starts again once the copies that use it have ended.
  char* take_pinned(Index bytes) const {
    if (!pinned_) {
      const OnFirstDevice device;
      check(cudaMallocHost(&pinned_, pinned_bytes), "pinning memory");
    }
    if (pinned_used_ + bytes > pinned_bytes) wait();
    return static_cast<char*>(pinned_) +
           std::exchange(pinned_used_, pinned_used_ + round_up(bytes, 128));
  }

  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copying memory");
  }

  static bool allows_overlap() {
    const char* const setting = std::getenv("SCARECROW_CUDA_OVERLAP");
    return !setting || std::string_view(setting) != "0";
  }

  // Never destroyed, since a stream may outlive this library's statics.
  static inline auto& idle_ = *new std::vector<std::pair<cudaStream_t, void*>>;
  static inline std::mutex idle_mutex_;

  const bool overlaps_ = allows_overlap();
  cudaStream_t stream_ = nullptr;
  mutable void* pinned_ = nullptr;  // made by the first copy
  mutable Index pinned_used_ = 0;
};

}  // namespace scarecrow::cuda
