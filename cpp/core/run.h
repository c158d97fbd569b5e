// What every engine is given for a run, and how it answers.
#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>

#include "core/progress.h"
#include "core/rule.h"

namespace scarecrow {

// Some rows of some data.
struct Subset {
  Data data;
  Selection selection;  // of no rows when there is no validation
};

// The factors for the steps from `first_step` on. Without any, they are all 1.
struct Factors {
  Index first_step = 0;
  std::span<const StepFactors> values;
};

// One run. Everything that it points to must outlive it.
struct Order {
  const Plan* plan = nullptr;
  Objective objective;
  Rule rule;
  RunSettings settings;
  Subset training, validation;
  // No run at all: pause at once as if for a gradient, with outputs that have no dropout.
  bool only_predicts = false;
};

// The loss and the metrics for training, and then for validation.
inline Index history_columns(const Objective& objective, const Subset& validation) {
  return (1 + std::ssize(objective.metrics)) * (validation.selection.count > 0 ? 2 : 1);
}

// Throws std::invalid_argument if an engine could be led out of bounds.
inline void check_order(const Order& order) {
  const bool validates = order.validation.selection.count > 0;
  const int watched = std::max(order.settings.stopping.column, order.settings.plateau.column);
  if (std::ssize(order.objective.metrics) > most_metrics ||
      watched >= history_columns(order.objective, order.validation) ||
      (validates && !order.objective.fits(*order.plan, order.validation.data))) {
    throw std::invalid_argument("The parts of this run do not fit each other.");
  }
}

// Why `advance` came back.
enum class Pause { time, epoch, factors, gradient, validation_loss, finished, diverged };

}  // namespace scarecrow
