#include "cpu/sparse_gradient.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/ops/embedding.h"
#include "cpu/network.h"

namespace scarecrow::cpu {

SparseGradient::SparseGradient(const Kernels& kernels, const Operation& operation)
    : layer(operation), rows(weight_rows(kernels, operation)), kernels_(kernels) {}

void SparseGradient::clear() {
  terms_.clear();
  sources_ = 0;
}

void SparseGradient::add(const Pass& pass, std::span<const Tile> tiles) {
  const bool embeds = layer.kind != Kind::dense;
  const ops::EmbeddingShape shape = layer.attributes;
  const Index passed = embeds ? ops::Embedding::passed_inputs(layer) : 0;
  const Index sources_per_row = embeds ? shape.columns : 1;
  Pass copying;
  for (const Tile& tile : tiles) {
    const Index first = sources_;
    sources_ += tile.rows * sources_per_row;
    deltas_.resize(max(std::ssize(deltas_), sources_ * rows.width));
    const Readout readout{layer.output.deltas + passed,
                          sources_per_row * rows.width,
                          &deltas_[first * rows.width],
                          {}};
    copying.origin = tile.position;
    copying.readouts = {&readout, 1};
    kernels_.scatter(copying, tile);

    const auto add_term = [&](Index row, Index source, double value) {
      const auto factor = static_cast<float>(value);
      if (row < 0 || factor == 0) return;
      terms_.push_back({static_cast<uint32_t>(row), static_cast<uint32_t>(first + source), factor});
    };
    for (Index row = 0; row < tile.rows; ++row) {
      if (layer.reads_sparse_inputs) {
        pass.data.inputs.for_each_stored(
            pass.selection.shuffled_row(tile.position + row),
            [&](Index column, double value) { add_term(column, row, value); });
        continue;
      }
      for (Index column = 0; column < layer.input.width - passed; ++column) {
        const float value = tile.at(layer.input.values + passed + column)[row];
        embeds ? add_term(ops::Embedding::level_of(value, shape), row * shape.columns + column, 1)
               : add_term(column, row, value);
      }
    }
  }
}

void SparseGradient::add(const float* gradient) {
  deltas_.resize(sources_ * rows.width);
  for (uint32_t row = 0; row < rows.count; ++row, gradient += rows.width) {
    if (std::all_of(gradient, gradient + rows.width, [](float g) { return g == 0; })) continue;
    deltas_.insert(deltas_.end(), gradient, gradient + rows.width);
    terms_.push_back({row, static_cast<uint32_t>(sources_++), 1});
  }
}

// A radix sort, from the least significant byte.
void SparseGradient::sort() {
  spare_.resize(terms_.size());
  for (int shift = 0; (rows.count - 1) >> shift > 0; shift += 8) {
    const auto digit = [shift](const Term& term) { return (term.row >> shift) & 255; };
    size_t starts[257] = {};
    for (const Term& term : terms_) ++starts[digit(term) + 1];
    std::partial_sum(starts, starts + 256, starts);
    for (const Term& term : terms_) spare_[starts[digit(term)]++] = term;
    terms_.swap(spare_);
  }
}

Terms SparseGradient::of_rows(Range range) const {
  const auto find = [&](Index row) {
    return std::to_address(std::ranges::lower_bound(terms_, row, {}, &Term::row));
  };
  return {find(range.begin), find(range.end), deltas_.data(), rows.width};
}

Terms SparseGradient::part(Index number) const {
  const auto row_at = [&](Index part) -> Index {
    return part < part_count() ? terms_[part * tuning::sparse_part].row : rows.count;
  };
  return of_rows({row_at(number), row_at(number + 1)});
}

}  // namespace scarecrow::cpu
