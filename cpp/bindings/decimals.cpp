// Reading the plainest numbers in a column of text, under a decimal point and under a comma at
// once. `number_readings` in tabular/numbers.py defines the answers, and reads every other
// spelling.
#include <charconv>
#include <cmath>
#include <string_view>

#include "bindings/engine.h"

namespace scarecrow::bindings {
namespace {

constexpr double powers_of_ten[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

// Correctly rounded, or NaN. Some standard libraries cannot do this yet.
double parse([[maybe_unused]] std::string_view text) {
  double value = NAN;
#if defined(__cpp_lib_to_chars)
  char copy[64];
  if (text.size() >= sizeof copy - 1) return NAN;
  char* const end = std::replace_copy(text.begin(), text.end(), copy, ',', '.');
  if (std::from_chars(copy, end, value).ptr != end) return NAN;
#endif
  return value;
}

// Takes a sign, digits, and perhaps a mark with more digits. An exponent may follow, if the mark
// cannot also separate thousands. Returns false for anything else.
bool read_decimal(std::string_view text, double& with_point, double& with_comma) {
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  size_t at = 0;
  uint64_t digits = 0;
  const auto take_digits = [&] {
    const size_t first = at;
    for (; at < text.size() && text[at] >= '0' && text[at] <= '9'; ++at) {
      digits = 10 * digits + (text[at] - '0');
    }
    return at - first;
  };
  const size_t whole = take_digits();
  const char mark = at < text.size() && (text[at] == '.' || text[at] == ',') ? text[at++] : 0;
  const size_t decimals = mark ? take_digits() : 0;
  const bool groups = decimals == 3 && whole <= 3 && text[0] != '0';
  if (whole == 0 || (mark && decimals == 0) || (groups && at < text.size())) return false;
  // Fifteen digits and their power of ten are both exact, so their quotient is correctly rounded.
  const bool is_short = at == text.size() && whole + decimals <= 15;
  const double value =
      is_short ? static_cast<double>(digits) / powers_of_ten[decimals] : parse(text);
  if (std::isnan(value)) return false;
  const double otherwise = groups ? static_cast<double>(digits) : mark ? NAN : value;
  with_point = sign * (mark == ',' ? otherwise : value);
  with_comma = sign * (mark == ',' ? value : otherwise);
  return true;
}

// Returns readings [2, cells], and the positions of the cells that are neither plain nor empty.
py::tuple read_decimals(const py::buffer& text, const RowArray& ends) {
  const py::buffer_info bytes = text.request();
  const std::string_view all(static_cast<const char*>(bytes.ptr), bytes.size * bytes.itemsize);
  const Index count = ends.size() - 1, *const end = ends.data();
  py::array_t<double> readings({Index{2}, count});
  double* const values = readings.mutable_data();
  std::vector<Index> others;
  in_slices(count, 1000, [&](Range cells) {
    for (Index at = cells.begin; at < cells.end; ++at) {
      std::string_view cell = all.substr(end[at], end[at + 1] - end[at]);
      while (cell.starts_with(' ')) cell.remove_prefix(1);
      values[at] = values[count + at] = NAN;
      if (!cell.empty() && !read_decimal(cell, values[at], values[count + at]))
        others.push_back(at);
    }
  });
  return py::make_tuple(readings, RowArray(std::ssize(others), others.data()));
}

}  // namespace

void bind_decimals(py::module_& module) { module.def("read_decimals", read_decimals); }

}  // namespace scarecrow::bindings
