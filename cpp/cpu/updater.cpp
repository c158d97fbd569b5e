#include "cpu/updater.h"

#include <algorithm>
#include <numeric>

#include "cpu/blocks.h"

namespace scarecrow::cpu {
namespace {

// Writing only what has changed leaves the line in the other cores' caches.
template <class Value>
void keep(Value& place, Value value) {
  if (place != value) place = value;
}

}  // namespace

Updater::Updater(Network& network, Index partials)
    : network_(network),
      blocks_(update_blocks(network.plan, partials)),
      squares_(blocks_.size()),
      coefficients_(network.tensors.size()),
      coefficients_of_(network.tensors.size()) {}

void Updater::begin(const Rule& rule, double schedule, bool backs_up, double gradient_scale) {
  if (network_.formula() != rule.formula) network_.adopt(rule.formula);
  keep(planes_.formula, rule.formula);
  keep(planes_.weights, network_.plane(Plane::weights));
  keep(planes_.backup, backs_up ? network_.create(Plane::backup) : nullptr);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    keep(planes_.moments[moment], network_.plane(moment_plane(moment)));
  }
  broken_.store(false, std::memory_order_relaxed);

  int distinct = 0;
  TensorState latest{.updates = -1};
  for (size_t number = 0; number < network_.tensors.size(); ++number) {
    TensorState& tensor = network_.tensors[number];
    if (!tensor.frozen) {
      if (tensor.updates != latest.updates || tensor.rate_factor != latest.rate_factor) {
        latest = tensor;
        coefficients_[distinct++] = coefficients(rule, tensor, schedule, gradient_scale);
      }
      ++tensor.updates;
    }
    keep(coefficients_of_[number], tensor.frozen ? -1 : distinct - 1);
  }
}

void Updater::apply(const Block& block, Partials gradient, Index pitch) {
  const int coefficients = coefficients_of_[block.tensor];
  if (coefficients < 0) return;
  for (Index segment = 0; segment < block.segments; ++segment) {
    const Index offset = block.offset + segment * block.pitch;
    const auto within = [&](float* plane) { return plane ? plane + offset : nullptr; };
    const bool finite = network_.kernels.update(
        {.formula = planes_.formula,
         .coefficients = &coefficients_[coefficients],
         .count = block.length,
         .weights = planes_.weights + offset,
         .moments = {within(planes_.moments[0]), within(planes_.moments[1])},
         .backup = within(planes_.backup),
         .gradient = gradient.first + segment * pitch,
         .partials = gradient.count,
         .partial_pitch = gradient.pitch});
    if (!finite) broken_.store(true, std::memory_order_relaxed);
  }
}

double Updater::norm(Team& team, Partials gradient) {
  team.for_each(std::ssize(blocks_), [&](Index item, int) {
    const Block& block = blocks_[item];
    squares_[item] = network_.tensors[block.tensor].frozen
                         ? 0
                         : network_.kernels.sum_squares(gradient.first + block.offset, block.length,
                                                        gradient.count, gradient.pitch);
  });
  return std::sqrt(std::accumulate(squares_.begin(), squares_.end(), 0.0));
}

bool Updater::update(Team& team, const Rule& rule, double schedule, bool backs_up,
                     Partials gradient) {
  begin(rule, schedule, backs_up,
        rule.clip_norm > 0 ? clipping_scale(rule, norm(team, gradient)) : 1);
  team.for_each(std::ssize(blocks_), [this, gradient](Index item, int) {
    const Block& block = blocks_[item];
    apply(block, {gradient.first + block.offset, gradient.count, gradient.pitch}, 0);
  });
  return end();
}

}  // namespace scarecrow::cpu
