// A warp's share of a block tile's sums, on tensor cores: operands in bfloat16, sums in float32.
//
// Each thread rounds the quads that it fetched into a second copy in shared memory, so the weights
// and activations need none in global memory. WMMA keeps a fragment's layout to itself.
#pragma once

#include <type_traits>

#include "kernels/operand_tile.h"

namespace scarecrow::cuda {

template <int Size>
class MmaSums {
  using Shared = Pipeline<Size>;
  static constexpr int side = 16;  // of a fragment
  // A warp has so many fragments of results, and a slice has `across` by `across` of them.
  static constexpr int height = Size == 64 ? 2 : 1, width = Size == 16 ? 1 : 2;
  static constexpr int across = Size / side, slice_warps = across * across / (height * width);
  // WMMA wants lines that start on 16 bytes. An odd number of those spreads them over the banks.
  static constexpr int padding = 8;
  static constexpr int operand_cells = Size * Shared::depth + padding * max(Size, Shared::depth);

 public:
  static constexpr int slices = Shared::depth / side;
  static constexpr int shared_bytes =
      sizeof(float) * Shared::floats + 4 * sizeof(__nv_bfloat16) * operand_cells;
  static_assert(slices * slice_warps * warp_size == gemm_threads);

  __device__ MmaSums() {
    UNROLLED_FOR (at, height * width) wmma::fill_fragment(sums_[at], 0.0f);
  }

  // Other warps may still be reading the last K tile, so there are two copies.
  template <class Left, class Right>
  static __device__ void prepare(int k) {
    round<Left>(Shared::left(k), rounded(k));
    round<Right>(Shared::right(k), rounded(k) + operand_cells);
  }

  template <class Left, class Right>
  __device__ void add(int k) {
    Fragment<wmma::matrix_a, Left::along_depth> a[height];
    Fragment<wmma::matrix_b, !Right::along_depth> b[width];
    UNROLLED_FOR (i, height) load<Left>(a[i], rounded(k), top(i));
    UNROLLED_FOR (j, width) load<Right>(b[j], rounded(k) + operand_cells, left(j));
    UNROLLED_FOR (at, height * width) {
      wmma::mma_sync(sums_[at], a[at / width], b[at % width], sums_[at]);
    }
  }

  template <class Left, class Right>
  __device__ void write() const {
    UNROLLED_FOR (at, height * width) {
      wmma::store_matrix_sync(Shared::results(slice(), top(at / width)) + left(at % width),
                              sums_[at], Shared::results_pitch, wmma::mem_row_major);
    }
  }

 private:
  template <class Use, bool RowMajor>
  using Fragment = wmma::fragment<Use, side, side, side, __nv_bfloat16,
                                  std::conditional_t<RowMajor, wmma::row_major, wmma::col_major>>;

  struct alignas(8) RoundedQuad {
    __nv_bfloat162 first, second;
  };

  static __device__ int warp() { return static_cast<int>(threadIdx.x / warp_size); }
  static __device__ int slice() { return warp() / slice_warps; }
  static __device__ int top(int i) {
    return side * (warp() % slice_warps / (across / width) * height + i);
  }
  static __device__ int left(int j) { return side * (warp() % (across / width) * width + j); }

  static __device__ __nv_bfloat16* rounded(int k) {
    return reinterpret_cast<__nv_bfloat16*>(Shared::start() + Shared::floats) +
           k % 2 * 2 * operand_cells;
  }

  template <class Operand>
  static __device__ void round(const float* from, __nv_bfloat16* to) {
    Operand::for_each_own([&](int line, int cell) {
      const Quad quad = Quad::load(from + line * Operand::pitch + cell);
      *reinterpret_cast<RoundedQuad*>(to + line * (Operand::length + padding) + cell) = {
          __floats2bfloat162_rn(quad[0], quad[1]), __floats2bfloat162_rn(quad[2], quad[3])};
    });
  }

  template <class Operand, class Loaded>
  static __device__ void load(Loaded& fragment, const __nv_bfloat16* from, int first) {
    constexpr int pitch = Operand::length + padding;
    const int s = side * slice();
    load_fragment(fragment, from + (Operand::along_depth ? first * pitch + s : s * pitch + first),
                  pitch);
  }

  wmma::fragment<wmma::accumulator, side, side, side, float> sums_[height * width];
};

}  // namespace scarecrow::cuda
