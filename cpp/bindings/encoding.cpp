// The loops of encoding a table that NumPy runs slowly. python/scarecrow/tabular/ has their use.
#include <cmath>

#include "bindings/engine.h"
#include "bindings/key_index.h"

namespace scarecrow::bindings {
namespace {

using DoubleArray = py::array_t<double, py::array::c_style>;

constexpr Index block_rows = 64;  // a block's part of the matrix stays in L1

// NaN gives `low`.
double clamped(double value, double low, double high) {
  return math::minimum(math::maximum(value, low), high);
}

// See `Number` in tabular/encoders.py. A position of -1 is an input that the column does not have.
struct NumberEncoder {
  std::vector<double> knots, ranks;
  double centre, spread, soft_limit;
  Index rank_position, missing_position, scaled_position;

  // Writes a block of rows, a step at a time for all of them, so that no step waits for another.
  void encode(const double* given, Index count, float* rows, Index width) const {
    double values[block_rows];
    for (Index row = 0; row < count; ++row)
      values[row] = std::isnan(given[row]) ? centre : given[row];
    const auto write = [&](Index position, const auto& input) {
      if (position < 0) return;
      float inputs[block_rows];
      for (Index row = 0; row < count; ++row) inputs[row] = static_cast<float>(input(row));
      for (Index row = 0; row < count; ++row) rows[row * width + position] = inputs[row];
    };
    write(missing_position, [&](Index row) { return std::isnan(given[row]); });
    write(scaled_position, [&](Index row) {
      const double scaled = clamped((values[row] - centre) / spread, -1e6, 1e6);
      return scaled * soft_limit / std::sqrt(soft_limit * soft_limit + scaled * scaled);
    });
    if (rank_position < 0) return;
    // A binary search without a branch, since none could be predicted.
    size_t below[block_rows] = {};
    for (size_t left = knots.size() - 1; left > 1; left -= left / 2) {
      for (Index row = 0; row < count; ++row) {
        below[row] += left / 2 * (knots[below[row] + left / 2] <= values[row]);
      }
    }
    write(rank_position, [&](Index row) {
      const double *const knot = &knots[below[row]], *const rank = &ranks[below[row]];
      // In halves, since a difference can overflow.
      const double share = (values[row] / 2 - knot[0] / 2) / (knot[1] / 2 - knot[0] / 2);
      return (rank[0] + clamped(share, 0, 1) * (rank[1] - rank[0]) - 0.5) * std::sqrt(12.0);
    });
  }
};

struct NumberEncoders {
  std::vector<NumberEncoder> all;

  void add(std::vector<double> knots, std::vector<double> ranks, double centre, double spread,
           double soft_limit, Index rank, Index missing, Index scaled) {
    if (rank >= 0 && (knots.size() < 2 || knots.size() != ranks.size())) {
      throw py::value_error("A quantile transform needs at least two knots, each with a rank.");
    }
    all.push_back(
        {std::move(knots), std::move(ranks), centre, spread, soft_limit, rank, missing, scaled});
  }

  void encode(const std::vector<DoubleArray>& columns, FloatArray matrix, int threads) const {
    const Index rows = matrix.shape(0), width = matrix.shape(1);
    bool fits = columns.size() == all.size();
    for (size_t at = 0; fits && at < all.size(); ++at) {
      const NumberEncoder& each = all[at];
      fits = columns[at].size() == rows &&
             std::max({each.rank_position, each.missing_position, each.scaled_position}) < width;
    }
    if (!fits) throw py::value_error("The columns do not fit the encoders or the matrix.");
    float* const cells = matrix.mutable_data();
    constexpr Index cell_work = 300;
    in_parallel(rows, std::ssize(all) * cell_work, threads, [&](Range slice) {
      for_each_range(slice, block_rows, [&](Range block) {
        for (size_t at = 0; at < all.size(); ++at) {
          all[at].encode(columns[at].data() + block.begin, block.size(),
                         cells + block.begin * width, width);
        }
      });
    });
  }
};

RowArray positions_of(const KeyIndex& index, const RowArray& keys, int threads) {
  constexpr Index key_work = 300;
  RowArray positions(std::vector<py::ssize_t>(keys.shape(), keys.shape() + keys.ndim()),
                     keys.data());
  Index* const first = positions.mutable_data();
  in_parallel(keys.size(), key_work, threads,
              [&](Range part) { index.find({first + part.begin, first + part.end}); });
  return positions;
}

}  // namespace

void bind_encoding(py::module_& module) {
  py::class_<NumberEncoders>(module, "NumberEncoders")
      .def(py::init<>())
      .def("add", &NumberEncoders::add)
      .def("encode", &NumberEncoders::encode, py::arg(), py::arg().noconvert(), py::arg());
  py::class_<KeyIndex>(module, "KeyIndex")
      .def(py::init([](const RowArray& keys) {
        return KeyIndex({keys.data(), static_cast<size_t>(keys.size())});
      }))
      .def("find", positions_of);
}

}  // namespace scarecrow::bindings
