#include "cpu/updater.h"

#include <algorithm>
#include <span>

namespace scarecrow::cpu {
namespace {

// Writing only what has changed leaves the line in the other cores' caches.
template <class Value>
void set_if_changed(Value& place, Value value) {
  if (place != value) place = value;
}

Range overlap(Range a, Range b) { return {max(a.begin, b.begin), min(a.end, b.end)}; }

}  // namespace

Updater::Updater(Network& network, const Plan& plan)
    : network_(network), plan_(plan), groups_(network.tensors.size()) {
  check_trainable(plan);
  Index first = 0;
  for (const Operation& layer : plan.operations) {
    if (layer.weights_tensor < 0 || !plan.tensors[layer.weights_tensor].sparse_updates) continue;
    sparse_gradients.emplace_back(network.kernels, layer);
    dense_spans_.push_back({first, layer.weights});
    first = plan.tensors[layer.weights_tensor].extent().end;
  }
  dense_spans_.push_back({first, plan.plane_size});
  sparse_coefficients_.resize(sparse_gradients.size());
}

void Updater::begin(const OptimizerConfig& optimizer, const StepFactors& factors, bool backs_up,
                    double gradient_scale) {
  network_.use_optimizer(optimizer);
  set_if_changed(planes_.optimizer, optimizer.kind);
  set_if_changed(planes_.weights, network_.plane(Plane::weights));
  set_if_changed(planes_.backup, backs_up ? network_.create(Plane::backup) : nullptr);
  set_if_changed(planes_.average, optimizer.ema > 0 ? network_.plane(Plane::average) : nullptr);
  for (int plane = 0; plane < math::max_state_planes; ++plane) {
    set_if_changed(planes_.state[plane], network_.plane(Plane::state + plane));
  }
  if (non_finite_) non_finite_ = false;
  network_.forget_packed();

  Index count = 0;
  TensorState previous{.frozen = true};
  for (size_t number = 0; number < network_.tensors.size(); ++number) {
    TensorState& tensor = network_.tensors[number];
    const bool is_soap = optimizer.kind == math::soap;
    const bool continues = tensor == previous && !is_soap;
    previous = tensor;
    previous.frozen |= plan_.tensors[number].sparse_updates;
    if (previous.frozen) continue;
    const Range range = network_.plan.tensors[number].extent();
    if (continues) {
      groups_[count - 1].range.end = range.end;
    } else {
      groups_[count++] = {range, coefficients(optimizer, tensor, factors, gradient_scale),
                          optimizer.kind};
    }
    if (is_soap && has_direction_[number]) {  // which already has the penalties
      Group& group = groups_[count - 1];
      group.optimizer = math::sgd;
      group.coefficients.gradient_scale = 1;
      group.coefficients.l1 = group.coefficients.l2 = 0;
    }
    ++tensor.updates;
  }
  set_if_changed(group_count_, count);

  for (size_t number = 0; number < sparse_gradients.size(); ++number) {
    const int tensor = sparse_gradients[number].layer.weights_tensor;
    if (backs_up) network_.row_backups[tensor].clear();
    if (network_.tensors[tensor].frozen) continue;
    OptimizerConfig lazy = optimizer;
    lazy.early_epsilon = 1;  // as in PyTorch's SparseAdam
    sparse_coefficients_[number] =
        coefficients(lazy, network_.tensors[tensor], factors, gradient_scale);
    ++network_.tensors[tensor].updates;
  }
}

bool Updater::end(Team& team) {
  for (size_t number = 0; number < sparse_gradients.size(); ++number) {
    SparseGradient& gradient = sparse_gradients[number];
    RowBackup& backup = network_.row_backups[gradient.layer.weights_tensor];
    for (Term& term : gradient.terms()) term.backup_slot = backup.add(term.row);
    backup.weights.resize(
        max(std::ssize(backup.weights), std::ssize(backup.rows) * gradient.rows.width));
    Update update = planes_;
    update.coefficients = &sparse_coefficients_[number];
    update.backup = backup.weights.data();
    team.for_each(gradient.part_count(), [&](Index part, int) {
      if (network_.kernels.update_rows(update, gradient.rows, gradient.part(part))) return;
      non_finite_.store(true, std::memory_order_relaxed);
    });
  }
  return !non_finite_.load(std::memory_order_relaxed);
}

void Updater::apply(Range range, Partials gradient) {
  const std::span groups(groups_.data(), group_count_);
  auto group = std::ranges::partition_point(
      groups, [&](const Group& other) { return other.range.end <= range.begin; });
  for (; group != groups.end() && group->range.begin < range.end; ++group) {
    const Range span = overlap(range, group->range);
    const auto within = [&](float* plane) { return plane ? plane + span.begin : nullptr; };
    Update update{.optimizer = group->optimizer,
                  .coefficients = &group->coefficients,
                  .count = span.size(),
                  .weights = planes_.weights + span.begin,
                  .backup = within(planes_.backup),
                  .average = within(planes_.average),
                  .gradient = gradient.first + (span.begin - range.begin),
                  .partials = gradient.count,
                  .partial_pitch = gradient.pitch};
    std::ranges::transform(planes_.state, update.state, within);
    if (!network_.kernels.update(update)) non_finite_.store(true, std::memory_order_relaxed);
  }
}

template <class Body>
void Updater::for_each_span(Index parts, Index number, const Body& body) const {
  const Range lines = partition(plan_.dense_updates / tensor_alignment, parts, number);
  Range wanted{lines.begin * tensor_alignment, lines.end * tensor_alignment};
  for (const Range& span : dense_spans_) {
    const Range part = overlap(span, {span.begin + wanted.begin, span.begin + wanted.end});
    if (part.size() > 0) body(part);
    wanted = {wanted.begin - span.size(), wanted.end - span.size()};
  }
}

double Updater::norm(Team& team, Partials gradient) {
  const Kernels& kernels = network_.kernels;
  const Index parts = divide_up(plan_.dense_updates, tuning::update_part);
  double total = team.sum(parts, squares_, [&](Index number) {
    double sum = 0;
    for_each_span(parts, number, [&](Range range) {
      for (size_t tensor = 0; tensor < network_.tensors.size(); ++tensor) {
        const Range span = overlap(range, plan_.tensors[tensor].extent());
        if (span.size() <= 0 || network_.tensors[tensor].frozen) continue;
        sum += kernels.sum_squares(gradient.first + span.begin, span.size(), gradient.count,
                                   gradient.pitch);
      }
    });
    return sum;
  });
  for (const SparseGradient& sparse : sparse_gradients) {
    total += team.sum(sparse.part_count(), squares_,
                      [&](Index part) { return kernels.sum_row_squares(sparse.part(part)); });
  }
  return std::sqrt(total);
}

Partials Updater::preconditioned(Team& team, const OptimizerConfig& optimizer,
                                 const StepFactors& factors, double gradient_scale,
                                 Partials gradient) {
  network_.use_optimizer(optimizer);
  if (!soap_) {
    directions_ = Floats(plan_.plane_size);
    has_direction_.resize(plan_.tensors.size());
    for (const Operation& layer : plan_.operations) {
      if (!is_preconditioned(plan_, layer)) continue;
      has_direction_[layer.weights_tensor] = true;
      if (layer.bias >= 0) has_direction_[layer.bias_tensor] = true;
    }
    soap_.emplace(network_, plan_);
  }
  for (const Range& span : dense_spans_) {
    std::copy_n(gradient.first + span.begin, span.size(), directions_.data() + span.begin);
    gradient.add_rest_to(directions_.data(), span);
  }
  std::vector<math::Coefficients> with;
  for (const TensorState& tensor : network_.tensors) {
    with.push_back(coefficients(optimizer, tensor, factors, gradient_scale));
  }
  soap_->precondition(team, directions_.data(), optimizer, with);
  return {directions_.data()};
}

bool Updater::update(Team& team, const OptimizerConfig& optimizer, const StepFactors& factors,
                     bool backs_up, Partials gradient) {
  const double scale =
      optimizer.clip_norm > 0 ? clipping_scale(optimizer, norm(team, gradient)) : 1;
  if (optimizer.kind == math::soap)
    gradient = preconditioned(team, optimizer, factors, scale, gradient);
  begin(optimizer, factors, backs_up, scale);
  // An update sums nothing across parameters, so the team's size may decide the cuts.
  const Index size = plan_.dense_updates;
  const Index parts = std::clamp<Index>(size / tuning::min_update_part, 1, team.size()) *
                      max(1, size / (team.size() * tuning::update_part));
  team.for_each(parts, [this, parts, gradient](Index number, int) {
    for_each_span(parts, number, [&](Range range) {
      apply(range, {gradient.first + range.begin, gradient.count, gradient.pitch});
    });
  });
  return end(team);
}

}  // namespace scarecrow::cpu
