#include "cpu/soap.h"

#include <algorithm>
#include <array>
#include <bit>

namespace scarecrow::cpu {
namespace {

// Added to the statistics' diagonal, as a share of their trace. It keeps orthogonal iteration from
// losing the directions in which the gradient has been zero.
constexpr float diagonal_shift = 1e-6f;

// Hands out consecutive matrices, or with no memory only counts their floats.
struct Arena {
  float* memory = nullptr;
  Index used = 0;

  Padded take(Index rows, Index columns) {
    const Padded matrix{memory ? memory + used : nullptr, rows, columns};
    used += matrix.size();
    return matrix;
  }
};

Index rows_of(const Operation& layer) { return layer.input.width + (layer.bias >= 0); }
// 0 for a side that is not preconditioned.
Index side_of(Index length) {
  return length > 1 && length <= tuning::max_preconditioned_side ? length : 0;
}

struct Side {
  Padded statistics, basis;  // the rows of `basis` are eigenvectors

  Side(Arena& arena, Index length)
      : statistics(arena.take(side_of(length), side_of(length))),
        basis(arena.take(side_of(length), side_of(length))) {}
  explicit operator bool() const { return basis.rows > 0; }
};

// In the order of a saved file. Both moments are in the eigenbasis.
struct State {
  Padded first, second;
  Side left, right;

  State(Arena& arena, const Operation& layer)
      : first(arena.take(rows_of(layer), layer.output.width)),
        second(arena.take(rows_of(layer), layer.output.width)),
        left(arena, rows_of(layer)),
        right(arena, layer.output.width) {}
};

// Each matrix always has one shape, so that its padding stays zero.
struct Scratch {
  Padded gradient, other, transposed;
  struct Squares {
    Padded basis, transposed, rotation;
  } left, right;

  Scratch(Arena& arena, const Operation& layer)
      : gradient(arena.take(rows_of(layer), layer.output.width)),
        other(arena.take(rows_of(layer), layer.output.width)),
        transposed(arena.take(layer.output.width, rows_of(layer))),
        left(squares(arena, side_of(rows_of(layer)))),
        right(squares(arena, side_of(layer.output.width))) {}

  static Squares squares(Arena& arena, Index size) {
    return {arena.take(size, size), arena.take(size, size), arena.take(size, size)};
  }
};

struct Algebra {
  const Kernels& kernels;
  Team* team;  // null for this thread alone

  void multiply(const MatrixProduct& product) const {
    if (!team) return kernels.multiply(product, {0, product.to.rows});
    constexpr Index rows = 32;  // an item: whole micro-tiles of either height
    team->for_each(divide_up(product.to.rows, rows), [&](Index item, int) {
      kernels.multiply(product, {item * rows, min((item + 1) * rows, product.to.rows)});
    });
  }

