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
  const auto matches = [&](const Matrix& matrix, bool optional) {
    if (matrix.columns == 0) return optional;
    return matrix.rows == data.inputs.rows && (matrix.columns == 1 || matrix.columns == outputs);
  };
  return data.inputs.rows > 0 && data.inputs.columns == plan.input().width &&
         matches(data.targets, loss == math::external_loss && metrics.empty()) &&
         matches(data.weights, true) &&
         (parameters.size() == 1 || std::ssize(parameters) == outputs);
}

Reduction Objective::reduction(const Plan& plan) const {
  Reduction result{.outputs = plan.output().width, .multi_label = multi_label};
  math::Losses::visit(loss, [&]<class Loss>(Loss) {
    result.averages_rows = Loss::averages_rows;
    result.averages_outputs = Loss::averages_outputs;
  });
  result.metric_count = static_cast<int>(min(std::ssize(metrics), max_metrics));
  std::copy_n(metrics.begin(), result.metric_count, result.metrics);
  return result;
}

}  // namespace scarecrow
