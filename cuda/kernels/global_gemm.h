// Products whose operands are in global memory. A block computes one square tile of results.
//
// A layer seldom has enough results to keep a GPU's threads busy, so this is sliced-K: the block's
// threads form slices, each of which takes part of the depth for the whole tile. The order of a sum
// depends on the tile's size and the precision alone.
#pragma once

#include "kernels/fma_sums.h"
#include "kernels/mma_sums.h"

namespace scarecrow::cuda {

// The same layers as on the CPU, so a narrow first or last layer keeps its precision.
SCARECROW_INLINE bool uses_tensor_cores(const RunState& run, const Operation& layer) {
  return run.bfloat16 && gains_from_bfloat16(layer.input.width, layer.output.width);
}

template <int Size>
class BlockTile {
  using Shared = Pipeline<Size>;
  static_assert(MmaSums<Size>::slices <= FmaSums<Size>::slices);
  static_assert(MmaSums<Size>::shared_bytes >= FmaSums<Size>::shared_bytes);

 public:
  static constexpr int shared_bytes(bool allows_tensor_cores) {
    return allows_tensor_cores ? MmaSums<Size>::shared_bytes : FmaSums<Size>::shared_bytes;
  }

  static SCARECROW_INLINE int count(Shape shape) {
    return parts_of(shape.height, Size) * parts_of(shape.width, Size);
  }

  __device__ BlockTile(Shape shape, int number)
      : shape_(shape),
        top_(number / parts_of(shape.width, Size) * Size),
        left_(number % parts_of(shape.width, Size) * Size) {}

  // Leaves each slice's sums in shared memory.
  template <class Product>
  __device__ void multiply(const Product& product) {
    uses_tensor_cores(product.ctx.run, product.layer) ? multiply_by<MmaSums<Size>>(product)
                                                      : multiply_by<FmaSums<Size>>(product);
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
      auto sums = Floats<Count>::load(Shared::results(0, i) + j);
      SCARECROW_UNROLL for (int slice = 1; slice < FmaSums<Size>::slices; ++slice) {
        if (slice < slices_) sums += Floats<Count>::load(Shared::results(slice, i) + j);
      }
      take(top_ + i, left_ + j, sums);
    });
  }

 private:
  template <class Sums, class Product>
  __device__ void multiply_by(const Product& product) {
    using Left = OperandTile<Size, Product::left_along_depth>;
    using Right = OperandTile<Size, Product::right_along_depth>;
    Left left(product.left, top_, shape_.height, shape_.depth);
    Right right(product.right, left_, shape_.width, shape_.depth);
    const int k_tiles = parts_of(shape_.depth, Shared::depth);
    const int full_k_tiles = left.is_full() && right.is_full() ? shape_.depth / Shared::depth : 0;
    const auto fetch = [&](int k) {
      if (k < full_k_tiles) {
        left.fetch_full(Shared::left(k));
        right.fetch_full(Shared::right(k));
      } else if (k < k_tiles) {
        left.fetch_predicated(Shared::left(k), k);
        right.fetch_predicated(Shared::right(k), k);
      }
      close_copy_group();
    };

    Sums sums;
    SCARECROW_ROLLED for (int k = 0; k < Shared::stages - 1; ++k) fetch(k);
    SCARECROW_ROLLED for (int k = 0; k < k_tiles; ++k) {
      await_copies<Shared::stages - 2>();
      Sums::template prepare<Left, Right>(k);
      __syncthreads();
      fetch(k + Shared::stages - 1);
      sums.template add<Left, Right>(k);
    }
    __syncthreads();
    sums.template write<Left, Right>();
    __syncthreads();
    slices_ = Sums::slices;
  }

  const Shape shape_;
  const int top_, left_;
  int slices_ = 0;
};

}  // namespace scarecrow::cuda
