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

py::tuple summarise(py::handle array, const std::optional<RowArray>& rows) {
  const Matrix matrix = matrix_of(array);
  const Selection selection = selection_of(matrix, rows);
  ColumnSummary summary(matrix, selection);
  in_slices(selection.count, matrix.columns * cell_work, [&](Range part) { summary.add(part); });
  const auto as_array = [&](const std::vector<double>& values) {
    return py::array_t<double>(matrix.columns, values.data());
  };
  return py::make_tuple(as_array(summary.min), as_array(summary.max), as_array(summary.mean()),
                        as_array(summary.deviation()));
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

Matrix matrix_of(py::handle object) {
  if (object.is_none()) return {};
  if (const auto matrix = try_matrix(object)) return *matrix;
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
  in_slices(matrix.rows, matrix.columns * cell_work,
            [&](Range rows) { check_cells(matrix, rows, name, domain, classes); });
}

void bind_arrays(py::module_& module) {
  plain_array_type = reinterpret_cast<PyTypeObject*>(
      py::object(py::module_::import("numpy").attr("ndarray")).release().ptr());
  bind_enum<Domain>(module, "Domain",
                    {"number", "non_negative", "probability", "distribution", "class_index"});
  module.attr("MAX_ROWS") = max_rows;
  module.def("readable", [](py::handle array) { return try_matrix(array).has_value(); });
  module.def("check", [](py::handle array, const char* name, Domain domain, Index classes) {
    check(matrix_of(array), name, domain, classes);
  });
  module.def("summarise", summarise);
}

}  // namespace scarecrow::bindings
