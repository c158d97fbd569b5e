// A run of epochs. It advances in slices, and where the slices end changes no bits.
#pragma once

#include <optional>

#include "core/run.h"
#include "cpu/pacer.h"
#include "cpu/scorer.h"
#include "cpu/stepper.h"

namespace scarecrow::cpu {

// The network holds the run's progress and history, so a new session can take over from an old one.
class Session {
 public:
  // `most_workers` bounds the teams that will advance it.
  Session(Network& network, const Order& order, int most_workers);

  // How many of `threads` this run's steps can use.
  static Crew crew_for(const Plan& plan, Index batch_rows, int threads);

  Pause advance(Team& team, const Factors& factors, bool pauses_after_epochs, double seconds);

  // When the caller computes the loss, `advance` pauses for each batch's gradient, and for each
  // epoch's validation loss. The gradient [rows, outputs] is borrowed until the next such pause.
  Range batch() const;
  void preview_batch(Team& team, Index* rows, float* outputs);
  void give_gradient(double loss, const Table& gradient);
  void give_validation_loss(double loss) { given_validation_loss_ = loss; }

 private:
  void start_batch();
  bool learn_piece(Team& team, Index& work);
  double penalised_squares() const;
  Scoring* unfinished_scoring();
  void end_epoch();

  Network& network_;
  const Objective objective_;
  const Scorecard scorecard_;
  const Rule rule_;
  const RunSettings settings_;
  const Subset training_;
  const int most_workers_;
  const bool caller_has_loss_;
  Pass pass_;
  Stepper stepper_;
  std::optional<Scoring> rescoring_, validation_;
  std::vector<double> scores_;

  alignas(128) Index batch_done_ = 0;  // rows
  Sums batch_sums_;
  StepFactors factors_;
  std::optional<double> given_loss_, given_validation_loss_;
  bool has_backup_ = false;
  Pacer pacer_;
};

// Forgets the latest run, but not the moments or the lifetime counts.
void begin_run(Network& network);

// Ends a run: goes back to the best weights, if early stopping kept any.
void conclude(Network& network);

}  // namespace scarecrow::cpu
