// What a run minimises and measures, and how sums over rows become scores.
#pragma once

#include <algorithm>
#include <vector>

#include "core/inspect.h"
#include "core/plan.h"

namespace scarecrow {

// An `external` one is computed by the caller.
enum class Metric { accuracy, mae, rmse, r2, roc_auc, average_precision, f1, external };

// In float64, so that the mean of many millions of rows keeps its digits.
struct Sums {
  double loss = 0, correct = 0, absolute_error = 0, squared_error = 0;

  SCARECROW_INLINE void operator+=(const Sums& other) {
    loss += other.loss;
    correct += other.correct;
    absolute_error += other.absolute_error;
    squared_error += other.squared_error;
  }
};

constexpr int max_metrics = 8;

// Reduces sums over rows to scores: the loss, then each metric.
struct Reduction {
  Index outputs = 1;
  bool averages_rows = true, averages_outputs = true, multi_label = false;
  int metric_count = 0;
  Metric metrics[max_metrics] = {};

  SCARECROW_INLINE int size() const { return 1 + metric_count; }

  // What the sum of all the losses of `rows` rows is multiplied by.
  SCARECROW_INLINE double loss_scale(Index rows) const {
    return 1 / static_cast<double>((averages_rows ? rows : 1) * (averages_outputs ? outputs : 1));
  }

  // NaN for the metrics that need predictions; see write_prediction_metrics.
  SCARECROW_INLINE void write(const Sums& sums, Index rows, double* scores) const {
    const auto cells = static_cast<double>(rows * outputs);
    scores[0] = sums.loss * loss_scale(rows);
    for (int number = 0; number < metric_count; ++number) {
      const Metric metric = metrics[number];
      double score = NAN;
      if (metric == Metric::accuracy) score = sums.correct / (multi_label ? cells : rows);
      if (metric == Metric::mae) score = sums.absolute_error / cells;
      if (metric == Metric::rmse) score = sqrt(sums.squared_error / cells);
      scores[1 + number] = score;
    }
  }
};

struct Objective {
  int loss = 0;                   // in math::Losses
  std::vector<float> parameters;  // of the loss: one, or one per output; see also Combined
  bool skips_last_layer = false;  // the loss reads that layer's inputs, the logits
  bool multi_label = false;       // accuracy thresholds each output, and takes no argmax
  Domain domain = Domain::number;
  std::vector<Metric> metrics;

  bool measures(Metric metric) const { return std::ranges::count(metrics, metric) > 0; }
  // These are not sums over rows: they need every prediction at once.
  bool needs_predictions() const {
    return std::ranges::any_of(
        metrics, [](Metric each) { return each >= Metric::r2 && each < Metric::external; });
  }
  // How many of the parameters describe the heads of a combined loss.
  Index head_floats() const;

  // Whether the matrices' shapes fit each other and the plan.
  bool fits(const Plan& plan, const Data& data) const;
  Domain domain_of(const Matrix& targets, Index outputs) const {
    return targets.columns < outputs ? Domain::class_index : domain;
  }
  Reduction reduction(const Plan& plan) const;
};

// Fills in the scores that Reduction::write leaves NaN. `predictions` is [selection.count,
// outputs], in the targets' units, and may be null if no metric needs them.
void write_prediction_metrics(const Reduction& reduction, const Subset& subset,
                              const float* predictions, double* scores);

}  // namespace scarecrow
