// Products whose operands are in global memory. A block computes one square tile of results, and
// its operands arrive through a multistage pipeline of asynchronous copies.
//
// A layer seldom has enough results to keep a GPU's threads busy, so this is sliced-K: the block's
// threads form slices, each of which takes part of the depth for the whole tile. The order of a sum
// depends on the tile's size alone.
#pragma once

#include <type_traits>

#include "kernels/products.h"

namespace scarecrow::cuda {

constexpr int gemm_threads = 256;

template <int Size>
class BlockTile {
  static constexpr int span = Size == 64 ? 8 : 4;  // a thread has span by span results
  static constexpr int side = Size / span;         // a slice has side by side threads
  static constexpr int slices = gemm_threads / (side * side);
  static constexpr int fetched = 2;  // quads of each operand that a thread fetches for a K tile
  static constexpr int depth = 4 * fetched * gemm_threads / Size;  // of a K tile
  static constexpr int stages = 4;
  // Padding spreads lines over the banks: a quad when reading, and a line of a slice when writing.
  static constexpr int operand_floats = Size * (depth + 4), results_pitch = Size + 8;

 public:
  static constexpr int shared_bytes =
      sizeof(float) * max(2 * stages * operand_floats, slices * Size * results_pitch);

  static SCARECROW_INLINE int count(Shape shape) {
    return parts_of(shape.height, Size) * parts_of(shape.width, Size);
  }

  __device__ BlockTile(Shape shape, int number)
      : shape_(shape),
        top_(number / parts_of(shape.width, Size) * Size),
        left_(number % parts_of(shape.width, Size) * Size) {}

  // Leaves the results in shared memory.
  template <class Product>
  __device__ void multiply(const Product& product) const {
    using Left = OperandTile<Product::left_along_depth>;
    using Right = OperandTile<Product::right_along_depth>;
    // Shared memory serves a quad twice as fast if lanes 1 or 2 apart want the same one.
    const int thread = static_cast<int>(threadIdx.x), slice = thread / (side * side);
    const int x = even_bits(thread) % side, y = even_bits(thread >> 1) % side;
    const int k_tiles = parts_of(shape_.depth, depth);
    Left left(product.left, top_, shape_.height, shape_.depth);
    Right right(product.right, left_, shape_.width, shape_.depth);
    const int full_k_tiles = left.is_full() && right.is_full() ? shape_.depth / depth : 0;
    const auto buffers = [](int k) { return floats() + k % stages * 2 * operand_floats; };
    const auto fetch = [&](int k) {
      if (k < full_k_tiles) {
        left.fetch_full(buffers(k));
        right.fetch_full(buffers(k) + operand_floats);
      } else if (k < k_tiles) {
        left.fetch_predicated(buffers(k), k);
        right.fetch_predicated(buffers(k) + operand_floats, k);
      }
      close_copy_group();
    };

    float sums[span][span] = {};
    SCARECROW_ROLLED for (int k = 0; k < stages - 1; ++k) fetch(k);
    SCARECROW_ROLLED for (int k = 0; k < k_tiles; ++k) {
      await_copies<stages - 2>();
      __syncthreads();
      fetch(k + stages - 1);
      UNROLLED_FOR (turn, depth / 4 / slices) {
        const int first = 4 * (turn * slices + slice);
        float a[span][4], b[span][4];
        Left::read(buffers(k), y, first, a);
        Right::read(buffers(k) + operand_floats, x, first, b);
        // In the order that uses up each of the right's quads soonest.
        UNROLLED_FOR (at, 4 * span) {
          const int s = Right::along_depth ? at % 4 : at / span;
          const int j = Right::along_depth ? at / 4 : at % span;
          UNROLLED_FOR (i, span) sums[i][j] = math::multiply_add(a[i][s], b[j][s], sums[i][j]);
        }
      }
    }
    __syncthreads();
    UNROLLED_FOR (i, span) Right::write(results(slice, Left::across(y, i)), x, sums[i]);
    __syncthreads();
  }

  // Calls `take(i, j, results)` for each `Count` of them, from neighbouring threads for neighbours.
  template <int Count, class Take>
  __device__ void run_epilogue(const Take& take) const {
    const Threads threads{static_cast<int>(threadIdx.x), gemm_threads};
    const int height = math::minimum(Size, shape_.height - top_);
    const int width = math::minimum(Size, shape_.width - left_);
    threads.for_each(height, Count == 1 ? width : Size / Count, [&](int i, int group) {
      const int j = group * Count;
      if (j >= width) return;
      auto sums = Floats<Count>::load(results(0, i) + j);
      SCARECROW_UNROLL for (int slice = 1; slice < slices; ++slice) {
        sums += Floats<Count>::load(results(slice, i) + j);
      }
      take(top_ + i, left_ + j, sums);
    });
  }

 private:
  // One operand's part of a K tile, laid out in shared memory as it is in global.
  template <bool AlongDepth>
  class OperandTile {
    static constexpr int length = AlongDepth ? depth : Size, pitch = length + 4 * AlongDepth;
    static constexpr int lines_at_once = gemm_threads / (length / 4);

   public:
    static constexpr bool along_depth = AlongDepth;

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

    // Where a thread's `number`th line of results is. Neighbours then read different banks.
    static __device__ int across(int thread, int number) {
      return AlongDepth ? thread + side * number : 4 * (thread + side * (number / 4)) + number % 4;
    }

    // Four values along the depth, for each of a thread's lines.
    static __device__ void read(const float* buffer, int thread, int first, float (&to)[span][4]) {
      UNROLLED_FOR (number, span) {
        const int line = AlongDepth ? number : number / 4 * 4, s = AlongDepth ? 0 : number % 4;
        const Quad quad = Quad::load(buffer + across(thread, line) * (AlongDepth ? pitch : 1) +
                                     (first + s) * (AlongDepth ? 1 : pitch));
        UNROLLED_FOR (at, 4) (AlongDepth ? to[line][at] : to[line + at][s]) = quad[at];
      }
    }

    static __device__ void write(float* line, int thread, const float (&sums)[span]) {
      constexpr int count = AlongDepth ? 1 : 4;
      SCARECROW_UNROLL for (int number = 0; number < span; number += count) {
        Floats<count> together;
        UNROLLED_FOR (at, count) together[at] = sums[number + at];
        together.store(line + across(thread, number));
      }
    }

   private:
    static __device__ int line() { return static_cast<int>(threadIdx.x / (length / 4)); }
    static __device__ int cell() { return static_cast<int>(threadIdx.x % (length / 4) * 4); }

    template <class Copy>
    __device__ void fetch(float* buffer, const Copy& copy) {
      SCARECROW_UNROLL for (int later = 0; later < fetched * lines_at_once;
                            later += lines_at_once) {
        copy(buffer + (line() + later) * pitch + cell(), next_ + Index{later} * pitch_,
             line() + later);
      }
      next_ += AlongDepth ? depth : Index{depth} * pitch_;
    }

    const int pitch_, extent_, all_depth_;
    const float* next_;
  };

  static __device__ int even_bits(int bits) {
    return (bits & 1) | (bits >> 1 & 2) | (bits >> 2 & 4);
  }
  static __device__ float* floats() { return reinterpret_cast<float*>(&shared_state() + 1); }
  static __device__ float* results(int slice, int i) {
    return floats() + (slice * Size + i) * results_pitch;
  }

  const Shape shape_;
  const int top_, left_;
};

}  // namespace scarecrow::cuda
