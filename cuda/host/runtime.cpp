#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "cuda_runtime.h"

struct HostGraph {
  std::vector<std::pair<cudaLaunchConfig_t, std::function<void()>>> launches;
};

struct HostStream {
  HostGraph* recording = nullptr;
};

namespace {

std::mutex mutex;
std::map<const char*, size_t, std::greater<>> allocations;
std::map<const void*, int> shared_allowances;
thread_local std::map<std::string, int> calls;

bool is_told_to_fail(const std::string& kind) {
  const char* fault = std::getenv("SCARECROW_CUDA_FAULT");
  return fault && fault == kind + ":" + std::to_string(++calls[kind]);
}

bool on_device(const void* address, size_t bytes) {
  const std::lock_guard lock(mutex);
  const char* start = static_cast<const char*>(address);
  const auto found = allocations.lower_bound(start);
  return found != allocations.end() && start + bytes <= found->first + found->second;
}

cudaError_t run(const cudaLaunchConfig_t& configuration, const std::function<void()>& kernel) {
  const bool ran = !is_told_to_fail("launch") && run_blocks(configuration, kernel);
  return ran ? cudaSuccess : cudaErrorLaunchFailure;
}

template <class Value>
cudaError_t answer(Value* place, Value value) {
  *place = value;
  return cudaSuccess;
}

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorLaunchFailure ? "unspecified launch failure" : "invalid argument";
}

cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return answer(properties, {"a stand-in on the host", 8});
}

cudaError_t cudaMalloc(void** start, size_t bytes) {
  if (is_told_to_fail("allocation") || posix_memalign(start, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*start, 0xff, bytes);
  const std::lock_guard lock(mutex);
  allocations[static_cast<const char*>(*start)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* start) {
  const std::lock_guard lock(mutex);
  allocations.erase(static_cast<const char*>(start));
  std::free(start);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t stream) {
  if (stream->recording || !on_device(start, bytes)) return cudaErrorInvalidValue;
  std::memset(start, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool inwards = kind == cudaMemcpyHostToDevice;
  if (stream->recording || on_device(to, bytes) != inwards || on_device(from, bytes) == inwards) {
    return cudaErrorInvalidValue;
  }
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  calls.clear();
  return answer(stream, new HostStream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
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

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t) {
  for (const auto& [configuration, kernel] : graph->launches) {
    if (const cudaError_t result = run(configuration, kernel)) return result;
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
  if (!stream->recording) return run(configuration, call);
  stream->recording->launches.emplace_back(configuration, std::move(call));
  return cudaSuccess;
}
