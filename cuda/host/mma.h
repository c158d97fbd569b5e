// The stand-in's WMMA, for 16 by 16 fragments in shared memory. A lane has half a row of the sums,
// and the operands that those need. It checks what CUDA's guide demands of an address.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <type_traits>

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

template <class Use, int M, int N, int K, class Cell, class Layout = void>
  requires(M == 16 && N == 16 && K == 16)
struct fragment {
  static constexpr int rows = std::is_same_v<Use, matrix_b> ? 16 : 1;
  static constexpr int columns = std::is_same_v<Use, matrix_a> ? 16 : 8;
  static unsigned top() { return rows == 16 ? 0 : threadIdx.x % 32 / 2; }
  static unsigned left() { return columns == 16 ? 0 : threadIdx.x % 2 * 8; }

  float cells[rows][columns];
};

using Sums = fragment<accumulator, 16, 16, 16, float>;

// The whole warp must come, with the same address.
template <class Cell>
void check_address(const Cell* start, unsigned pitch) {
  assume_shared(start);
  const auto offset = static_cast<double>(reinterpret_cast<const char*>(start) - shared_memory());
  require(reinterpret_cast<uintptr_t>(start) % 32 == 0 && pitch * sizeof(Cell) % 16 == 0 &&
          exchange_in_warp(offset, 31) == offset);
}

inline void fill_fragment(Sums& sums, float value) { std::ranges::fill(sums.cells[0], value); }

// For kernels/instructions.h.
template <class Use, class Cell, class Layout>
void load_fragment(fragment<Use, 16, 16, 16, Cell, Layout>& to, const Cell* from, unsigned pitch) {
  check_address(from, pitch);
  const unsigned down = std::is_same_v<Layout, row_major> ? pitch : 1, along = pitch + 1 - down;
  from += to.top() * down + to.left() * along;
  for (int i = 0; i < to.rows; ++i) {
    for (int j = 0; j < to.columns; ++j) to.cells[i][j] = float{from[i * down + j * along]};
  }
}

inline void store_matrix_sync(float* to, const Sums& sums, unsigned pitch, layout_t) {
  check_address(to, pitch);
  std::ranges::copy(sums.cells[0], to + sums.top() * pitch + sums.left());
}

template <class Cell, class LayoutA, class LayoutB>
void mma_sync(Sums& to, const fragment<matrix_a, 16, 16, 16, Cell, LayoutA>& a,
              const fragment<matrix_b, 16, 16, 16, Cell, LayoutB>& b, const Sums& from) {
  Sums sums = from;
  for (int s = 0; s < 16; ++s) {
    for (int j = 0; j < 8; ++j) sums.cells[0][j] += a.cells[0][s] * b.cells[s][j];
  }
  to = sums;
}

}  // namespace nvcuda::wmma
