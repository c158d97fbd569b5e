// The two loops of encoding a table that NumPy runs slowly. python/scarecrow/tabular/ has their
// use.
#include <bit>
#include <cmath>

#include "bindings/engine.h"

namespace scarecrow::bindings {
namespace {

using DoubleArray = py::array_t<double, py::array::c_style>;

// See `Number` in tabular/encoders.py. A position of -1 is an input that the column does not have.
struct NumberEncoder {
  std::vector<double> knots, ranks;
  double centre, spread, soft_limit;
  Index rank_position, missing_position, scaled_position;

  // Linear between the knots. The search has no branch, since none could be predicted.
  double rank_of(double value) const {
    value = std::clamp(value, knots.front(), knots.back());
    size_t below = 0;
    for (size_t count = knots.size() - 1; count > 1; count -= count / 2) {
      below += knots[below + count / 2] <= value ? count / 2 : 0;
    }
    // In halves, since a difference can overflow.
    const double share = (value / 2 - knots[below] / 2) / (knots[below + 1] / 2 - knots[below] / 2);
    return ranks[below] + (share > 0 ? share : 0) * (ranks[below + 1] - ranks[below]);
  }

  void encode(double value, float* row) const {
    if (missing_position >= 0) row[missing_position] = std::isnan(value);
    value = std::isnan(value) ? centre : value;
    if (scaled_position >= 0) {
      const double scaled = std::clamp((value - centre) / spread, -1e6, 1e6);
      row[scaled_position] = scaled / std::sqrt(1 + scaled * scaled / (soft_limit * soft_limit));
    }
    if (rank_position >= 0) row[rank_position] = (rank_of(value) - 0.5) * std::sqrt(12.0);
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

  void encode(const std::vector<DoubleArray>& columns, FloatArray matrix) const {
    const Index rows = matrix.shape(0), width = matrix.shape(1);
    bool fits = columns.size() == all.size();
    for (size_t at = 0; fits && at < all.size(); ++at) {
      const NumberEncoder& each = all[at];
      fits = columns[at].size() == rows &&
             std::max({each.rank_position, each.missing_position, each.scaled_position}) < width;
    }
    if (!fits) throw py::value_error("The columns do not fit the encoders or the matrix.");
    float* const cells = matrix.mutable_data();
    constexpr Index block_rows = 64, cell_work = 200;  // a block's part of the matrix stays in L1
    in_slices(rows, std::ssize(all) * cell_work, [&](Range slice) {
      for_each_range(slice, block_rows, [&](Range block) {
        for (size_t at = 0; at < all.size(); ++at) {
          const double* const values = columns[at].data();
          for (Index row = block.begin; row < block.end; ++row) {
            all[at].encode(values[row], cells + row * width);
          }
        }
      });
    });
  }
};

// A hash table with linear probing. A binary search would miss the cache at most of its steps.
class KeyIndex {
 public:
  explicit KeyIndex(const RowArray& keys) : slots_(std::bit_ceil<size_t>(2 * keys.size() + 2)) {
    for (Index at = 0; at < keys.size(); ++at)
      slots_[slot_of(keys.data()[at])] = {keys.data()[at], at};
  }

  // Each key's position among those given, or -1.
  RowArray find(const RowArray& keys) const {
    RowArray positions(std::vector<py::ssize_t>(keys.shape(), keys.shape() + keys.ndim()));
    std::transform(keys.data(), keys.data() + keys.size(), positions.mutable_data(),
                   [&](Index key) { return slots_[slot_of(key)].position; });
    return positions;
  }

 private:
  struct Slot {
    Index key = 0, position = -1;
  };

  size_t slot_of(Index key) const {
    size_t slot =
        static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15u >> std::countl_zero(slots_.size() - 1);
    while (slots_[slot].position >= 0 && slots_[slot].key != key)
      slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  std::vector<Slot> slots_;
};

}  // namespace

void bind_encoding(py::module_& module) {
  py::class_<NumberEncoders>(module, "NumberEncoders")
      .def(py::init<>())
      .def("add", &NumberEncoders::add)
      .def("encode", &NumberEncoders::encode, py::arg(), py::arg().noconvert());
  py::class_<KeyIndex>(module, "KeyIndex")
      .def(py::init<const RowArray&>())
      .def("find", &KeyIndex::find);
}

}  // namespace scarecrow::bindings
