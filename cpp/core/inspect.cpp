#include "core/inspect.h"

#include <algorithm>
#include <cfloat>
#include <cstdio>
#include <stdexcept>

namespace scarecrow {
namespace {

std::string text(double value) {
  if (std::isnan(value)) return "NaN";
  char digits[32];
  std::snprintf(digits, sizeof digits, "%.8g", value);
  return digits;
}

std::string remedy(double value, Domain domain, Index classes) {
  if (std::isnan(value)) return "Fill in the missing value or drop the row.";
  if (std::isinf(value)) return "Every value must be finite.";
  if (std::abs(value) > FLT_MAX) return "That is too large for float32; rescale the column.";
  if (domain == Domain::non_negative) return "It must not be negative.";
  if (domain == Domain::class_index) {
    return "A class index for " + std::to_string(classes) +
           " outputs is a whole number from 0 to " + std::to_string(classes - 1) + ".";
  }
  return "This loss takes probabilities, from 0 to 1. For other numbers, use loss=\"mse\".";
}

// Has no early exit, so that it vectorises. NaN fails both comparisons.
template <class Cell>
bool all_within(const Cell* cells, Index count, float low, float high) {
  using Compared = std::conditional_t<std::is_same_v<Cell, float>, float, double>;
  int outside = 0;
  for (Index cell = 0; cell < count; ++cell) {
    const auto value = static_cast<Compared>(cells[cell]);
    outside |= !((value >= low) & (value <= high));
  }
  return !outside;
}

template <class Cell>
bool all_whole(const Cell* cells, Index count) {
  return std::all_of(cells, cells + count, [](Cell value) {
    return static_cast<Cell>(static_cast<Index>(value)) == value;
  });
}

template <class Cell>
void check_sums(const Matrix& matrix, Range rows, const char* name) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    double sum = 0;
    for (Index column = 0; column < matrix.columns; ++column) sum += matrix.row<Cell>(row)[column];
    // Loose enough for probabilities that were written down with two decimals.
    if (std::abs(sum - 1) <= 0.02) continue;
    throw std::invalid_argument(
        "Row " + std::to_string(row) + " of " + name + " sums to " + text(sum) +
        ", but cross_entropy takes rows that sum to 1. For several labels a row, use a sigmoid "
        "output and binary_cross_entropy.");
  }
}

}  // namespace

void check_cells(const Matrix& matrix, Range rows, const char* name, Domain domain, Index classes) {
  const float low = domain == Domain::number ? -FLT_MAX : 0;
  float high = FLT_MAX;
  if (domain == Domain::probability || domain == Domain::distribution) high = 1;
  if (domain == Domain::class_index) high = static_cast<float>(classes - 1);

  matrix.visit([&]<class Cell>(Cell) {
    const auto allowed = [&](const Cell* cells, Index count) {
      return all_within(cells, count, low, high) &&
             (domain != Domain::class_index || all_whole(cells, count));
    };
    const auto refuse = [&](Index row, Index column, double value) {
      throw std::invalid_argument(std::string(name) + " has " + text(value) + " at row " +
                                  std::to_string(row) + ", column " + std::to_string(column) +
                                  ". " + remedy(value, domain, classes));
    };
    if (matrix.sparsity) {
      const Range stored = matrix.sparsity->stored(rows);
      if (allowed(matrix.row<Cell>(0) + stored.begin, stored.size())) return;
      for (Index row = rows.begin; row < rows.end; ++row) {
        matrix.for_each_stored(row, [&](Index column, double value) {
          if (!all_within(&value, 1, low, high)) refuse(row, column, value);
        });
      }
      return;
    }
    const bool packed = matrix.row_bytes == matrix.columns * Index{sizeof(Cell)};
    const bool clean =
        packed && allowed(matrix.row<Cell>(rows.begin), rows.size() * matrix.columns);
    for (Index row = rows.begin; !clean && row < rows.end; ++row) {
      const Cell* cells = matrix.row<Cell>(row);
      if (allowed(cells, matrix.columns)) continue;
      Index column = 0;
      while (column + 1 < matrix.columns && allowed(cells + column, 1)) ++column;
      refuse(row, column, static_cast<double>(cells[column]));
    }
    if (domain == Domain::distribution) check_sums<Cell>(matrix, rows, name);
  });
}

bool is_canonical(const Matrix& matrix, Index stored_count) {
  const Sparsity where = *matrix.sparsity;
  bool ascending = true, inside = true;
  for (Index row = 0; inside && row < matrix.rows; ++row) {
    const auto [begin, end] = where.stored({row, row + 1});
    inside = 0 <= begin && begin <= end && end <= stored_count;
    for (Index at = begin, previous = -1, last = inside ? end : begin; at < last; ++at) {
      const Index column = where.column(at);
      inside &= (column >= 0) & (column < matrix.columns);
      ascending &= column > previous;
      previous = column;
    }
  }
  if (!inside) throw std::invalid_argument("The sparse matrix has indices outside its shape.");
  return ascending;
}

ColumnSummary::ColumnSummary(const Matrix& matrix, const Selection& selection)
    : matrix_(matrix),
      selection_(selection),
      origin_(matrix.columns),
      sum_(matrix.columns),
      squares_(matrix.columns),
      stored_(matrix.sparsity ? matrix.columns : 0) {
  for_each_cell(selection.row(0), [&](Index column, double value) { origin_[column] = value; });
  min = max = origin_;
}

template <class Body>
void ColumnSummary::for_each_cell(Index row, const Body& body) {
  if (matrix_.sparsity) return matrix_.for_each_stored(row, body);
  matrix_.visit([&]<class Cell>(Cell) {
    const Cell* cells = matrix_.row<Cell>(row);
    for (Index column = 0; column < matrix_.columns; ++column) {
      body(column, static_cast<double>(cells[column]));
    }
  });
}

void ColumnSummary::add(Range positions) {
  const auto include = [&](Index column, double value, double times = 1) {
    const double offset = value - origin_[column];
    min[column] = std::min(min[column], value);
    max[column] = std::max(max[column], value);
    sum_[column] += times * offset;
    squares_[column] += times * offset * offset;
  };
  for (Index position = positions.begin; position < positions.end; ++position) {
    const Index row = selection_.row(position);
    for_each_cell(row, include);
    if (matrix_.sparsity) for_each_cell(row, [&](Index column, double) { ++stored_[column]; });
  }
  if (positions.end < selection_.count) return;
  for (Index column = 0; column < std::ssize(stored_); ++column) {
    const Index zeros = selection_.count - stored_[column];
    if (zeros > 0) include(column, 0, static_cast<double>(zeros));
  }
}

std::vector<double> ColumnSummary::mean() const {
  std::vector<double> means = origin_;
  for (size_t column = 0; column < means.size(); ++column) {
    means[column] += sum_[column] / selection_.count;
  }
  return means;
}

std::vector<double> ColumnSummary::deviation() const {
  std::vector<double> deviations;
  for (size_t column = 0; column < sum_.size(); ++column) {
    const double mean = sum_[column] / selection_.count;
    deviations.push_back(
        std::sqrt(std::max(0.0, squares_[column] / selection_.count - mean * mean)));
  }
  return deviations;
}

}  // namespace scarecrow
