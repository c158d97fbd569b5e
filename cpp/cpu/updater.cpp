#include "cpu/updater.h"

#include <algorithm>
#include <numeric>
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

Updater::Updater(Network& network)
    : network_(network),
      squares_(divide_up(network.plan.plane_size, tuning::update_part)),
      groups_(network.tensors.size()) {}

void Updater::begin(const OptimizerConfig& optimizer, const StepFactors& factors, bool backs_up,
                    double gradient_scale) {
  if (network_.optimizer_kind() != optimizer.kind) network_.use_optimizer(optimizer.kind);
  set_if_changed(planes_.optimizer, optimizer.kind);
  set_if_changed(planes_.weights, network_.plane(Plane::weights));
  set_if_changed(planes_.backup, backs_up ? network_.create(Plane::backup) : nullptr);
  for (int plane = 0; plane < math::max_state_planes; ++plane) {
    set_if_changed(planes_.state[plane], network_.plane(Plane::state + plane));
  }
  if (!end()) non_finite_ = false;

  Index count = 0;
  TensorState previous{.frozen = true};
  for (size_t number = 0; number < network_.tensors.size(); ++number) {
    TensorState& tensor = network_.tensors[number];
    const bool continues = tensor == previous;
    previous = tensor;
    if (tensor.frozen) continue;
    const Range range = network_.plan.tensors[number].extent();
    if (continues) {
      groups_[count - 1].range.end = range.end;
    } else {
      groups_[count++] = {range, coefficients(optimizer, tensor, factors, gradient_scale)};
    }
    ++tensor.updates;
  }
  set_if_changed(group_count_, count);
}

void Updater::apply(Range range, Partials gradient) {
  const std::span groups(groups_.data(), group_count_);
  auto group = std::ranges::partition_point(
      groups, [&](const Group& other) { return other.range.end <= range.begin; });
  for (; group != groups.end() && group->range.begin < range.end; ++group) {
    const Range span = overlap(range, group->range);
    const auto within = [&](float* plane) { return plane ? plane + span.begin : nullptr; };
    Update update{.optimizer = planes_.optimizer,
                  .coefficients = &group->coefficients,
                  .count = span.size(),
                  .weights = planes_.weights + span.begin,
                  .backup = within(planes_.backup),
                  .gradient = gradient.first + (span.begin - range.begin),
                  .partials = gradient.count,
                  .partial_pitch = gradient.pitch};
    std::ranges::transform(planes_.state, update.state, within);
    if (!network_.kernels.update(update)) non_finite_.store(true, std::memory_order_relaxed);
  }
}

Range Updater::part(Index parts, Index number) const {
  const Range lines = partition(network_.plan.plane_size / tensor_alignment, parts, number);
  return {lines.begin * tensor_alignment, lines.end * tensor_alignment};
}

double Updater::norm(Team& team, Partials gradient) {
  team.for_each(std::ssize(squares_), [&](Index number, int) {
    const Range range = part(std::ssize(squares_), number);
    double sum = 0;
    for (size_t tensor = 0; tensor < network_.tensors.size(); ++tensor) {
      const Range span = overlap(range, network_.plan.tensors[tensor].extent());
      if (span.size() <= 0 || network_.tensors[tensor].frozen) continue;
      sum += network_.kernels.sum_squares(gradient.first + span.begin, span.size(), gradient.count,
                                          gradient.pitch);
    }
    squares_[number] = sum;
  });
  return std::sqrt(std::accumulate(squares_.begin(), squares_.end(), 0.0));
}

bool Updater::update(Team& team, const OptimizerConfig& optimizer, const StepFactors& factors,
                     bool backs_up, Partials gradient) {
  begin(optimizer, factors, backs_up,
        optimizer.clip_norm > 0 ? clipping_scale(optimizer, norm(team, gradient)) : 1);
  // An update sums nothing across parameters, so the team's size may decide the cuts.
  const Index size = network_.plan.plane_size;
  const Index parts = std::clamp<Index>(size / tuning::min_update_part, 1, team.size()) *
                      max(1, size / (team.size() * tuning::update_part));
  team.for_each(parts, [this, parts, gradient](Index number, int) {
    const Range range = part(parts, number);
    apply(range, {gradient.first + range.begin, gradient.count, gradient.pitch});
  });
  return end();
}

}  // namespace scarecrow::cpu
