#include "core/objective.h"

#include <span>

#include "math/losses.h"

namespace scarecrow {
namespace {

// The metrics that need every prediction at once. Each is the plain mean over outputs.
struct Comparison {
  const Matrix& targets;
  const Selection& selection;
  const float* predictions;  // [selection.count, outputs], in the targets' units
  Index outputs;
  bool multi_label;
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
    double count = 0, mean = 0, total_squares = 0, residual_squares = 0;
    for_each_pair(comparison, output, [&](double prediction, double target) {
      const double offset = target - mean;
      mean += offset / ++count;
      total_squares += offset * (target - mean);
      residual_squares += (target - prediction) * (target - prediction);
    });
    total += total_squares > 0 ? 1 - residual_squares / total_squares : residual_squares == 0;
  }
  return total / static_cast<double>(comparison.outputs);
}

// One class against the rest: the sorted predictions of its rows and of the others.
struct SortedScores {
  std::vector<float> positives, negatives;
};

// Mann-Whitney U: the (positive, negative) pairs in the right order, with a tie as half.
double roc_auc(const SortedScores& sorted_scores) {
  const auto& [positives, negatives] = sorted_scores;
  size_t below = 0, not_above = 0;
  double wins = 0;
  for (const float positive : positives) {
    while (below < negatives.size() && negatives[below] < positive) ++below;
    while (not_above < negatives.size() && negatives[not_above] <= positive) ++not_above;
    wins += 0.5 * static_cast<double>(below + not_above);
  }
  return wins / static_cast<double>(positives.size() * negatives.size());
}

// The mean, over the positive rows, of the precision with that row's prediction as the threshold.
double average_precision(const SortedScores& sorted_scores) {
  const auto at_least = [](const std::vector<float>& sorted, float threshold) {
    return static_cast<double>(sorted.end() - std::ranges::lower_bound(sorted, threshold));
  };
  double total = 0;
  for (const float positive : sorted_scores.positives) {
    const double true_positives = at_least(sorted_scores.positives, positive);
    total += true_positives / (true_positives + at_least(sorted_scores.negatives, positive));
  }
  return total / static_cast<double>(sorted_scores.positives.size());
}

// The mean of `score(output)`, without those for which it is NaN. Of two classes, the second's.
template <class Score>
double mean_over_classes(const Comparison& comparison, const Score& score) {
  double total = 0, counted = 0;
  for (Index output = comparison.outputs == 2 && !comparison.multi_label;
       output < comparison.outputs; ++output) {
    if (const double found = score(output); !std::isnan(found)) {
      total += found;
      ++counted;
    }
  }
  return counted > 0 ? total / counted : NAN;
}

// An output with no positive rows, or no negative ones, is left out.
double ranking_score(const Comparison& comparison, double (*score)(const SortedScores&)) {
  const std::span all(comparison.predictions, comparison.selection.count * comparison.outputs);
  if (std::ranges::any_of(all, [](float each) { return std::isnan(each); })) return NAN;
  return mean_over_classes(comparison, [&](Index output) -> double {
    SortedScores sorted_scores;
    for_each_pair(comparison, output, [&](float prediction, double target) {
      (target > 0.5 ? sorted_scores.positives : sorted_scores.negatives).push_back(prediction);
    });
    if (sorted_scores.positives.empty() || sorted_scores.negatives.empty()) return NAN;
    std::ranges::sort(sorted_scores.positives);
    std::ranges::sort(sorted_scores.negatives);
    return score(sorted_scores);
  });
}

// A class that is neither present nor predicted is left out.
double f1(const Comparison& comparison) {
  const Index outputs = comparison.outputs;
  std::vector<Index> likeliest(comparison.multi_label ? 0 : comparison.selection.count);
  for (Index row = 0; row < std::ssize(likeliest); ++row) {
    const float* const first = comparison.predictions + row * outputs;
    likeliest[row] = std::max_element(first, first + outputs) - first;
  }
  return mean_over_classes(comparison, [&](Index output) {
    double true_positives = 0, denominator = 0;  // predicted positives plus actual ones
    Index row = 0;
    for_each_pair(comparison, output, [&](float prediction, double target) {
      const bool predicted =
          comparison.multi_label ? prediction > 0.5f : likeliest[row++] == output;
      true_positives += predicted && target > 0.5;
      denominator += predicted + (target > 0.5);
    });
    return denominator > 0 ? 2 * true_positives / denominator : NAN;
  });
}

}  // namespace

void write_prediction_metrics(const Reduction& reduction, const Subset& subset,
                              const float* predictions, double* scores) {
  const Comparison comparison{subset.data.targets, subset.selection, predictions, reduction.outputs,
                              reduction.multi_label};
  for (int number = 0; number < reduction.metric_count; ++number) {
    const Metric metric = reduction.metrics[number];
    double& score = scores[1 + number];
    if (metric == Metric::r2) score = r_squared(comparison);
    if (metric == Metric::roc_auc) score = ranking_score(comparison, roc_auc);
    if (metric == Metric::average_precision) score = ranking_score(comparison, average_precision);
    if (metric == Metric::f1) score = f1(comparison);
  }
}

Index Objective::head_floats() const {
  if (loss != math::combined_loss) return 0;
  return 1 + math::Combined::head_size * static_cast<Index>(parameters.at(0));
}

bool Objective::fits(const Plan& plan, const Data& data) const {
  const Index outputs = plan.output().width;
  const auto matches = [&](const Matrix& matrix, bool optional) {
    if (matrix.columns == 0) return optional;
    return matrix.rows == data.inputs.rows && (matrix.columns == 1 || matrix.columns == outputs);
  };
  Index covered = 0;
  for (Index at = 1; at < head_floats(); at += math::Combined::head_size) {
    if (parameters.at(at + 1) != covered || !(parameters.at(at + 2) >= 1)) return false;
    covered += static_cast<Index>(parameters[at + 2]);
  }
  if (loss == math::combined_loss && (covered != outputs || data.targets.columns != outputs)) {
    return false;
  }
  return data.inputs.rows > 0 && data.inputs.columns == plan.input().width &&
         matches(data.targets,
                 loss == math::external_loss &&
                     std::ssize(metrics) == std::ranges::count(metrics, Metric::external)) &&
         matches(data.weights, true) &&
         (parameters.size() == 1 || std::ssize(parameters) == head_floats() + outputs);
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
