// NumPy arrays as matrices, in place.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <optional>

#include "bindings/interpreter.h"
#include "core/progress.h"

namespace scarecrow::bindings {

using FloatArray = py::array_t<float, py::array::c_style>;
using RowArray = py::array_t<Index, py::array::c_style>;

// Nothing, unless the object is a plain NumPy array that kernels can read where it is. A 1-D array
// is a column if `flat_is_column`, and otherwise one row.
std::optional<Matrix> try_matrix(py::handle object, bool flat_is_column = true);
// Likewise, but it may also be a `SparseMatrix`, as only inputs may.
std::optional<Matrix> try_input_matrix(py::handle object, bool flat_is_column = true);
void check_dense_for_device(const Matrix& inputs);

// For arrays that the Python layer has prepared. None gives an absent matrix.
Matrix matrix_of(py::handle object);
Data data_of(py::handle inputs, py::handle targets, py::handle weights);

// All of a matrix's rows, or those listed.
Selection selection_of(const Matrix& matrix, const std::optional<RowArray>& rows);

// The row numbers at some positions of a selection, in an epoch's order.
RowArray shuffled_rows(const EpochSettings&, Selection, Index lifetime_epoch, Range positions);

// Raises ValueError at the first cell outside the domain.
void check(const Matrix& matrix, const char* name, Domain domain = Domain::number,
           Index classes = 0);

void bind_arrays(py::module_& module);

}  // namespace scarecrow::bindings
