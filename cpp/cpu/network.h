// Everything that a network keeps between calls, in the layout that its kernels want.
#pragma once

#include <array>
#include <vector>

#include "core/optimizer.h"
#include "core/progress.h"
#include "cpu/kernels.h"
#include "cpu/memory.h"

namespace scarecrow::cpu {

// Parallel arrays with a float for each parameter. Only the weights always exist. The optimizer's
// planes come last, in the order in which it declares them.
enum class Plane : int { weights, best, backup, first_state };

inline Plane state_plane(int number) {
  return Plane{static_cast<int>(Plane::first_state) + number};
}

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
  // Puts back an earlier plane of weights, and clears the optimizer's state, which is newer.
  void restore(Plane from);

  // The optimizer that the state planes belong to; -1 before the first.
  int optimizer_kind() const { return optimizer_kind_; }
  // Keeps the state if it is this optimizer's, and otherwise starts it afresh.
  void use_optimizer(int kind);
  void clear_optimizer();

  // Between a plane and the public order: tensor after tensor, row-major, with no padding.
  Range all_tensors() const { return {0, std::ssize(tensors)}; }
  Index count_parameters(Range tensors) const;
  void unpack(const float* plane, Range tensors, float* flat) const;
  void pack(const float* flat, Range tensors, float* plane) const;
  // Zeroes a flat gradient's frozen tensors, and adds the optimizer's penalties to the others.
  void finish_gradient(float* flat, const OptimizerConfig& optimizer = {},
                       const StepFactors& factors = {}) const;

 private:
  std::array<Floats, static_cast<int>(Plane::first_state) + math::max_state_planes> planes_;
  int optimizer_kind_ = -1;
};

}  // namespace scarecrow::cpu
