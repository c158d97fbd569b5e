#include "core/run.h"

#include <stdexcept>

#include "core/metrics.h"
#include "math/losses.h"

namespace scarecrow {

EpochLoop::EpochLoop(const RunConfig& config)
    : settings(config.settings),
      reduction(config.objective.reduction(*config.plan)),
      training_rows(config.training.selection.count),
      validation_rows(config.validation.selection.count),
      external_loss(config.objective.loss == math::external_loss),
      rescores(config.objective.needs_predictions()) {
  if (std::ssize(config.objective.metrics) > max_metrics ||
      max(settings.stopping.column, settings.plateau.column) >= history_columns() ||
      (validation_rows > 0 && !config.objective.fits(*config.plan, config.validation.data)) ||
      (settings.gradient_only && (external_loss || settings.batch_size < training_rows))) {
    throw std::invalid_argument("The parts of this run do not fit each other.");
  }
}

void EpochLoop::complete_scores(const RunConfig& config, const float* training,
                                const float* validation) {
  write_prediction_metrics(reduction, config.training, training, scores);
  if (validation_rows == 0) return;
  write_prediction_metrics(reduction, config.validation, validation, scores + reduction.size());
}

}  // namespace scarecrow
