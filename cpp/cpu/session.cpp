#include "cpu/session.h"

#include <chrono>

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
      pass_(forward_pass(network, network.plan, config.training.data)),
      stepper_(network, network.plan,
               min(config.settings.batch_size, config.training.selection.count), max_workers),
      loop_(config) {
  const Plan& plan = network.plan;
  add_objective(pass_, plan, config_.objective);
  pass_.selection = config.training.selection;
  const Index batch = config.settings.batch_size, rows = min(batch, loop_.training_rows);
  if (config.settings.shuffle &&
      pass_.data.inputs.rows * plan.input().width > tuning::cached_inputs) {
    pass_.lookahead = batch <= tuning::max_prefetched_batch ? batch : tuning::prefetch_tile_rows;
  }
  if (loop_.rescores) rescoring_.emplace(network, config_.objective, config.training, max_workers);
  if (loop_.validation_rows > 0) {
    validation_.emplace(network, config_.objective, config.validation, max_workers);
  }
  if (loop_.external_loss) {
    preview_.emplace(network.kernels, plan, plan.predicting_features, rows, max_workers);
    batch_outputs_.resize(rows * plan.output().width);
  }
}

TeamSize Session::team_size_for(const Plan& plan, Index batch_rows, int threads) {
  return TeamSize::sharing(threads, Stepper::work(plan, batch_rows), tuning::grain_in_region);
}

// Of the weights, with each tensor's multiplied by its decay factor.
double Session::squared_norm() const {
  double sum = 0;
  for (size_t number = 0; number < network_.tensors.size(); ++number) {
    const Range range = network_.plan.tensors[number].extent();
    sum += network_.tensors[number].decay_factor *
           network_.kernels.sum_squares(network_.plane(Plane::weights) + range.begin, range.size(),
                                        1, 0);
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
  const Range rows = loop_.take_rows(Task::train, progress, stepper_.micro_batch_rows());
  loop_.sums += stepper_.add(team, pass_, rows);
  const Index work = Stepper::work(network_.plan, rows.size());
  if (loop_.done > 0) return work;

  loop_.sums.loss *= loop_.step_factors.loss;
  if (const double penalty = config_.optimizer.reported_penalty; penalty > 0) {
    loop_.sums.loss += penalty * loop_.step_factors.decay *
                       static_cast<double>(loop_.batch(progress).size()) * squared_norm();
  }
  if (loop_.settings.gradient_only) return work;
  const bool finite_loss = std::isfinite(loop_.sums.loss);
  const bool finite_update =
      finite_loss && stepper_.update(team, config_.optimizer, loop_.update_factors(progress),
                                     loop_.backs_up(progress));
  return loop_.end_step(progress, finite_loss, finite_update) ? work : -1;
}

// Takes a micro-batch of a task that needs no gradient, and returns the work.
Index Session::infer(Team& team, Task task) {
  const Plan& plan = network_.plan;
  if (task != Task::preview) {
    Evaluation& evaluation = task == Task::rescore ? *rescoring_ : *validation_;
    const Range rows = loop_.take_rows(task, network_.progress, evaluation.micro_batch_rows());
    loop_.sums += evaluation.run(team, rows);
    return rows.size() * plan.work_per_row();
  }
  const Readout outputs = output_readout(network_, plan.output().values, batch_outputs_.data());
  Pass pass = pass_;
  loop_.begin_batch(pass, network_.progress);
  pass.with_gradient = false;
  pass.loss = -1;
  pass.readouts = &outputs;
  pass.readout_count = 1;
  const Range rows = loop_.take_rows(task, network_.progress, preview_->micro_batch_rows());
  preview_->run(team, pass, rows);
  return rows.size() * plan.work_per_row();
}

Pause Session::advance(Team& team, const Factors& factors, bool pauses_after_epochs,
                       double seconds) {
  // Since the last slice, the caller may have frozen a layer or replaced the scaling.
  stepper_.prepare(pass_);
  refresh_scaling(pass_, network_);
  loop_.factors = factors;
  Deadline deadline(seconds);
  team.set_serial(false);
  const bool paced = team.size() > 1 && Stepper::work(network_.plan, stepper_.micro_batch_rows()) <
                                            tuning::max_paced_work;
  if (paced) pacer_.resume(team);
  for (Index work = 0; !deadline.passed_after(work);) {
    const Task task = loop_.next(network_.progress);
    work = 0;
    if (task == Task::train) {
      work = train(team);
      if (work < 0) return diverge();
      if (paced) pacer_.after_step(team, work);
    } else if (task == Task::end_epoch) {
      network_.history.insert(network_.history.end(), loop_.scores,
                              loop_.scores + loop_.history_columns());
      if (loop_.end_epoch(network_.progress)) network_.copy(Plane::weights, Plane::best);
      if (pauses_after_epochs) return Pause::epoch;
    } else if (task != Task::none) {
      team.set_serial(false);
      work = infer(team, task);
      if (paced) pacer_.resume(team);
    } else if (loop_.pause == Pause::validation_loss) {
      loop_.complete_scores(config_, rescoring_ ? rescoring_->predictions() : nullptr,
                            validation_ ? validation_->predictions() : nullptr);
      if (loop_.awaits_validation_loss()) return loop_.pause;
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

void Session::read_gradient(Team& team, float* flat) {
  network_.unpack(stepper_.gradient(team), network_.all_tensors(), flat);
}

void begin_run(Network& network) {
  Progress fresh;
  fresh.lifetime_epochs = network.progress.lifetime_epochs;
  fresh.lifetime_steps = network.progress.lifetime_steps;
  network.progress = fresh;
  network.history.clear();
  network.discard(Plane::best);
}

void end_run(Network& network) {
  if (network.plane(Plane::best)) network.restore(Plane::best);
  network.discard(Plane::best);
  network.discard(Plane::backup);
}

}  // namespace scarecrow::cpu
