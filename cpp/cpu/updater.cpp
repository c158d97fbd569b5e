#include "cpu/updater.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace scarecrow::cpu {
namespace {

constexpr Index large_part = 16384, small_part = 256;

// Writing only what has changed leaves the line in the other cores' caches.
template <class Value>
void keep(Value& place, Value value) {
  if (place != value) place = value;
}

Range overlap(Range a, Range b) { return {most(a.begin, b.begin), least(a.end, b.end)}; }

}  // namespace

Updater::Updater(Network& network)
    : network_(network),
      squares_(divide_up(network.plan.plane_size, large_part)),
      stretches_(network.tensors.size()) {}

void Updater::begin(const Rule& rule, const StepFactors& factors, bool backs_up,
                    double gradient_scale) {
  if (network_.formula() != rule.formula) network_.adopt(rule.formula);
  keep(planes_.formula, rule.formula);
  keep(planes_.weights, network_.plane(Plane::weights));
  keep(planes_.backup, backs_up ? network_.create(Plane::backup) : nullptr);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    keep(planes_.moments[moment], network_.plane(moment_plane(moment)));
  }
  if (!end()) broken_ = false;

  Index count = 0;
  TensorState previous{.frozen = true};
  for (size_t number = 0; number < network_.tensors.size(); ++number) {
    TensorState& tensor = network_.tensors[number];
    const bool continues = tensor == previous;
    previous = tensor;
    if (tensor.frozen) continue;
    const Range range = network_.plan.tensors[number].extent();
    if (continues) {
      stretches_[count - 1].range.end = range.end;
    } else {
      stretches_[count++] = {range, coefficients(rule, tensor, factors, gradient_scale)};
    }
    ++tensor.updates;
  }
  keep(stretch_count_, count);
}

void Updater::apply(Range range, Partials gradient) {
  const std::span stretches(stretches_.data(), stretch_count_);
  auto stretch = std::ranges::partition_point(
      stretches, [&](const Stretch& other) { return other.range.end <= range.begin; });
  for (; stretch != stretches.end() && stretch->range.begin < range.end; ++stretch) {
    const Range run = overlap(range, stretch->range);
    const auto within = [&](float* plane) { return plane ? plane + run.begin : nullptr; };
    const bool finite = network_.kernels.update(
        {.formula = planes_.formula,
         .coefficients = &stretch->coefficients,
         .count = run.size(),
         .weights = planes_.weights + run.begin,
         .moments = {within(planes_.moments[0]), within(planes_.moments[1])},
         .backup = within(planes_.backup),
         .gradient = gradient.first + (run.begin - range.begin),
         .partials = gradient.count,
         .partial_pitch = gradient.pitch});
    if (!finite) broken_.store(true, std::memory_order_relaxed);
  }
}

Range Updater::part(Index parts, Index number) const {
  const Range lines = share(network_.plan.plane_size / tensor_alignment, parts, number);
  return {lines.begin * tensor_alignment, lines.end * tensor_alignment};
}

double Updater::norm(Team& team, Partials gradient) {
  team.for_each(std::ssize(squares_), [&](Index number, int) {
    const Range range = part(std::ssize(squares_), number);
    double sum = 0;
    for (size_t tensor = 0; tensor < network_.tensors.size(); ++tensor) {
      const Range run = overlap(range, network_.plan.tensors[tensor].extent());
      if (run.size() <= 0 || network_.tensors[tensor].frozen) continue;
      sum += network_.kernels.sum_squares(gradient.first + run.begin, run.size(), gradient.count,
                                          gradient.pitch);
    }
    squares_[number] = sum;
  });
  return std::sqrt(std::accumulate(squares_.begin(), squares_.end(), 0.0));
}

bool Updater::update(Team& team, const Rule& rule, const StepFactors& factors, bool backs_up,
                     Partials gradient) {
  begin(rule, factors, backs_up,
        rule.clip_norm > 0 ? clipping_scale(rule, norm(team, gradient)) : 1);
  // An update sums nothing across parameters, so the team's size may decide the cuts.
  const Index size = network_.plan.plane_size;
  const Index parts = std::clamp<Index>(size / small_part, 1, team.size()) *
                      most(1, size / (team.size() * large_part));
  team.for_each(parts, [this, parts, gradient](Index number, int) {
    const Range range = part(parts, number);
    apply(range, {gradient.first + range.begin, gradient.count, gradient.pitch});
  });
  return end();
}

}  // namespace scarecrow::cpu
