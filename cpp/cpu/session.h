// The CPU's side of an EpochLoop. It advances in time slices, whose length changes no bits.
#pragma once

#include <optional>

#include "core/run.h"
#include "cpu/inference.h"
#include "cpu/pacer.h"
#include "cpu/stepper.h"

namespace scarecrow::cpu {

// The network holds the run's progress and history, so a new session can take over from an old one.
class Session {
 public:
  // `max_workers` bounds the teams that will advance it.
  Session(Network& network, const RunConfig& config, int max_workers);

  // How many of `threads` this run's steps can use.
  static TeamSize team_size_for(const Plan& plan, Index batch_rows, int threads) {
    return TeamSize::sharing(threads, Stepper::work(plan, batch_rows), tuning::grain_in_region);
  }

  // False once the network has a scaling under which sparse rows cannot be read where they are.
  bool is_current() const;
  Pause advance(Team& team, const Factors& factors, bool pauses_after_epochs, double seconds);

  EpochLoop& loop() { return loop_; }
  // For an external loss. Both are [batch rows, outputs]; the gradient is borrowed for the step.
  const float* batch_outputs() const { return preview_.value().outputs.data(); }
  void set_output_gradient(const Matrix& gradient) { pass_.external_gradient = gradient; }
  // Of a `gradient_only` run that has finished: tensor after tensor, with no padding.
  void read_gradient(Team& team, float* flat) {
    network_.unpack(stepper_.gradient(team), network_.all_tensors(), flat);
  }

 private:
  const Plan& plan_of(const Subset& subset) const;
  Index train(Team& team);
  Pause diverge();
  double squared_norm(Team& team);

  Network& network_;
  const RunConfig config_;
  const Plan& plan_;
  Pass pass_;
  Stepper stepper_;
  std::optional<Inference> preview_, rescoring_, validation_;

  // Only the leader touches these, so they share no cache line with what the workers read.
  alignas(128) EpochLoop loop_;
  Pacer pacer_;
  std::vector<double> squares_;
};

// Forgets the latest run, but not the optimizer's state or the lifetime counts.
void begin_run(Network& network);

// Ends a run: goes back to the best weights, if early stopping kept any, or else to any average.
void end_run(Network& network);

}  // namespace scarecrow::cpu
