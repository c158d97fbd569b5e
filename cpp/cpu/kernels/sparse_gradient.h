// A gradient that is given as terms: summing it, and updating only its rows.
#pragma once

#include "cpu/kernels/update.h"

namespace scarecrow::cpu {
namespace {

// Calls `body(term, first, count, gradient)` for each row, with its first term, and for each of its
// vectors in `columns`. The terms are added in order, as a dense gradient's rows are.
template <class Body>
SCARECROW_INLINE void for_each_row_vector(const Terms& terms, Range columns, Body&& body) {
  for (const Term *term = terms.first, *next; term < terms.last; term = next) {
    for (next = term + 1; next < terms.last && next->row == term->row;) ++next;
    for (Index first = columns.begin; first < columns.end; first += lanes) {
      const Index count = min(lanes, columns.end - first);
      Lanes sum{};
      for (const Term* each = term; each < next; ++each) {
        const Lanes deltas = load_first(terms.deltas + each->source * terms.width + first, count);
        sum = multiply_add(splat(each->factor), deltas, sum);
      }
      body(term, first, count, sum);
    }
  }
}

void sparse_gradient(const Block& block, const Terms& terms, float* to, Index pitch, bool add) {
  for (Index segment = 0; !add && segment < block.segments; ++segment) {
    for (Index at = 0; at < block.length; at += lanes) store(to + segment * pitch + at, Lanes{});
  }
  const Range neurons{block.neuron, min(block.neuron + block.segments * lanes, terms.width)};
  for_each_row_vector(terms, neurons,
                      [&](const Term* term, Index first, Index count, Lanes sum)
                          SCARECROW_INLINE_LAMBDA {
                            float* const row = to + (first - neurons.begin) / lanes * pitch +
                                               (term->row - block.features.begin) * count;
                            store_first(row, add ? load_first(row, count) + sum : sum, count);
                          });
}

double sum_row_squares(const Terms& terms) {
  double total = 0;
  for_each_row_vector(terms, {0, terms.width}, [&](const Term*, Index, Index, Lanes sum) {
    float values[lanes];
    store(values, sum);
    total += sum_squares(values, lanes, 1, 0);
  });
  return total;
}

template <class Optimizer>
bool update_rows_by(const Update planes, const WeightRows rows, const Terms terms) {
  const math::Coefficients with = *planes.coefficients;
  const bool regularised = with.regularises();
  LaneBits non_finite{};
  const auto apply = [&](const Term* term, Index first, Index count,
                         Lanes gradient) SCARECROW_INLINE_LAMBDA {
    if (term + tuning::prefetch_terms < terms.last) {
      const Index ahead = rows.at(term[tuning::prefetch_terms].row, first);
      __builtin_prefetch(planes.weights + ahead, 1);
      UNROLLED_FOR (i, math::plane_count<Optimizer>) __builtin_prefetch(planes.state[i] + ahead, 1);
    }
    const Index slot = term->backup_slot;
    float* const backup = slot < 0 ? nullptr : planes.backup + slot * terms.width + first;
    non_finite |= update_vector<Optimizer, true>(planes, with, regularised, backup, gradient,
                                                 rows.at(term->row, first), count);
  };
  for_each_row_vector(terms, {0, terms.width}, apply);
  return sum_lanes(math::from_bits(non_finite)) == 0;
}

bool update_rows(const Update& planes, const WeightRows& rows, const Terms& terms) {
  bool finite = true;
  math::Optimizers::visit(planes.optimizer, [&]<class Optimizer>(Optimizer) {
    finite = update_rows_by<Optimizer>(planes, rows, terms);
  });
  return finite;
}

}  // namespace
}  // namespace scarecrow::cpu
