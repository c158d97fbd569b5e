#include "core/objective.h"

#include <algorithm>

#include "math/losses.h"

namespace scarecrow {

bool Objective::measures(Metric metric) const {
  return std::find(metrics.begin(), metrics.end(), metric) != metrics.end();
}

bool Objective::needs_predictions() const {
  return std::any_of(metrics.begin(), metrics.end(), scarecrow::needs_predictions);
}

bool Objective::fits(const Plan& plan, const Data& data) const {
  const Index outputs = plan.output().width;
  const auto matches = [&](const Table& table, bool optional) {
    if (table.columns == 0) return optional;
    return table.rows == data.inputs.rows && (table.columns == 1 || table.columns == outputs);
  };
  return data.inputs.rows > 0 && data.inputs.columns == plan.input().width &&
         matches(data.targets, loss == math::given_gradient && metrics.empty()) &&
         matches(data.weights, true) &&
         (parameters.size() == 1 || std::ssize(parameters) == outputs);
}

Scorecard Objective::scorecard(const Plan& plan) const {
  Scorecard card{.outputs = plan.output().width, .multi_label = multi_label};
  math::Losses::visit(loss, [&]<class Loss>(Loss) {
    card.averages_rows = Loss::averages_rows;
    card.averages_outputs = Loss::averages_outputs;
  });
  card.metric_count = static_cast<int>(least(std::ssize(metrics), most_metrics));
  std::copy_n(metrics.begin(), card.metric_count, card.metrics);
  return card;
}

}  // namespace scarecrow
