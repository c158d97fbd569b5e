#include "cpu/manual_loop.h"

#include "cpu/inference.h"

namespace scarecrow::cpu {

const Plan& ManualLoop::traced_plan() {
  if (traced_plan_) return *traced_plan_;
  return traced_plan_.emplace(network_.plan.input().width, network_.layers, Style::traced);
}

TeamSize ManualLoop::size_workspace(Workspace& workspace, const Plan& plan, Index rows,
                                    int threads) {
  const TeamSize team_size = TeamSize::for_one_call(threads, Stepper::work(plan, rows));
  if (workspace.plan != &plan || workspace.rows != rows || workspace.workers != team_size.workers) {
    workspace = {std::make_unique<Stepper>(network_, plan, rows, team_size.workers), &plan, rows,
                 team_size.workers};
  }
  return team_size;
}

// Takes a pass to its readouts, and keeps it for a backward pass if it is small enough.
void ManualLoop::run_and_keep(Workspace& workspace, const Plan& plan, const Pass& pass,
                              int threads) {
  const Index rows = pass.selection.count;
  workspace.kept_inputs = nullptr;
  const bool needs_batch = pass.dropout && plan.normalised_units > 0;
  if ((rows <= tuning::max_rows_by_weights || needs_batch) && !plan.is_quantized) {
    const TeamSize team_size = size_workspace(workspace, plan, rows, threads);
    if (workspace.stepper->can_keep(rows)) {
      workspace.kept_inputs = pass.data.inputs.cells;
      return Team::run(team_size,
                       [&](Team& team) { workspace.stepper->forward(team, pass, {0, rows}); });
    }
  }
  run_forward(network_, plan, pass, {0, rows}, threads);
}

// Takes all the pass's rows as one batch, and then calls `then(team, stepper, sums)`.
template <class Then>
void ManualLoop::run_batch(Workspace& workspace, const Plan& plan, Pass& pass, int threads,
                           const Then& then) {
  const Index rows = pass.selection.count;
  const TeamSize team_size = size_workspace(workspace, plan, rows, threads);
  Stepper& stepper = *workspace.stepper;
  if (workspace.kept_inputs != pass.data.inputs.cells || pass.loss != math::external_loss) {
    stepper.forget_forward();
  }
  stepper.prepare(pass);
  if (!pass.readouts.empty()) pass.backward_until = 0;
  stepper.begin_batch();
  Team::run(team_size, [&](Team& team) {
    Sums sums;
    const auto add = [&](Range part) { sums += stepper.add(team, pass, part); };
    for_each_range({0, rows}, stepper.micro_batch_rows(), add);
    then(team, stepper, sums);
  });
}

bool ManualLoop::commit_or_restore(bool finite) {
  network_.progress.lifetime_steps += finite;
  if (!finite) network_.restore(Plane::backup);
  return finite;
}

double ManualLoop::step(const Plan& plan, const Objective& objective,
                        const OptimizerConfig& optimizer, double rate_factor, uint64_t seed,
                        const Data& data, const Matrix& output_gradient, int threads) {
  Pass pass = forward_pass(network_, plan, data);
  add_objective(pass, plan, objective);
  add_dropout(pass, seed, network_.progress.lifetime_steps);
  const double scale = objective.reduction(plan).loss_scale(data.inputs.rows);
  pass.gradient_scale = static_cast<float>(scale);
  pass.external_gradient = output_gradient;
  double loss = NAN;
  run_batch(fused_, plan, pass, threads, [&](Team& team, Stepper& stepper, const Sums& sums) {
    if (!std::isfinite(sums.loss)) return;
    if (commit_or_restore(stepper.update(team, optimizer, {rate_factor}, true)))
      loss = sums.loss * scale;
  });
  return loss;
}

void ManualLoop::forward(const Matrix& inputs, DropoutSeed seed, std::span<float* const> outputs,
                         int threads) {
  const Plan& plan = traced_plan();
  std::vector<Readout> readouts;
  for (const Buffer& buffer : plan.layer_outputs) {
    readouts.push_back({buffer.values, buffer.width, outputs[readouts.size()], {}});
  }
  readouts.back().scaling = network_.target_scaling.view();
  Pass pass = forward_pass(network_, plan, {inputs, {}, {}});
  if (seed) add_dropout(pass, *seed, network_.progress.lifetime_steps);
  pass.readouts = readouts;
  run_and_keep(traced_, plan, pass, threads);
}

void ManualLoop::preview(const Plan& plan, const Matrix& inputs, uint64_t seed, float* outputs,
                         int threads) {
  Pass pass = forward_pass(network_, plan, {inputs, {}, {}});
  const Readout readout{plan.output().values, plan.output().width, outputs, pass.target_scaling};
  add_dropout(pass, seed, network_.progress.lifetime_steps);
  pass.readouts = {&readout, 1};
  run_and_keep(fused_, plan, pass, threads);
}

void ManualLoop::backward(const Matrix& inputs, DropoutSeed seed, const Matrix& output_gradient,
                          std::span<float* const> deltas, float* gradient, int threads) {
  const Plan& plan = traced_plan();
  std::vector<Readout> readouts{{plan.input().deltas, plan.input().width, deltas[0], {}}};
  for (const Buffer& buffer : plan.layer_outputs) {
    readouts.push_back({buffer.deltas, buffer.width, deltas[readouts.size()], {}});
  }
  const Objective external = external_objective();
  Pass pass = forward_pass(network_, plan, {inputs, {}, {}});
  add_objective(pass, plan, external);
  if (seed) add_dropout(pass, *seed, network_.progress.lifetime_steps);
  pass.external_gradient = output_gradient;
  pass.readouts = readouts;
  run_batch(traced_, plan, pass, threads, [&](Team& team, Stepper& stepper, const Sums&) {
    network_.unpack(stepper.gradient(team), network_.all_tensors(), gradient);
    network_.finish_gradient(gradient);
  });
}

bool ManualLoop::update(const OptimizerConfig& optimizer, double rate_factor, const float* gradient,
                        int threads) {
  const Plan& plan = network_.plan;
  if (!gradient_) gradient_ = Floats(plan.plane_size);
  if (!updater_) updater_.emplace(network_, plan);
  network_.pack(gradient, network_.all_tensors(), gradient_.data());
  for (SparseGradient& sparse : updater_->sparse_gradients) {
    const int tensor = sparse.layer.weights_tensor;
    sparse.clear();
    if (network_.tensors[tensor].frozen) continue;
    sparse.add(gradient + network_.count_parameters({0, tensor}));
  }
  if (!traced_.stepper && plan.normalised_units > 0) size_workspace(traced_, traced_plan(), 1, 1);
  if (traced_.stepper) traced_.stepper->update_running_statistics(true);
  bool finite = false;
  Team::run(TeamSize::for_one_call(threads, Stepper::work(plan, 0)), [&](Team& team) {
    finite = commit_or_restore(
        updater_->update(team, optimizer, {rate_factor}, true, {gradient_.data()}));
  });
  return finite;
}

}  // namespace scarecrow::cpu
