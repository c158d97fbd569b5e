// What a run minimises and measures, and how sums over rows become scores.
#pragma once

#include <vector>

#include "core/inspect.h"
#include "core/plan.h"

namespace scarecrow {

enum class Metric { accuracy, mae, rmse, r2, roc_auc };

// These two are not sums over rows: they need every prediction at once.
inline bool needs_predictions(Metric metric) {
  return metric == Metric::r2 || metric == Metric::roc_auc;
}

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

struct Objective {
  int loss = 0;                   // in math::Losses
  std::vector<float> parameters;  // of the loss: one, or one an output
  bool skips_last_layer = false;  // the loss reads the logits under it
  bool multi_label = false;       // accuracy judges each output, not which is largest
  Domain domain = Domain::number;
  std::vector<Metric> metrics;

  bool measures(Metric metric) const;
  bool needs_predictions() const;

  // What the sum of all the losses of `rows` rows is multiplied by.
  double loss_scale(Index rows, Index outputs) const;

  // Whether the tables' shapes fit each other and the plan.
  bool fits(const Plan& plan, const Data& data) const;
  Domain domain_of(const Table& targets, Index outputs) const {
    return targets.columns < outputs ? Domain::class_index : domain;
  }

  // Writes the loss and then each metric. `predictions` is [selection.count, outputs], or null.
  void write_scores(const Sums& sums, const Table& targets, const Selection& selection,
                    const float* predictions, Index outputs, double* scores) const;
};

}  // namespace scarecrow
