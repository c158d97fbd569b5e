// Metrics that need every prediction at once. Each is the plain mean over outputs.
#pragma once

#include "core/table.h"

namespace scarecrow {

struct Comparison {
  const Table& targets;
  const Selection& selection;
  const float* predictions;  // [selection.count, outputs], in the targets' units
  Index outputs;
};

// A constant target scores 1 if it is met exactly, and otherwise 0.
double r_squared(const Comparison& comparison);

// One class against the rest. An output whose rows are all on one side is left out; NaN if all are.
double roc_auc(const Comparison& comparison);

}  // namespace scarecrow
