// Metrics that need every prediction at once. Each is the plain mean over outputs.
#pragma once

#include "core/objective.h"

namespace scarecrow {

// Fills in the scores that Reduction::write leaves NaN. `predictions` is [selection.count,
// outputs], in the targets' units, and may be null if no metric needs them.
void write_prediction_metrics(const Reduction& reduction, const Subset& subset,
                              const float* predictions, double* scores);

}  // namespace scarecrow
