#include "bindings/arrays.h"

#include <algorithm>

namespace scarecrow::bindings {
namespace {

// Subclasses are left to the Python layer: a masked array is more than its cells.
PyTypeObject* plain_array_type = nullptr;

// Reading a cell from memory, in multiply-adds.
constexpr Index cell_work = 64;

std::optional<Element> element_of(const py::dtype& type) {
  if (type.byteorder() != '=') return {};
  if (type.kind() == 'f' && type.itemsize() == 4) return Element::float32;
  if (type.kind() == 'f' && type.itemsize() == 8) return Element::float64;
  if (type.kind() == 'i' && type.itemsize() == 8) return Element::int64;
  return {};
}

// The three arrays of a CSR matrix, kept alive and checked once.
struct SparseMatrix {
  SparseMatrix(py::array cells, py::array indices, py::array starts, Index columns)
      : arrays{cells, indices, starts},
        sparsity{starts.data(), indices.data(), indices.itemsize() == 8} {
    const auto stored = try_matrix(cells);
    const auto is_vector = [](const py::array& array) {
      return array.ndim() == 1 && (array.flags() & py::array::c_style);
    };
    const bool indexes = py::isinstance<py::array_t<int32_t>>(indices) ||
                         py::isinstance<py::array_t<int64_t>>(indices);
    if (!stored || !indexes || !std::ranges::all_of(arrays, is_vector) ||
        !indices.dtype().equal(starts.dtype()) || starts.size() < 1) {
      throw py::type_error("The engine cannot read this sparse matrix in place.");
    }
    view = {stored->cells, stored->element, starts.size() - 1, columns, 0, &sparsity};
    canonical = is_canonical(view, min(cells.size(), indices.size()));
  }
  SparseMatrix(const SparseMatrix&) = delete;

