#include "cpu/session.h"

#include <chrono>

#include "math/losses.h"

namespace scarecrow::cpu {
namespace {

// Reading the clock would be a twentieth of the smallest step, so work is counted in between.
class Deadline {
 public:
  explicit Deadline(double seconds) : end_(Clock::now() + std::chrono::duration<double>(seconds)) {}

  bool passed_after(Index work) {
    constexpr Index overhead = 10'000, work_between_looks = 10'000'000;
    if ((work_ += work + overhead) < work_between_looks) return false;
    work_ = 0;
    return Clock::now() >= end_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  const std::chrono::time_point<Clock, std::chrono::duration<double>> end_;
  Index work_ = 0;
};

}  // namespace

Session::Session(Network& network, const Order& order, int most_workers)
    : network_(network),
      objective_(order.objective),
      scorecard_(objective_.scorecard(network.plan)),
      rule_(order.rule),
      settings_(order.settings),
      training_(order.training),
      most_workers_(most_workers),
      caller_has_loss_(objective_.loss == math::given_gradient),
      pass_(forward_pass(network, network.plan, training_.data)),
      stepper_(network, network.plan, least(settings_.batch_size, training_.selection.count),
               most_workers) {
  add_objective(pass_, network.plan, objective_);
  pass_.selection = training_.selection;
  // Smaller data stays in L3, whose latency a tile's own loads overlap well enough.
  constexpr Index cached_cells = 1 << 21;
  const Table& inputs = training_.data.inputs;
  if (settings_.shuffle && inputs.rows * inputs.columns > cached_cells) {
    pass_.lookahead = settings_.batch_size <= 1024 ? settings_.batch_size : 48;
  }
  if (objective_.needs_predictions()) {
    rescoring_.emplace(network, objective_, training_.data, training_.selection, most_workers);
  }
  if (order.validation.selection.count > 0) {
    validation_.emplace(network, objective_, order.validation.data, order.validation.selection,
                        most_workers);
  }
  check_order(order);
  scores_.resize(history_columns(objective_, order.validation));
}

Crew Session::crew_for(const Plan& plan, Index batch_rows, int threads) {
  return Crew::sharing(threads, Stepper::work(plan, batch_rows), grain_in_region);
}

Range Session::batch() const {
  return network_.progress.batch(settings_, training_.selection.count);
}

void Session::start_batch() {
  begin_step(pass_, settings_, network_.progress, scorecard_, factors_);
  stepper_.begin_batch();
  batch_sums_ = {};
}

double Session::penalised_squares() const {
  double sum = 0;
  for (size_t number = 0; number < network_.tensors.size(); ++number) {
    const Range range = network_.plan.tensors[number].extent();
    sum += network_.tensors[number].decay_factor *
           network_.kernels.sum_squares(network_.plane(Plane::weights) + range.begin, range.size(),
                                        1, 0);
  }
  return sum;
}

// Returns false on divergence.
bool Session::learn_piece(Team& team, Index& work) {
  Progress& progress = network_.progress;
  if (batch_done_ == 0) start_batch();
  const Range rows = batch();
  const Index first = rows.begin + batch_done_;
  const Range piece{first, least(first + stepper_.piece_rows(), rows.end)};
  batch_sums_ += stepper_.add(team, pass_, piece);
  work = Stepper::work(network_.plan, piece.size());
  batch_done_ += piece.size();
  if (piece.end < rows.end) return true;

  batch_done_ = 0;
  batch_sums_.loss *= factors_.loss;
  if (rule_.reported_penalty > 0) {
    batch_sums_.loss += rule_.reported_penalty * factors_.decay * static_cast<double>(rows.size()) *
                        penalised_squares();
  }
  if (given_loss_) batch_sums_.loss = *given_loss_ * static_cast<double>(rows.size());
  given_loss_.reset();
  if (!std::isfinite(batch_sums_.loss)) return false;
  // These weights have just given a finite loss, which makes them fit to fall back on.
  const bool backs_up = rows.begin == 0 || !has_backup_;
  StepFactors factors = factors_;
  factors.rate *= progress.rate_factor;
  const bool finite = stepper_.update(team, rule_, factors, backs_up);
  has_backup_ = true;
  if (finite) progress.end_step(rows.size(), batch_sums_);
  return finite;
}

Scoring* Session::unfinished_scoring() {
  if (rescoring_ && !rescoring_->finished()) return &*rescoring_;
  return validation_ && !validation_->finished() ? &*validation_ : nullptr;
}

void Session::end_epoch() {
  Progress& progress = network_.progress;
  double* const validation_scores = scores_.data() + 1 + objective_.metrics.size();
  if (rescoring_) {
    rescoring_->write_scores(scores_.data(), &progress.sums);
    rescoring_->restart();
  } else {
    scorecard_.write(progress.sums, training_.selection.count, scores_.data());
  }
  if (validation_) {
    validation_->write_scores(validation_scores);
    validation_->restart();
    if (given_validation_loss_) *validation_scores = *given_validation_loss_;
    given_validation_loss_.reset();
  }
  network_.history.insert(network_.history.end(), scores_.begin(), scores_.end());
  if (progress.end_epoch(settings_, scores_.data())) network_.copy(Plane::weights, Plane::best);
}

Pause Session::advance(Team& team, const Factors& factors, bool pauses_after_epochs,
                       double seconds) {
  const Progress& progress = network_.progress;
  // The caller may have frozen a layer, for one, since the last slice.
  stepper_.prepare(pass_);
  refresh_scaling(pass_, network_);
  Deadline deadline(seconds);
  team.rest(false);
  const bool paced =
      team.size() > 1 && Stepper::work(network_.plan, stepper_.piece_rows()) < Pacer::longest_step;
  if (paced) pacer_.resume(team);
  while (!progress.finished(settings_)) {
    Index work = 0;
    if (progress.row < training_.selection.count) {
      const auto entry = static_cast<size_t>(progress.step - factors.first_step);
      if (!factors.values.empty() && entry >= factors.values.size()) return Pause::factors;
      if (!factors.values.empty()) factors_ = factors.values[entry];
      if (caller_has_loss_ && !given_loss_) return Pause::gradient;
      if (!learn_piece(team, work)) {
        if (has_backup_) network_.restore(Plane::backup);
        return Pause::diverged;
      }
      if (paced) pacer_.after_step(team, work);
    } else if (Scoring* scoring = unfinished_scoring()) {
      team.rest(false);
      work = scoring->advance(team) * network_.plan.work_per_row();
      if (paced) pacer_.resume(team);
    } else {
      if (caller_has_loss_ && validation_ && !given_validation_loss_) return Pause::validation_loss;
      end_epoch();
      if (pauses_after_epochs) return Pause::epoch;
    }
    if (deadline.passed_after(work)) return Pause::time;
  }
  return Pause::finished;
}

void Session::preview_batch(Team& team, Index* rows, float* outputs) {
  start_batch();
  const Plan& plan = network_.plan;
  const Range positions = batch();
  const Export result = export_outputs(network_, plan.output().values, outputs);
  Pass pass = pass_;
  pass.learning = false;
  pass.loss = -1;
  pass.exports = &result;
  pass.export_count = 1;
  Scorer(network_.kernels, plan, plan.predicting_features, positions.size(), most_workers_)
      .sweep(team, pass, positions);
  for (Index position = positions.begin; position < positions.end; ++position) {
    *rows++ = pass.selection.shuffled_row(position);
  }
}

void Session::give_gradient(double loss, const Table& gradient) {
  given_loss_ = loss;
  pass_.given_gradient = gradient;
}

void begin_run(Network& network) {
  Progress fresh;
  fresh.lifetime_epochs = network.progress.lifetime_epochs;
  fresh.lifetime_steps = network.progress.lifetime_steps;
  network.progress = fresh;
  network.history.clear();
  network.discard(Plane::best);
}

void conclude(Network& network) {
  if (network.plane(Plane::best)) network.restore(Plane::best);
  network.discard(Plane::best);
  network.discard(Plane::backup);
}

}  // namespace scarecrow::cpu
