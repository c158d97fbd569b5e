// A product's operands on their way from global memory, through a multistage pipeline of
// asynchronous copies. They arrive a K tile at a time: part of the depth, for all of a block tile.
#pragma once

#include "kernels/products.h"

namespace scarecrow::cuda {

constexpr int gemm_threads = 256;

// A block's shared memory, for a tile of `Size` by `Size` results. It holds the pipeline's stages,
// and afterwards each slice's sums.
template <int Size>
struct Pipeline {
  static constexpr int fetched = 2;  // quads of each operand that a thread fetches for a K tile
  static constexpr int depth = 4 * fetched * gemm_threads / Size;  // of a K tile
  static constexpr int stages = 4;
  // Padding spreads lines over the banks: a quad when reading, and a line of a slice when writing.
  static constexpr int operand_floats = Size * (depth + 4), results_pitch = Size + 8;
  static constexpr int floats = 2 * stages * operand_floats;

  static __device__ float* start() { return reinterpret_cast<float*>(&shared_state() + 1); }
  static __device__ float* left(int k) { return start() + k % stages * 2 * operand_floats; }
  static __device__ float* right(int k) { return left(k) + operand_floats; }
  static __device__ float* results(int slice, int i) {
    return start() + (slice * Size + i) * results_pitch;
  }
};

// One operand's part of a K tile, laid out in shared memory as it is in global.
template <int Size, bool AlongDepth>
class OperandTile {
  static constexpr int depth = Pipeline<Size>::depth;

 public:
  static constexpr bool along_depth = AlongDepth;
  static constexpr int lines = AlongDepth ? Size : depth, length = AlongDepth ? depth : Size;
  static constexpr int pitch = length + 4 * AlongDepth;

  // Calls `body(line, cell)` for each quad that this thread fetches.
  template <class Body>
  static __device__ void for_each_own(const Body& body) {
    UNROLLED_FOR (at, Pipeline<Size>::fetched) body(line() + at * lines_at_once, cell());
  }

  // The operand is `extent` by `all_depth`, and the block's tile starts `first` lines across it.
  __device__ OperandTile(Operand operand, int first, int extent, int all_depth)
      : pitch_(operand.pitch),
        extent_(extent - first),
        all_depth_(all_depth),
        next_(operand.cells + Index{AlongDepth ? first + line() : line()} * pitch_ +
              (AlongDepth ? cell() : first + cell())) {}

  __device__ bool is_full() const { return pitch_ % 4 == 0 && extent_ >= Size; }

  __device__ void fetch_full(float* buffer) {
    fetch(buffer, [](float* to, const float* from, int) { start_copy(to, from); });
  }

  // Whatever lies outside the operand arrives as zero.
  __device__ void fetch_predicated(float* buffer, int k) {
    const int depth_left = all_depth_ - k * depth;
    const int cells =
        math::maximum(0, math::minimum((AlongDepth ? depth_left : extent_) - cell(), 4));
    fetch(buffer, [&](float* to, const float* from, int line) {
      const int count = line < (AlongDepth ? extent_ : depth_left) ? cells : 0;
      if (count == 0) return Quad{}.store(to);
      if (pitch_ % 4 == 0) return start_copy<16>(to, from, 4 * count);
      UNROLLED_FOR (at, 4) start_copy<4>(to + at, from + at, at < count ? 4 : 0);
    });
  }

 private:
  static constexpr int lines_at_once = gemm_threads / (length / 4);

  static __device__ int line() { return static_cast<int>(threadIdx.x / (length / 4)); }
  static __device__ int cell() { return static_cast<int>(threadIdx.x % (length / 4) * 4); }

  template <class Copy>
  __device__ void fetch(float* buffer, const Copy& copy) {
    for_each_own([&](int own, int first) {
      copy(buffer + own * pitch + first, next_ + Index{own - line()} * pitch_, own);
    });
    next_ += AlongDepth ? depth : Index{depth} * pitch_;
  }

  const int pitch_, extent_, all_depth_;
  const float* next_;
};

}  // namespace scarecrow::cuda
