#include "core/objective.h"

#include "math/losses.h"

namespace scarecrow {
namespace {

// The metrics that need every prediction at once. Each is the plain mean over outputs.
struct Comparison {
  const Matrix& targets;
  const Selection& selection;
  const float* predictions;  // [selection.count, outputs], in the targets' units
  Index outputs;
};

// Calls `visitor(prediction, target)` for each row of one output.
template <class Visitor>
void for_each_pair(const Comparison& comparison, Index output, Visitor&& visitor) {
  const Matrix& targets = comparison.targets;
  const Selection& selection = comparison.selection;
  const Index outputs = comparison.outputs;
  const bool indices = targets.columns < outputs;
  targets.visit([&]<class Cell>(Cell) {
    for (Index position = 0; position < selection.count; ++position) {
      const Cell* cells = targets.row<Cell>(selection.row(position));
      const double target = indices ? cells[0] == static_cast<Cell>(output) : cells[output];
      visitor(comparison.predictions[position * outputs + output], target);
    }
  });
}

// A constant target scores 1 if it is met exactly, and otherwise 0. One row has no score.
double r_squared(const Comparison& comparison) {
  if (comparison.selection.count < 2) return NAN;
  double total = 0;
  for (Index output = 0; output < comparison.outputs; ++output) {
    // Welford's running variance: exactly zero for a constant target.
    double count = 0, mean = 0, variation = 0, residual = 0;
    for_each_pair(comparison, output, [&](double prediction, double target) {
      const double offset = target - mean;
      mean += offset / ++count;
      variation += offset * (target - mean);
      residual += (target - prediction) * (target - prediction);
    });
    total += variation > 0 ? 1 - residual / variation : residual == 0;
  }
  return total / static_cast<double>(comparison.outputs);
}

// One class against the rest. An output whose rows are all on one side is left out; NaN if all are.
double roc_auc(const Comparison& comparison) {
  double total = 0, counted = 0;
  std::vector<float> positives, negatives;
  for (Index output = 0; output < comparison.outputs; ++output) {
    positives.clear();
    negatives.clear();
    bool ordered = true;
    for_each_pair(comparison, output, [&](float prediction, double target) {
      ordered = ordered && !std::isnan(prediction);
      (target > 0.5 ? positives : negatives).push_back(prediction);
    });
    if (!ordered) return NAN;
    if (positives.empty() || negatives.empty()) continue;
    std::sort(positives.begin(), positives.end());
    std::sort(negatives.begin(), negatives.end());
    // Mann-Whitney U: the (positive, negative) pairs in the right order, with a tie as half.
    size_t below = 0, not_above = 0;
    double wins = 0;
    for (const float positive : positives) {
      while (below < negatives.size() && negatives[below] < positive) ++below;
      while (not_above < negatives.size() && negatives[not_above] <= positive) ++not_above;
      wins += 0.5 * static_cast<double>(below + not_above);
    }
    total += wins / static_cast<double>(positives.size() * negatives.size());
    ++counted;
  }
  return counted > 0 ? total / counted : NAN;
}

}  // namespace

void write_prediction_metrics(const Reduction& reduction, const Subset& subset,
                              const float* predictions, double* scores) {
  const Comparison comparison{subset.data.targets, subset.selection, predictions,
                              reduction.outputs};
  for (int number = 0; number < reduction.metric_count; ++number) {
    if (reduction.metrics[number] == Metric::r2) scores[1 + number] = r_squared(comparison);
    if (reduction.metrics[number] == Metric::roc_auc) scores[1 + number] = roc_auc(comparison);
  }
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
