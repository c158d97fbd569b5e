#include "cpu/network.h"

#include <algorithm>

#include "cpu/dispatch.h"

namespace scarecrow::cpu {
namespace {

// Calls `move(offset in the plane, offset in the public order, count)` for each contiguous run.
template <class Move>
void for_each_run(const Network& network, Range tensors, const Move& move) {
  const Index lanes = network.kernels.lanes;
  Index flat = 0;
  for (Index number = tensors.begin; number < tensors.end; ++number) {
    const Tensor& tensor = network.plan.tensors.at(number);
    const Index rows = most(tensor.rows, 1);
    for (Index first = 0; first < tensor.columns; first += lanes) {
      const Index width = least(lanes, tensor.columns - first);
      for (Index row = 0; row < rows; ++row) {
        move(tensor.offset + first * rows + row * width, flat + row * tensor.columns + first,
             width);
      }
    }
    flat += tensor.size();
  }
}

}  // namespace

ColumnScaling::ColumnScaling(std::vector<double> centres, std::vector<double> spreads)
    : centre(std::move(centres)), spread(std::move(spreads)) {
  for (const double value : spread) inverse.push_back(1 / value);
}

Scaling ColumnScaling::view() const {
  return centre.empty() ? Scaling{} : Scaling{centre.data(), spread.data(), inverse.data()};
}

Network::Network(Index inputs, std::vector<LayerSpec> specs)
    : kernels(current_kernels()),
      layers(std::move(specs)),
      plan(inputs, layers, Style::fused),
      tensors(plan.tensors.size()) {
  create(Plane::weights);
}

float* Network::create(Plane which) {
  if (!plane(which)) planes_[static_cast<int>(which)] = Floats(plan.plane_size);
  return plane(which);
}

void Network::copy(Plane from, Plane to) { std::copy_n(plane(from), plan.plane_size, create(to)); }

void Network::restore(Plane from) {
  for (size_t number = 0; number < tensors.size(); ++number) {
    // An update neither changes nor backs up a frozen tensor.
    if (from == Plane::backup && tensors[number].frozen) continue;
    const auto [begin, end] = plan.tensors[number].extent();
    std::copy(plane(from) + begin, plane(from) + end, plane(Plane::weights) + begin);
  }
  clear_moments();
}

void Network::adopt(int formula) {
  if (formula != formula_) clear_moments();
  for (int moment = 0; moment < Rule{.formula = formula}.moments(); ++moment) {
    create(moment_plane(moment));
  }
  formula_ = formula;
}

void Network::clear_moments() {
  discard(Plane::first_moment);
  discard(Plane::second_moment);
  for (TensorState& tensor : tensors) tensor.updates = 0;
  formula_ = -1;
}

Index Network::count_parameters(Range range) const {
  Index count = 0;
  for (Index number = range.begin; number < range.end; ++number) {
    count += plan.tensors.at(number).size();
  }
  return count;
}

void Network::unpack(const float* plane, Range range, float* flat) const {
  for_each_run(*this, range, [&](Index in_plane, Index in_flat, Index count) {
    std::copy_n(plane + in_plane, count, flat + in_flat);
  });
}

void Network::pack(const float* flat, Range range, float* plane) const {
  for_each_run(*this, range, [&](Index in_plane, Index in_flat, Index count) {
    std::copy_n(flat + in_flat, count, plane + in_plane);
  });
}

}  // namespace scarecrow::cpu
