// Single passes over the caller's data that need no copy of it.
#pragma once

#include <string>
#include <vector>

#include "core/matrix.h"

namespace scarecrow {

// What the cells of a matrix may hold, besides being finite in float32.
enum class Domain { number, non_negative, probability, distribution, class_index };

// Throws std::invalid_argument, naming the first cell of `rows` that is outside the domain.
void check_cells(const Matrix& matrix, Range rows, const char* name, Domain domain = Domain::number,
                 Index classes = 0);

// Whether each row of a sparse matrix has ascending columns. Throws std::invalid_argument if its
// indices lead outside its shape or its stored cells.
bool is_canonical(const Matrix& matrix, Index stored_count);

class ColumnSummary {
 public:
  ColumnSummary(const Matrix& matrix, const Selection& selection);
  // Takes the positions in order.
  void add(Range positions);

  // Each is [columns].
  std::vector<double> min, max;
  std::vector<double> mean() const;
  std::vector<double> deviation() const;

 private:
  template <class Body>
  void for_each_cell(Index row, const Body& body);

  const Matrix matrix_;
  const Selection selection_;
  // Sums are of the data shifted by its first row, so that a large offset cancels before squaring.
  std::vector<double> origin_, sum_, squares_;
  std::vector<Index> stored_;  // how many cells of each column of a sparse matrix
};

}  // namespace scarecrow
