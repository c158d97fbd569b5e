// The CUDA runtime, with exceptions for errors and objects that free what they hold.
#pragma once

#include <cuda_runtime.h>
#include <unistd.h>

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

// CUDA does not survive a fork. The first call must come before any use of it.
inline bool is_forked() {
  static const pid_t user = getpid();
  return getpid() != user;
}

template <class Handle, cudaError_t (*Destroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const {
    if (!is_forked()) Destroy(handle);
  }
};

template <class Handle, cudaError_t (*Destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

// The engine uses the first visible GPU, even if another library has made another one current.
class OnFirstDevice {
 public:
  OnFirstDevice() {
    check(cudaGetDevice(&previous_), "choosing a GPU");
    if (previous_ != 0) check(cudaSetDevice(0), "choosing a GPU");
  }
  OnFirstDevice(const OnFirstDevice&) = delete;
  ~OnFirstDevice() {
    if (previous_ != 0) cudaSetDevice(previous_);
  }

 private:
  int previous_ = 0;
};

// Streams last as long as the process.
inline cudaStream_t make_stream() {
  const OnFirstDevice device;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  return stream;
}

}  // namespace scarecrow::cuda
