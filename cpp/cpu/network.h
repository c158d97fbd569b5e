// Everything that a network keeps between calls, in the layout that its kernels want.
#pragma once

#include <array>
#include <vector>

#include "core/progress.h"
#include "core/rule.h"
#include "cpu/kernels.h"
#include "cpu/memory.h"

namespace scarecrow::cpu {

// Parallel arrays with a float for each parameter. Only the weights always exist.
enum class Plane { weights, first_moment, second_moment, best, backup };

struct ColumnScaling {
  std::vector<double> centre, spread, inverse;  // empty for none

  ColumnScaling() = default;
  ColumnScaling(std::vector<double> centre, std::vector<double> spread);
  Scaling view() const;
};

class Network {
 public:
  Network(Index inputs, std::vector<LayerSpec> layers);

  const Kernels& kernels;
  const std::vector<LayerSpec> layers;
  const Plan plan;
  std::vector<TensorState> tensors;
  ColumnScaling input_scaling, target_scaling;
  Progress progress;
  std::vector<double> history;  // [epochs, columns] of the latest run

  // Null if the plane does not exist.
  float* plane(Plane which) const { return planes_[static_cast<int>(which)].data(); }
  float* create(Plane which);
  void discard(Plane which) { planes_[static_cast<int>(which)] = {}; }
  void copy(Plane from, Plane to);
  // Puts back an earlier plane of weights, and clears the moments, which belong to later ones.
  void restore(Plane from);

  // The update rule that the moments belong to; -1 before the first.
  int formula() const { return formula_; }
  // Keeps the moments if they are this rule's, and otherwise starts them afresh.
  void adopt(int formula);
  void clear_moments();

  // Between a plane and the public order: tensor after tensor, row-major, with no padding.
  Range all_tensors() const { return {0, std::ssize(tensors)}; }
  Index count_parameters(Range tensors) const;
  void unpack(const float* plane, Range tensors, float* flat) const;
  void pack(const float* flat, Range tensors, float* plane) const;

 private:
  std::array<Floats, 5> planes_;
  int formula_ = -1;
};

inline Plane moment_plane(int moment) {
  return moment == 0 ? Plane::first_moment : Plane::second_moment;
}

}  // namespace scarecrow::cpu
