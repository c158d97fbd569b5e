// Device memory: the pool that it comes from, and dividing one allocation into parts.
#pragma once

#include "kernels/instructions.h"
#include "runtime.h"

namespace scarecrow::cuda {

// A pool of our own, since the default one's settings may be another library's. Both calls wait, so
// any stream may use the memory, provided that it is idle when the memory is freed.
class Pool {
 public:
  static void* allocate(size_t bytes) {
    void* start = nullptr;
    check(cudaMallocFromPoolAsync(&start, bytes, shared().pool_, shared().stream_),
          "allocating memory");
    check(cudaStreamSynchronize(shared().stream_), "allocating memory");
    return start;
  }

  // Python may collect a network while another library captures a graph, which waiting in the
  // default capture mode would invalidate.
  static cudaError_t free(void* start) {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaFreeAsync(start, shared().stream_);
    const cudaError_t result = cudaStreamSynchronize(shared().stream_);
    cudaThreadExchangeStreamCaptureMode(&mode);
    return result;
  }

 private:
  Pool() {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    check(cudaMemPoolCreate(&pool_, &properties), "making a memory pool");
    // Room for a prediction's largest usual tile. Free memory beyond this goes back to the driver.
    uint64_t kept_bytes = 256 << 20;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
          "making a memory pool");
  }

  static const Pool& shared() {
    static const Pool pool;
    return pool;
  }

  const cudaStream_t stream_ = make_stream();
  cudaMemPool_t pool_ = nullptr;
};

using Memory = Owned<void*, Pool::free>;

inline Memory allocate(Index bytes) { return Memory(Pool::allocate(max(bytes, 1))); }

// A bump allocator over some memory. Started at null, it only measures.
class Arena {
 public:
  SCARECROW_INLINE explicit Arena(void* start) : start_(reinterpret_cast<uintptr_t>(start)) {}

  // From the start of a part to that of the next, unless that one needs more alignment.
  static SCARECROW_INLINE Index padded(Index bytes) { return round_up(bytes, 16) + redzone_bytes; }

  template <class Item>
  SCARECROW_INLINE Item* take(Index count) {
    const Index offset = round_up(used_, alignof(Item)), bytes = count * Index{sizeof(Item)};
    used_ = offset + padded(bytes);
    if (redzone_bytes > 0 && start_) poison(start_ + offset + bytes, padded(bytes) - bytes);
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

// Calls `place(arena)` once to measure, and again with that much memory.
template <class Place>
Memory allocate_parts(const Place& place) {
  Arena measured(nullptr);
  place(measured);
  Memory memory = allocate(measured.used());
  Arena arena(memory.get());
  place(arena);
  return memory;
}

}  // namespace scarecrow::cuda
