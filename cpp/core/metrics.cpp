#include "core/metrics.h"

#include <algorithm>
#include <vector>

namespace scarecrow {
namespace {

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

}  // namespace scarecrow
