#include "cpu/manual.h"

#include "cpu/scorer.h"
#include "math/losses.h"

namespace scarecrow::cpu {

const Plan& Manual::traced_plan() {
  if (!traced_plan_) {
    traced_plan_.emplace(network_.plan.input().width, network_.layers, Style::traced);
  }
  return *traced_plan_;
}

// Takes all the pass's rows as one batch, and then calls `finish(team, stepper, sums)`.
template <class Finish>
void Manual::learn(Workspace& workspace, const Plan& plan, Pass& pass, int threads,
                   const Finish& finish) {
  const Index rows = pass.selection.count;
  const Crew crew = Crew::for_one_call(threads, Stepper::work(plan, rows));
  if (workspace.rows != rows || workspace.workers != crew.workers) {
    workspace = {std::make_unique<Stepper>(network_, plan, rows, crew.workers), rows, crew.workers};
  }
  Stepper& stepper = *workspace.stepper;
  stepper.prepare(pass);
  if (pass.export_count > 0) pass.backward_until = 0;
  stepper.begin_batch();
  Team::run(crew, [&](Team& team) {
    Sums sums;
    for (Index first = 0; first < rows; first += stepper.piece_rows()) {
      sums += stepper.add(team, pass, {first, least(first + stepper.piece_rows(), rows)});
    }
    finish(team, stepper, sums);
  });
}

bool Manual::settle(bool finite) {
  if (finite) {
    ++network_.progress.lifetime_steps;
  } else {
    network_.restore(Plane::backup);
  }
  return finite;
}

double Manual::step(const Objective& objective, const Rule& rule, double schedule, uint64_t seed,
                    const Data& data, int threads) {
  const Plan& plan = network_.plan;
  Pass pass = forward_pass(network_, plan, data);
  add_objective(pass, plan, objective);
  add_dropout(pass, seed, network_.progress.lifetime_steps);
  const double scale = objective.scorecard(plan).loss_scale(data.inputs.rows);
  pass.gradient_scale = static_cast<float>(scale);
  double loss = NAN;
  learn(fused_, plan, pass, threads, [&](Team& team, Stepper& stepper, const Sums& sums) {
    if (std::isfinite(sums.loss) && settle(stepper.update(team, rule, {schedule}, true))) {
      loss = sums.loss * scale;
    }
  });
  return loss;
}

void Manual::forward(const Table& inputs, DropoutSeed seed, std::span<float* const> outputs,
                     int threads) {
  const Plan& plan = traced_plan();
  std::vector<Export> exports;
  for (const Buffer& buffer : plan.layer_outputs) {
    exports.push_back({buffer.values, buffer.width, outputs[exports.size()], {}});
  }
  exports.back().scaling = network_.target_scaling.view();
  Pass pass = forward_pass(network_, plan, {inputs, {}, {}});
  if (seed) add_dropout(pass, *seed, network_.progress.lifetime_steps);
  pass.exports = exports.data();
  pass.export_count = std::ssize(exports);
  const Crew crew = Crew::for_one_call(threads, inputs.rows * plan.work_per_row());
  Scorer scorer(network_.kernels, plan, plan.predicting_features, inputs.rows, crew.workers);
  Team::run(crew, [&](Team& team) { scorer.sweep(team, pass, {0, inputs.rows}); });
}

void Manual::backward(const Table& inputs, DropoutSeed seed, const Table& output_gradient,
                      std::span<float* const> deltas, float* gradient, int threads) {
  const Plan& plan = traced_plan();
  std::vector<Export> exports{{plan.input().deltas, plan.input().width, deltas[0], {}}};
  for (const Buffer& buffer : plan.layer_outputs) {
    exports.push_back({buffer.deltas, buffer.width, deltas[exports.size()], {}});
  }
  const Objective given{.loss = math::given_gradient, .parameters = {0}, .metrics = {}};
  Pass pass = forward_pass(network_, plan, {inputs, {}, {}});
  add_objective(pass, plan, given);
  if (seed) add_dropout(pass, *seed, network_.progress.lifetime_steps);
  pass.given_gradient = output_gradient;
  pass.exports = exports.data();
  pass.export_count = std::ssize(exports);
  learn(traced_, plan, pass, threads, [&](Team& team, Stepper& stepper, const Sums&) {
    const float* plane = stepper.gradient(team);
    for (Index tensor = 0; tensor < std::ssize(plan.tensors); ++tensor) {
      const Index size = plan.tensors[tensor].size();
      if (network_.tensors[tensor].frozen) {
        std::fill_n(gradient, size, 0.0f);
      } else {
        network_.unpack(plane, {tensor, tensor + 1}, gradient);
      }
      gradient += size;
    }
  });
}

bool Manual::update(const Rule& rule, double schedule, const float* gradient, int threads) {
  const Plan& plan = network_.plan;
  if (!gradient_) gradient_ = Floats(plan.plane_size);
  if (!updater_) updater_.emplace(network_);
  network_.pack(gradient, network_.all_tensors(), gradient_.data());
  bool finite = false;
  Team::run(Crew::for_one_call(threads, Stepper::work(plan, 0)), [&](Team& team) {
    finite = settle(updater_->update(team, rule, {schedule}, true, {gradient_.data()}));
  });
  return finite;
}

}  // namespace scarecrow::cpu
