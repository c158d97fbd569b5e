// A thread's share of a block tile's sums, by multiply-adds in float32.
#pragma once

#include "kernels/operand_tile.h"

namespace scarecrow::cuda {

template <int Size>
class FmaSums {
  using Shared = Pipeline<Size>;
  static constexpr int span = Size == 64 ? 8 : 4;  // a thread has span by span results
  static constexpr int side = Size / span;         // a slice has side by side threads

 public:
  static constexpr int slices = gemm_threads / (side * side);
  static constexpr int shared_bytes =
      sizeof(float) * max(Shared::floats, slices * Size * Shared::results_pitch);

  template <class Left, class Right>
  static __device__ void prepare(int) {}

  template <class Left, class Right>
  __device__ void add(int k) {
    constexpr int turns = Shared::depth / 4 / slices;
    // The gradient's kernel has 128 registers, so that two blocks share a multiprocessor. Unrolled,
    // its loop would load one turn's operands during another's, and spill the sums.
    if constexpr (Size == 64 && Right::along_depth) {
      SCARECROW_ROLLED for (int turn = 0; turn < turns; ++turn) add_turn<Left, Right>(k, turn);
    } else {
      UNROLLED_FOR (turn, turns) add_turn<Left, Right>(k, turn);
    }
  }

  template <class Left, class Right>
  __device__ void write() const {
    constexpr int count = Right::along_depth ? 1 : 4;
    UNROLLED_FOR (i, span) {
      SCARECROW_UNROLL for (int j = 0; j < span; j += count) {
        Floats<count> together;
        UNROLLED_FOR (at, count) together[at] = sums_[i][j + at];
        together.store(Shared::results(slice(), across<Left>(y(), i)) + across<Right>(x(), j));
      }
    }
  }

 private:
  template <class Left, class Right>
  __device__ void add_turn(int k, int turn) {
    const int first = 4 * (turn * slices + slice());
    float a[span][4], b[span][4];
    read<Left>(Shared::left(k), y(), first, a);
    read<Right>(Shared::right(k), x(), first, b);
    // In the order that uses up each of the right's quads soonest.
    UNROLLED_FOR (at, 4 * span) {
      const int s = Right::along_depth ? at % 4 : at / span;
      const int j = Right::along_depth ? at / 4 : at % span;
      UNROLLED_FOR (i, span) sums_[i][j] = math::multiply_add(a[i][s], b[j][s], sums_[i][j]);
    }
  }

  // Shared memory serves a quad twice as fast if lanes 1 or 2 apart want the same one.
  static __device__ int slice() { return static_cast<int>(threadIdx.x / (side * side)); }
  static __device__ int x() { return even_bits(threadIdx.x) % side; }
  static __device__ int y() { return even_bits(threadIdx.x >> 1) % side; }
  static __device__ int even_bits(unsigned bits) {
    return static_cast<int>((bits & 1) | (bits >> 1 & 2) | (bits >> 2 & 4));
  }

  // Where a thread's `number`th line of results is. Neighbours then read different banks.
  template <class Operand>
  static __device__ int across(int thread, int number) {
    return Operand::along_depth ? thread + side * number
                                : 4 * (thread + side * (number / 4)) + number % 4;
  }

  // Four values along the depth, for each of a thread's lines.
  template <class Operand>
  static __device__ void read(const float* buffer, int thread, int first, float (&to)[span][4]) {
    constexpr bool along = Operand::along_depth;
    UNROLLED_FOR (number, span) {
      const int line = along ? number : number / 4 * 4, s = along ? 0 : number % 4;
      const Quad quad =
          Quad::load(buffer + across<Operand>(thread, line) * (along ? Operand::pitch : 1) +
                     (first + s) * (along ? 1 : Operand::pitch));
      UNROLLED_FOR (at, 4) (along ? to[line][at] : to[line + at][s]) = quad[at];
    }
  }

  float sums_[span][span] = {};
};

}  // namespace scarecrow::cuda
