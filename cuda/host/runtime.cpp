// Memory, streams and graphs.
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cuda_runtime.h"

struct HostGraph {
  std::vector<HostLaunch> launches;
};

struct HostStream {
  std::vector<std::variant<HostLaunch, std::function<cudaError_t()>>> queue;
  HostGraph* recording = nullptr;
};

namespace {

using Allocations = std::map<const char*, size_t, std::greater<>>;

std::mutex mutex;
// Never destroyed, since a network may free its memory after this library's statics are gone.
Allocations &device_memory = *new Allocations, &pinned_memory = *new Allocations;
std::map<const void*, int> shared_allowances;
std::map<std::string, int64_t> counts;
thread_local int calls_since_fault, busy_streams;

void count(const std::string& what, int64_t amount = 1) {
  const std::lock_guard lock(mutex);
  counts[what] += amount;
}

bool is_told_to_fail(const std::string& kind) {
  const char* const fault = std::getenv("SCARECROW_CUDA_FAULT");
  if (!fault || !std::string(fault).starts_with(kind + ":")) return false;
  calls_since_fault = (calls_since_fault + 1) % std::atoi(fault + kind.size() + 1);
  return calls_since_fault == 0;
}

bool holds(const Allocations& memory, const void* address, size_t bytes) {
  const std::lock_guard lock(mutex);
  const char* start = static_cast<const char*>(address);
  const auto found = memory.lower_bound(start);
  return found != memory.end() && start + bytes <= found->first + found->second;
}

cudaError_t allocate(Allocations& memory, void** start, size_t bytes) {
  if (posix_memalign(start, 256, bytes) != 0) return cudaErrorMemoryAllocation;
  std::memset(*start, 0xff, bytes);
  const std::lock_guard lock(mutex);
  memory[static_cast<const char*>(*start)] = bytes;
  return cudaSuccess;
}

// Neighbouring parts of an allocation travel together, with the poisoned gaps between them.
[[gnu::no_sanitize_address]] void copy_unchecked(volatile char* to, const char* from,
                                                 size_t bytes) {
  for (size_t at = 0; at < bytes; ++at) to[at] = from[at];
}

template <class Work>
cudaError_t enqueue(cudaStream_t stream, Work work) {
  if (stream->recording) return cudaErrorInvalidValue;
  if (stream->queue.empty()) count("concurrent streams", busy_streams++ > 0);
  stream->queue.emplace_back(std::move(work));
  return cudaSuccess;
}

cudaError_t enqueue_kernel(cudaStream_t stream, const HostLaunch& launch) {
  count("launches");
  count("overlapping launches", launch.overlaps);
  if (!is_told_to_fail("launch")) return enqueue(stream, launch);
  return enqueue(stream, [] { return cudaErrorLaunchFailure; });
}

template <class Value>
cudaError_t answer(Value* place, Value value) {
  *place = value;
  return cudaSuccess;
}

}  // namespace

// For tests: how many there have been since the last call.
extern "C" __attribute__((visibility("default"))) int64_t scarecrow_take_count(const char* what) {
  const std::lock_guard lock(mutex);
  return std::exchange(counts[what], 0);
}

void poison([[maybe_unused]] uintptr_t start, [[maybe_unused]] size_t bytes) {
  ASAN_POISON_MEMORY_REGION(reinterpret_cast<void*>(start), bytes);
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorLaunchFailure ? "unspecified launch failure" : "invalid argument";
}

cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* devices) {
  return is_told_to_fail("initialisation") ? cudaErrorInitializationError : answer(devices, 1);
}
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return answer(properties, {"a stand-in on the host", 9});
}

cudaError_t cudaMallocFromPoolAsync(void** start, size_t bytes, cudaMemPool_t, cudaStream_t) {
  if (is_told_to_fail("allocation")) return cudaErrorMemoryAllocation;
  count("live allocations");
  return allocate(device_memory, start, bytes);
}

cudaError_t cudaFreeAsync(void* start, cudaStream_t) {
  const std::lock_guard lock(mutex);
  device_memory.erase(static_cast<const char*>(start));
  --counts["live allocations"];
  std::free(start);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** start, size_t bytes) {
  count("pinned allocations");
  return allocate(pinned_memory, start, bytes);
}

cudaError_t cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] {
    if (!holds(device_memory, start, bytes)) return cudaErrorInvalidValue;
    std::memset(start, value, bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool inwards = kind == cudaMemcpyHostToDevice;
  count(inwards ? "bytes uploaded" : "bytes downloaded", bytes);
  return enqueue(stream, [=] {
    if (!holds(device_memory, inwards ? to : from, bytes) ||
        !holds(pinned_memory, inwards ? from : to, bytes)) {
      return cudaErrorInvalidValue;
    }
    redzone_bytes > 0
        ? copy_unchecked(static_cast<char*>(to), static_cast<const char*>(from), bytes)
        : static_cast<void>(std::memcpy(to, from, bytes));
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  count("streams");
  return answer(stream, new HostStream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->queue.empty()) return cudaSuccess;
  --busy_streams;
  const auto queue = std::exchange(stream->queue, {});
  bool ran = true;
  for (size_t at = 0; at < queue.size(); ++at) {
    if (const auto* launch = std::get_if<HostLaunch>(&queue[at])) {
      const bool is_last = at + 1 == queue.size();
      ran &= run_blocks(*launch, is_last ? nullptr : std::get_if<HostLaunch>(&queue[at + 1]));
    } else if (const cudaError_t error = std::get<1>(queue[at])()) {
      return error;
    }
  }
  return ran ? cudaSuccess : cudaErrorLaunchFailure;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
  return answer(&stream->recording, new HostGraph);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return answer(graph, std::exchange(stream->recording, nullptr));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, int) {
  return answer(executable, new HostGraph(*graph));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  for (const HostLaunch& launch : graph->launches) {
    if (const cudaError_t error = enqueue_kernel(stream, launch)) return error;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return cudaGraphDestroy(graph); }

int allowed_shared_memory(const void* kernel) {
  const std::lock_guard lock(mutex);
  return shared_allowances.try_emplace(kernel, 48 << 10).first->second;
}

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  const std::lock_guard lock(mutex);
  shared_allowances[kernel] = bytes;
  return bytes <= 99 << 10 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t launch_on_host(const cudaLaunchConfig_t& configuration, const void* kernel,
                           std::function<void()> call) {
  const unsigned blocks = configuration.gridDim.x, threads = configuration.blockDim.x;
  if (blocks < 1 || threads < 1 || threads > 1024 ||
      std::cmp_greater(configuration.dynamicSmemBytes, allowed_shared_memory(kernel))) {
    return cudaErrorInvalidValue;
  }
  HostStream* const stream = configuration.stream;
  const HostLaunch launch{blocks, threads, configuration.dynamicSmemBytes,
                          configuration.numAttrs > 0, std::move(call)};
  if (!stream->recording) return enqueue_kernel(stream, launch);
  stream->recording->launches.push_back(launch);
  return cudaSuccess;
}
