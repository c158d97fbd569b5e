#include "cpu/session.h"

#include <chrono>
#include <utility>

namespace scarecrow::cpu {
namespace {

// Counts work, so as to read the clock only now and then.
class Deadline {
 public:
  explicit Deadline(double seconds) : end_(Clock::now() + std::chrono::duration<double>(seconds)) {}

  bool passed_after(Index work) {
    if ((work_ += work + tuning::step_overhead) < tuning::work_between_clock_reads) return false;
    work_ = 0;
    return Clock::now() >= end_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  const std::chrono::time_point<Clock, std::chrono::duration<double>> end_;
  Index work_ = 0;
};

}  // namespace

Session::Session(Network& network, const RunConfig& config, int max_workers)
    : network_(network),
      config_(config),
      plan_(plan_of(config.training)),
      pass_(forward_pass(network, plan_, config.training.data)),
      stepper_(network, plan_, config.batch_rows(), max_workers),
      loop_(config) {
  add_objective(pass_, plan_, config_.objective);
  pass_.selection = config.training.selection;
  const Index batch = config.settings.batch_size, rows = loop_.training_rows;
  const Matrix& inputs = pass_.data.inputs;
  if (config.settings.shuffle && !inputs.sparsity &&
      inputs.rows * inputs.columns > tuning::cached_inputs) {
    pass_.lookahead = batch <= tuning::max_prefetched_batch ? batch : tuning::prefetch_tile_rows;
  }
  const auto make = [&](auto& inference, const Objective* objective, auto& subset, Index count) {
    if (count > 0)
      inference.emplace(network, plan_of(subset), objective, subset, count, max_workers);
  };
  make(preview_, nullptr, config.training, loop_.external_loss ? min(batch, rows) : 0);
  make(rescoring_, &config_.objective, config.training, loop_.rescores ? rows : 0);
  make(validation_, &config_.objective, config_.validation, loop_.validation_rows);
}

const Plan& Session::plan_of(const Subset& subset) const {
  // Only the weights have a packed copy, and not their average.
  const bool scores_average = &subset == &config_.validation && config_.optimizer.ema > 0;
  return network_.training_plan(subset.data.inputs, config_.bfloat16 && !scores_average,
                                config_.batch_rows());
}

bool Session::is_current() const {
  return &plan_ == &plan_of(config_.training) &&
         (!validation_ || &validation_->plan == &plan_of(config_.validation));
}

// Of the weights, with each tensor's multiplied by its decay factor.
double Session::squared_norm(Team& team) {
  double sum = 0;
  for (size_t number = 0; std::cmp_less(number, plan_.parameter_tensors); ++number) {
    const Range all = plan_.tensors[number].extent();
    const auto of_part = [&](Index part) {
      const Index first = all.begin + part * tuning::norm_part;
      const Index count = min(tuning::norm_part, all.end - first);
      return network_.kernels.sum_squares(pass_.parameters + first, count, 1, 0);
    };
    sum += network_.tensors[number].decay_factor *
           team.sum(divide_up(all.size(), tuning::norm_part), squares_, of_part);
  }
  return sum;
}

// Takes a micro-batch, and updates after a batch's last. Returns the work, or -1 on divergence.
Index Session::train(Team& team) {
  Progress& progress = network_.progress;
  if (loop_.done == 0) {
    loop_.begin_batch(pass_, progress);
    stepper_.begin_batch();
  }
  pass_.packed = network_.packed_weights(plan_);
  const Range rows = loop_.take_rows(Task::train, progress, stepper_.micro_batch_rows());
  loop_.sums += stepper_.add(team, pass_, rows);
  const Index work = Stepper::work(plan_, rows.size());
  if (loop_.done > 0) return work;

  loop_.sums.loss *= loop_.step_factors.loss;
  if (const double penalty = config_.optimizer.reported_penalty; penalty > 0) {
    loop_.sums.loss += penalty * loop_.step_factors.decay *
                       static_cast<double>(loop_.batch(progress).size()) * squared_norm(team);
  }
  if (loop_.settings.gradient_only) return work;
  const bool finite_loss = std::isfinite(loop_.sums.loss);
  const bool finite_update =
      finite_loss && stepper_.update(team, config_.optimizer, loop_.update_factors(progress),
                                     loop_.backs_up(progress));
  return loop_.end_step(progress, finite_loss, finite_update) ? work : -1;
}

Pause Session::advance(Team& team, const Factors& factors, bool pauses_after_epochs,
                       double seconds) {
  Progress& progress = network_.progress;
  // Since the last slice, the caller may have frozen a layer or replaced the scaling.
  stepper_.prepare(pass_);
  refresh_scaling(pass_, network_);
  loop_.factors = factors;
  Deadline deadline(seconds);
  team.set_size(team.max_size());
  const Index step_work = Stepper::work(plan_, stepper_.micro_batch_rows());
  const bool paced = team.size() > 1 && step_work < tuning::max_paced_work;
  if (paced) pacer_.resume(team);
  for (Index work = 0; !deadline.passed_after(work);) {
    const Task task = loop_.next(progress);
    work = 0;
    if (task == Task::train) {
      work = train(team);
      if (work < 0) return diverge();
      if (paced) pacer_.after_step(team, work);
    } else if (task == Task::end_epoch) {
      network_.record_epoch(std::span(loop_.scores).first(loop_.history_columns()),
                            loop_.end_epoch(progress));
      if (pauses_after_epochs) return Pause::epoch;
    } else if (task == Task::preview && stepper_.can_keep(loop_.batch(progress).size())) {
      preview_->refresh();
      loop_.begin_batch(preview_->pass, progress);
      stepper_.forward(team, preview_->pass, loop_.take_rows(task, progress, max_rows));
    } else if (task != Task::none) {
      team.set_size(team.max_size());
      Inference& inference = task == Task::preview   ? *preview_
                             : task == Task::rescore ? *rescoring_
                                                     : *validation_;
      if (task == Task::preview) loop_.begin_batch(inference.pass, progress);
      if (task == Task::validate)
        inference.pass.parameters = network_.plane(network_.scored_plane());
      const Range rows = loop_.take_rows(task, progress, inference.micro_batch_rows);
      loop_.sums += inference.run(team, rows);
      work = rows.size() * inference.plan.work_per_row();
      if (paced) pacer_.resume(team);
    } else if (loop_.pause == Pause::scores) {
      loop_.complete_scores(config_, rescoring_ ? rescoring_->outputs.data() : nullptr,
                            validation_ ? validation_->outputs.data() : nullptr);
      if (loop_.awaits_scores()) return loop_.pause;
    } else {
      return loop_.pause == Pause::diverged ? diverge() : loop_.pause;
    }
  }
  return Pause::time;
}

Pause Session::diverge() {
  if (loop_.has_backup) network_.restore(Plane::backup);
  return Pause::diverged;
}

void begin_run(Network& network) {
  Progress fresh;
  fresh.lifetime_epochs = network.progress.lifetime_epochs;
  fresh.lifetime_steps = network.progress.lifetime_steps;
  network.progress = fresh;
  network.history.clear();
  network.discard(Plane::average);
  network.discard(Plane::best);
}

void end_run(Network& network) {
  // Restoring drops the average too.
  for (const int plane : {Plane::best, Plane::average}) {
    if (network.plane(plane)) network.restore(plane);
  }
  network.discard(Plane::best);
  network.discard(Plane::backup);
}

}  // namespace scarecrow::cpu
