// A run's position, early stopping and plateau schedule. Plain data, so that it can be saved, and
// advanced by any engine.
#pragma once

#include "core/objective.h"

namespace scarecrow {

// Monitors one column of the history for improvement.
struct Monitor {
  int column = -1;  // -1 for none
  bool maximise = false;
  double min_delta = 0;
  bool relative = false;  // min_delta is a fraction of the best score
  Index patience = 0;
};

struct MonitorState {
  double best = INFINITY;  // lower is better: a score to maximise is negated
  Index waited = 0;

  SCARECROW_INLINE bool improves(const Monitor& monitor, const double* scores) {
    const double score = monitor.maximise ? -scores[monitor.column] : scores[monitor.column];
    const double margin =
        monitor.min_delta * (monitor.relative && best < INFINITY ? fabs(best) : 1);
    const bool better = score < best - margin;
    if (better) best = score;
    waited = better ? 0 : waited + 1;
    return better;
  }
};

struct EpochSettings {
  Index epochs = 0, batch_size = 1;
  bool shuffle = true;
  uint64_t seed = 0;
  Monitor stopping, plateau;
  double plateau_factor = 1, min_rate_factor = 0;
  // No epochs and no update: take all the rows as one batch, and finish with its loss and gradient.
  bool gradient_only = false;
  // The rows are only a part of an epoch: finish with them, and leave ending it to the caller.
  bool is_part = false;

  // Puts the training rows in an epoch's order.
  SCARECROW_INLINE void set_order(Selection& selection, Index lifetime_epoch) const {
    // A single batch needs no shuffle.
    selection.shuffled = shuffle && batch_size < selection.count;
    if (!selection.shuffled) return;
    selection.shuffle =
        math::Shuffle::over(static_cast<uint32_t>(selection.count),
                            math::derive_key(seed, math::Stream::shuffle, lifetime_epoch));
  }
};

struct Progress {
  // Over the network's whole life. They key the random numbers, so a new run draws new ones.
  Index lifetime_epochs = 0, lifetime_steps = 0;

  Index epoch = 0, step = 0;
  Index row = 0;  // how many of this epoch's rows have been trained on
  Sums sums;      // over those rows
  MonitorState stopping, plateau;
  double rate_factor = 1;  // lowered on plateaus
  Index best_epoch = -1;
  bool stopped_early = false;

  // Takes the epoch's row of the history. Returns whether these are the best weights so far.
  SCARECROW_INLINE bool end_epoch(const EpochSettings& settings, const double* scores) {
    const bool best = settings.stopping.column >= 0 && stopping.improves(settings.stopping, scores);
    if (best) best_epoch = epoch;
    stopped_early = stopping.waited > 0 && stopping.waited >= settings.stopping.patience;
    if (settings.plateau.column >= 0 && !plateau.improves(settings.plateau, scores) &&
        plateau.waited > settings.plateau.patience) {
      rate_factor = fmax(rate_factor * settings.plateau_factor, settings.min_rate_factor);
      plateau.waited = 0;
    }
    ++epoch;
    ++lifetime_epochs;
    row = 0;
    sums = {};
    return best;
  }
};

}  // namespace scarecrow