  // One step of orthogonal iteration. Leaves in `rotation` the new basis times the old's transpose.
  void refresh(const Side& side, const Scratch::Squares& scratch) const {
    const Index size = side.basis.rows;
    const Padded product = scratch.rotation;
    multiply({product, side.basis, side.statistics});
    double trace = 0;
    std::vector<std::pair<float, Index>> order;  // by falling eigenvalue
    for (Index row = 0; row < size; ++row) {
      const float* const vector = side.basis.row(row);
      order.emplace_back(-std::inner_product(vector, vector + size, product.row(row), 0.0f), row);
      trace += side.statistics.row(row)[row];
    }
    // Beyond these, the trace or its reciprocal is at the edge of float32's range.
    const bool is_usable = trace > 1e-30 && trace < 1e37;
    if (is_usable) std::ranges::sort(order);
    const float scale = is_usable ? static_cast<float>(1 / trace) : 0;
    for (Index row = 0; row < size; ++row) {
      const float* const from = product.row(order[row].second);
      const float* const old = side.basis.row(order[row].second);
      for (Index at = 0; at < size; ++at)
        scratch.basis.row(row)[at] = from[at] * scale + old[at] * diagonal_shift;
    }
    kernels.orthonormalise(scratch.basis);
    kernels.transpose(side.basis, scratch.transposed);
    multiply({scratch.rotation, scratch.basis, scratch.transposed});
    std::copy_n(scratch.basis.cells, scratch.basis.size(), side.basis.cells);
  }
};

void square_cells(const Padded& matrix) {
  for (float& cell : std::span(matrix.cells, matrix.size())) cell *= cell;
}

}  // namespace

bool is_preconditioned(const Plan& plan, const Operation& layer) {
  return layer.kind == Kind::dense && layer.weights_tensor >= 0 &&
         !plan.tensors[layer.weights_tensor].sparse_updates &&
         side_of(rows_of(layer)) + side_of(layer.output.width) > 0;
}

Index preconditioner_size(const Plan& plan) {
  Arena arena;
  for (const Operation& layer : plan.operations) {
    if (is_preconditioned(plan, layer)) State(arena, layer);
  }
  return arena.used;
}

Soap::Soap(Network& network, const Plan& plan) : network_(network) {
  Arena states, scratches;
  for (const Operation& layer : plan.operations) {
    if (!is_preconditioned(plan, layer)) continue;
    const Index rows = rows_of(layer), columns = layer.output.width;
    const Index work = rows * columns * max(side_of(rows), side_of(columns));
    layers_.push_back({&layer, states.used, scratches.used, work > 4 * tuning::grain_in_region});
    State(states, layer);
    Scratch(scratches, layer);
  }
  scratch_ = Floats(scratches.used);
}

void Soap::precondition(Team& team, float* gradient, const OptimizerConfig& config,
                        std::span<const math::Coefficients> with) {
  const auto run = [&](Team* helpers, const Layer& layer) {
    const int tensor = layer.operation->weights_tensor;
    if (layer.is_large != (helpers != nullptr) || network_.tensors[tensor].frozen) return;
    precondition(helpers, layer, gradient, config, with);
  };
  team.for_each(std::ssize(layers_), [&](Index item, int) { run(nullptr, layers_[item]); });
  for (const Layer& layer : layers_) run(&team, layer);
}

void Soap::precondition(Team* team, const Layer& given, float* plane, const OptimizerConfig& config,
                        std::span<const math::Coefficients> coefficients) const {
  const Operation& layer = *given.operation;
  const Kernels& kernels = network_.kernels;
  const Algebra algebra{kernels, team};
  Arena states{network_.preconditioners.data() + given.state},
      scratches{scratch_.data() + given.scratch};
  const auto [first, second, left, right] = State(states, layer);
  const Scratch scratch(scratches, layer);
  Padded gradient = scratch.gradient, other = scratch.other;

  // Calls `move(offset in a plane, cells, count, tensor)` for each span of `gradient`.
  const auto for_each_span = [&](const auto& move) {
    const WeightRows weights = weight_rows(kernels, layer);
    for_each_range({0, weights.width}, kernels.lanes, [&](Range panel) {
      for (Index row = 0; row < weights.count; ++row) {
        move(weights.at(row, panel.begin), gradient.row(row) + panel.begin, panel.size(),
             layer.weights_tensor);
      }
    });
    if (layer.bias >= 0)
      move(layer.bias, gradient.row(weights.count), weights.width, layer.bias_tensor);
  };
  for_each_span([&](Index offset, float* cells, Index count, int tensor) {
    std::copy_n(plane + offset, count, cells);
    for (Index at = 0; coefficients[tensor].regularises() && at < count; ++at) {
      float weight = network_.plane(Plane::weights)[offset + at];
      math::regularise(weight, cells[at], coefficients[tensor]);
    }
  });

  const math::Coefficients& with = coefficients[layer.weights_tensor];
  const Index step = network_.tensors[layer.weights_tensor].updates + 1;
  const auto frequency = max(static_cast<Index>(config.frequency), 1);
  // At first the statistics change quickly, and the basis starts from the identity.
  const bool refreshes =
      step % frequency == 0 || (step < frequency && std::has_single_bit<uint64_t>(step));
  if (left) kernels.transpose(gradient, scratch.transposed);
  if (left) algebra.multiply({left.statistics, gradient, scratch.transposed, false, with.beta2});
  if (right) algebra.multiply({right.statistics, gradient, gradient, true, with.beta2});
  for (const Side& side : {left, right}) {
    for (Index row = 0; step == 1 && row < side.basis.rows; ++row) side.basis.row(row)[row] = 1;
  }
  // The first moment rotates with the basis. The second is a variance, so it takes the squares of
  // the rotation's entries.
  const std::array moments{first, second};
  const auto rotate_moments = [&](const Padded& rotation, bool is_left) {
    for (const Padded& moment : moments) {
      algebra.multiply(is_left ? MatrixProduct{other, rotation, moment}
                               : MatrixProduct{other, moment, rotation});
      std::copy_n(other.cells, other.size(), moment.cells);
      square_cells(rotation);
    }
  };
  if (refreshes && left) {
    algebra.refresh(left, scratch.left);
    rotate_moments(scratch.left.rotation, true);
  }
  if (refreshes && right) {
    algebra.refresh(right, scratch.right);
    kernels.transpose(scratch.right.rotation, scratch.right.transposed);
    rotate_moments(scratch.right.transposed, false);
  }

  const auto replace_by_product = [&](const Padded& a, const Padded& b,
                                      bool transposes_left = false) {
    algebra.multiply({other, a, b, transposes_left});
    std::swap(gradient, other);
  };
  if (left) replace_by_product(left.basis, gradient);
  if (right) kernels.transpose(right.basis, scratch.right.transposed);
  if (right) replace_by_product(gradient, scratch.right.transposed);
  kernels.adam_direction(gradient, first.cells, second.cells, with);
  if (right) replace_by_product(gradient, right.basis);
  if (left) replace_by_product(left.basis, gradient, true);
  for_each_span([&](Index offset, const float* cells, Index count, int) {
    std::copy_n(cells, count, plane + offset);
  });
}

}  // namespace scarecrow::cpu
