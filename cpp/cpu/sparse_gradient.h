// The gradient of weights of which a batch reads only some rows: a dense layer's on sparse inputs,
// or an embedding's. It is kept as terms, so it costs what the batch does and not what the table
// does.
#pragma once

#include <span>

#include "cpu/kernels.h"

namespace scarecrow::cpu {

class SparseGradient {
 public:
  SparseGradient(const Kernels& kernels, const Operation& layer);

  const Operation& layer;
  const WeightRows rows;

  void clear();
  // Takes the terms of tiles that have been through the backward pass.
  void add(const Pass& pass, std::span<const Tile> tiles);
  // Takes the rows that are not all zero, from a row-major gradient of the whole tensor.
  void add(const float* gradient);
  // The sort is stable, so each row's terms stay in the batch's order.
  void sort();

  // These need sorted terms. The parts depend only on the terms, so sums may be grouped by them.
  Terms of_rows(Range range) const;
  Index part_count() const { return divide_up(std::ssize(terms_), tuning::sparse_part); }
  Terms part(Index number) const;
  std::span<Term> terms() { return terms_; }

 private:
  const Kernels& kernels_;
  std::vector<Term> terms_, spare_;
  std::vector<float> deltas_;  // [sources, rows.width]
  Index sources_ = 0;
};

}  // namespace scarecrow::cpu
