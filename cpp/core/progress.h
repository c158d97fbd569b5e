// Where a run stands, and what happens when an epoch ends. Plain data, so that it can be saved, and
// advanced by any engine.
#pragma once

#include "core/objective.h"

namespace scarecrow {

// Watches one column of the history for improvement.
struct Watch {
  int column = -1;  // -1 for no watch
  bool maximise = false;
  double min_delta = 0;
  bool relative = false;  // min_delta is a fraction of the best score
  Index patience = 0;
};

struct WatchState {
  double best = INFINITY;  // lower is better: a score to maximise is negated
  Index waited = 0;

  SCARECROW_INLINE bool improves(const Watch& watch, const double* scores) {
    const double score = watch.maximise ? -scores[watch.column] : scores[watch.column];
    const double margin = watch.min_delta * (watch.relative && best < INFINITY ? fabs(best) : 1);
    const bool better = score < best - margin;
    if (better) best = score;
    waited = better ? 0 : waited + 1;
    return better;
  }
};

struct RunSettings {
  Index epochs = 0, batch_size = 1;
  bool shuffle = true;
  uint64_t seed = 0;
  Watch stopping, plateau;
  double plateau_factor = 1, lowest_rate_factor = 0;

  // Puts the training rows in an epoch's order.
  SCARECROW_INLINE void arrange(Selection& selection, Index lifetime_epoch) const {
    // The order of the rows within a batch is of no consequence.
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
  Index row = 0;  // how many of this epoch's rows have been learned from
  Sums sums;      // over those rows
  WatchState stopping, plateau;
  double rate_factor = 1;  // lowered on plateaus
  Index best_epoch = -1;
  bool stopped_early = false;

  SCARECROW_INLINE bool finished(const RunSettings& settings) const {
    return stopped_early || epoch >= settings.epochs;
  }

  // The next batch's positions among the `count` training rows.
  SCARECROW_INLINE Range batch(const RunSettings& settings, Index count) const {
    return {row, row + least(settings.batch_size, count - row)};
  }

  SCARECROW_INLINE void end_step(Index rows, const Sums& batch) {
    ++step;
    ++lifetime_steps;
    row += rows;
    sums += batch;
  }

  // Takes the epoch's line of history. Returns whether these are the best weights so far.
  SCARECROW_INLINE bool end_epoch(const RunSettings& settings, const double* scores) {
    const bool best = settings.stopping.column >= 0 && stopping.improves(settings.stopping, scores);
    if (best) best_epoch = epoch;
    stopped_early = stopping.waited > 0 && stopping.waited >= settings.stopping.patience;
    if (settings.plateau.column >= 0 && !plateau.improves(settings.plateau, scores) &&
        plateau.waited > settings.plateau.patience) {
      rate_factor = fmax(rate_factor * settings.plateau_factor, settings.lowest_rate_factor);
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
