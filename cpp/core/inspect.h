// Single passes over the caller's data that need no copy of it.
#pragma once

#include <string>
#include <vector>

#include "core/table.h"

namespace scarecrow {

// What the cells of a table may hold, besides being finite in float32.
enum class Domain { number, non_negative, probability, distribution, class_index };

// Throws std::invalid_argument, naming the first cell of `rows` that is outside the domain.
void check_cells(const Table& table, Range rows, const char* name, Domain domain = Domain::number,
                 Index classes = 0);

class ColumnSummary {
 public:
  ColumnSummary(const Table& table, const Selection& selection);
  void add(Range positions);

  // Each is [columns].
  std::vector<double> lowest, highest;
  std::vector<double> mean() const;
  std::vector<double> deviation() const;

 private:
  const Table table_;
  const Selection selection_;
  // Sums are taken about the first row, so that a large offset cancels before it is squared.
  std::vector<double> origin_, sum_, squares_;
};

}  // namespace scarecrow
