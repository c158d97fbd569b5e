// Metrics that need every prediction at once. Each is the plain mean over outputs.
#pragma once

#include "core/objective.h"

namespace scarecrow {

// As Scorecard::write, with those metrics too. `predictions` is [selection.count, outputs], in the
// targets' units, and may be null if there are none of them.
void write_all_scores(const Scorecard& scorecard, const Sums& sums, const Table& targets,
                      const Selection& selection, const float* predictions, double* scores);

}  // namespace scarecrow
