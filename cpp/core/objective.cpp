#include "core/objective.h"

#include <algorithm>

#include "core/metrics.h"
#include "math/losses.h"

namespace scarecrow {

bool Objective::measures(Metric metric) const {
  return std::find(metrics.begin(), metrics.end(), metric) != metrics.end();
}

bool Objective::needs_predictions() const {
  return std::any_of(metrics.begin(), metrics.end(), scarecrow::needs_predictions);
}

double Objective::loss_scale(Index rows, Index outputs) const {
  Index divisor = 1;
  math::Losses::visit(loss, [&]<class Loss>(Loss) {
    divisor = (Loss::averages_rows ? rows : 1) * (Loss::averages_outputs ? outputs : 1);
  });
  return 1.0 / static_cast<double>(divisor);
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

void Objective::write_scores(const Sums& sums, const Table& targets, const Selection& selection,
                             const float* predictions, Index outputs, double* scores) const {
  const auto rows = static_cast<double>(selection.count);
  const double cells = rows * static_cast<double>(outputs);
  const Comparison comparison{targets, selection, predictions, outputs};
  const auto score = [&](Metric metric) {
    if (metric == Metric::accuracy) return sums.correct / (multi_label ? cells : rows);
    if (metric == Metric::mae) return sums.absolute_error / cells;
    if (metric == Metric::rmse) return std::sqrt(sums.squared_error / cells);
    if (!predictions) return double{NAN};
    return metric == Metric::r2 ? r_squared(comparison) : roc_auc(comparison);
  };
  *scores++ = sums.loss * loss_scale(selection.count, outputs);
  for (const Metric metric : metrics) *scores++ = score(metric);
}

}  // namespace scarecrow