  const py::array arrays[3];
  const Sparsity sparsity;
  Matrix view;
  bool canonical;
};

Index work_per_row(const Matrix& matrix) {
  if (!matrix.sparsity) return matrix.columns * cell_work;
  return (matrix.sparsity->stored({0, matrix.rows}).size() / max(matrix.rows, 1) + 1) * cell_work;
}

py::tuple summarise(py::handle array, const std::optional<RowArray>& rows) {
  const Matrix matrix = matrix_of(array);
  const Selection selection = selection_of(matrix, rows);
  ColumnSummary summary(matrix, selection);
  in_slices(selection.count, work_per_row(matrix), [&](Range part) { summary.add(part); });
  const auto as_array = [&](const std::vector<double>& values) {
    return py::array_t<double>(matrix.columns, values.data());
  };
  return py::make_tuple(as_array(summary.min), as_array(summary.max), as_array(summary.mean()),
                        as_array(summary.deviation()));
}

// In the logits' own type, since NumPy reduces short rows slowly and the engine has no float64.
template <class Real>
py::array_t<Real> softmax(const py::array_t<Real, py::array::c_style>& logits) {
  const Index rows = logits.shape(0), columns = logits.shape(1);
  py::array_t<Real> probabilities({rows, columns});
  Real* const first = probabilities.mutable_data();
  in_slices(rows, columns * cell_work, [&](Range part) {
    for (Index row = part.begin; row < part.end; ++row) {
      const Real* const from = logits.data() + row * columns;
      Real *const to = first + row * columns, total = 0;
      const Real largest = *std::max_element(from, from + columns);
      for (Index at = 0; at < columns; ++at) total += to[at] = std::exp(from[at] - largest);
      for (Index at = 0; at < columns; ++at) to[at] /= total;
    }
  });
  return probabilities;
}

}  // namespace

std::optional<Matrix> try_matrix(py::handle object, bool flat_is_column) {
  if (Py_TYPE(object.ptr()) != plain_array_type) return {};
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype type = array.dtype();
  const auto element = element_of(type);
  const Index dimensions = array.ndim(), cell_bytes = type.itemsize();
  if (!element || dimensions < 1 || dimensions > 2) return {};

  const bool one_row = dimensions == 1 && !flat_is_column;
  const bool one_column = dimensions == 1 && flat_is_column;
  const Matrix matrix{.cells = static_cast<const char*>(array.data()),
                      .element = *element,
                      .rows = one_row ? 1 : array.shape()[0],
                      .columns = one_column ? 1 : array.shape()[dimensions - 1],
                      .row_bytes = one_row ? 0 : array.strides()[0]};
  const bool contiguous_rows =
      matrix.rows == 0 || matrix.columns <= 1 || array.strides()[dimensions - 1] == cell_bytes;
  const bool aligned =
      ((reinterpret_cast<uintptr_t>(matrix.cells) | matrix.row_bytes) & (cell_bytes - 1)) == 0;
  if (!contiguous_rows || !aligned || matrix.rows > max_rows) return {};
  return matrix;
}

std::optional<Matrix> try_input_matrix(py::handle object, bool flat_is_column) {
  if (Py_TYPE(object.ptr()) == plain_array_type) return try_matrix(object, flat_is_column);
  if (!py::isinstance<SparseMatrix>(object)) return {};
  return object.cast<const SparseMatrix&>().view;
}

void check_dense_for_device(const Matrix& inputs) {
  if (!inputs.sparsity) return;
  throw py::value_error(
      "The CUDA engine does not take sparse inputs. Use device=\"cpu\", or .toarray().");
}

Matrix matrix_of(py::handle object) {
  if (object.is_none()) return {};
  if (const auto matrix = try_input_matrix(object)) return *matrix;
  throw py::type_error("The engine cannot read this array in place.");
}

Data data_of(py::handle inputs, py::handle targets, py::handle weights) {
  return {matrix_of(inputs), matrix_of(targets), matrix_of(weights)};
}

Selection selection_of(const Matrix& matrix, const std::optional<RowArray>& rows) {
  const Selection selection{.count = rows ? rows->size() : matrix.rows,
                            .rows = rows ? rows->data() : nullptr,
                            .shuffle = {}};
  const auto inside = [&](Index row) { return row >= 0 && row < matrix.rows; };
  if (selection.count < 1 || selection.count > max_rows ||
      (rows && !std::all_of(selection.rows, selection.rows + selection.count, inside))) {
    throw py::value_error("The chosen rows are not rows of the data.");
  }
  return selection;
}

RowArray shuffled_rows(const EpochSettings& settings, Selection selection, Index lifetime_epoch,
                       Range positions) {
  settings.set_order(selection, lifetime_epoch);
  RowArray rows(positions.size());
  Index* next = rows.mutable_data();
  for (Index at = positions.begin; at < positions.end; ++at) *next++ = selection.shuffled_row(at);
  return rows;
}

void check(const Matrix& matrix, const char* name, Domain domain, Index classes) {
  in_slices(matrix.rows, work_per_row(matrix),
            [&](Range rows) { check_cells(matrix, rows, name, domain, classes); });
}

void bind_arrays(py::module_& module) {
  plain_array_type = reinterpret_cast<PyTypeObject*>(
      py::object(py::module_::import("numpy").attr("ndarray")).release().ptr());
  bind_enum<Domain>(module, "Domain",
                    {"number", "non_negative", "probability", "distribution", "class_index"});
  module.attr("MAX_ROWS") = max_rows;
  py::class_<SparseMatrix>(module, "SparseMatrix")
      .def(py::init<py::array, py::array, py::array, Index>())
      .def_readonly("is_canonical", &SparseMatrix::canonical);
  module.def("readable", [](py::handle array) { return try_matrix(array).has_value(); });
  module.def("check", [](py::handle array, const char* name, Domain domain, Index classes) {
    check(matrix_of(array), name, domain, classes);
  });
  module.def("summarise", summarise);
  module.def("softmax", softmax<double>).def("softmax", softmax<float>);
}

}  // namespace scarecrow::bindings
