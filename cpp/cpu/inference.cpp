#include "cpu/inference.h"

namespace scarecrow::cpu {
namespace {

Index micro_batch_size(const Kernels& kernels, const Plan& plan) {
  const Index tile_rows = max_tile_vectors * kernels.lanes;
  const Index tiles = tuning::forward_micro_batch_work / (plan.work_per_row() * tile_rows);
  return max(1, min(tiles, tuning::max_forward_tiles)) * tile_rows;
}

}  // namespace

ForwardRunner::ForwardRunner(const Kernels& kernels, const Plan& plan, Index features, Index rows,
                             int workers)
    : kernels_(kernels),
      micro_batch_rows_(micro_batch_size(kernels, plan)),
      tile_floats_(tile_floats(kernels, features, rows)),
      slots_(min(min_tiles(kernels, rows), workers == 1 ? 1 : 2 * workers)),
      memory_(slots_ * tile_floats_),
      tiles_(slots_),
      sums_(min_tiles(kernels, min(rows, micro_batch_rows_))) {}

Sums ForwardRunner::run(Team& team, const Pass& pass, Range positions) {
  Sums total;
  for (Index first = positions.begin; first < positions.end; first += micro_batch_rows_) {
    total += run_micro_batch(team, pass, {first, min(first + micro_batch_rows_, positions.end)});
  }
  return total;
}

Sums ForwardRunner::run_micro_batch(Team& team, const Pass& pass, Range positions) {
  const Index count = min_tiles(kernels_, positions.size());
  const auto tile_in = [&](Index item, Index slot) {
    return make_tile(kernels_, partition_rows(kernels_, positions, count, item),
                     memory_.data() + slot * tile_floats_);
  };
  if (count <= slots_) {
    for (Index item = 0; item < count; ++item) tiles_[item] = tile_in(item, item);
    run_tiles(team, kernels_, pass, std::span(tiles_).first(count), sums_.data());
  } else {
    team.for_each(count, [&](Index item, int worker) {
      sums_[item] = run_tile(kernels_, pass, tile_in(item, worker));
    });
  }
  Sums total;
  for (Index item = 0; item < count; ++item) total += sums_[item];
  return total;
}

Readout output_readout(const Network& network, Index feature, float* destination) {
  return {feature, network.plan.output().width, destination, network.target_scaling.view()};
}

void predict(const Network& network, const Matrix& inputs, Range positions, float* outputs,
             int threads) {
  const Kernels& kernels = network.kernels;
  const Plan& plan = network.plan;
  const Readout result = output_readout(network, plan.output().values, outputs);
  Pass pass = forward_pass(network, plan, {inputs, {}, {}});
  pass.origin = positions.begin;
  pass.readouts = &result;
  pass.readout_count = 1;

  const Index rows = positions.size(),
              work = plan.work_per_row() * max(rows, tuning::memory_bound_rows);
  const Index floats = tile_floats(kernels, plan.predicting_features, rows);
  if (work < 2 * tuning::grain_to_open_region && min_tiles(kernels, rows) == 1) {
    // Allocating would take longer than predicting. The bound on work bounds this memory too.
    thread_local Floats scratch;
    if (scratch.size() < floats) scratch = Floats(floats);
    const Tile tile = make_tile(kernels, positions, scratch.data());
    return Team::run({}, [&](Team&) { run_tile(kernels, pass, tile); });
  }
  const TeamSize team_size = TeamSize::for_one_call(threads, work);
  ForwardRunner runner(kernels, plan, plan.predicting_features, rows, team_size.workers);
  Team::run(team_size, [&](Team& team) { runner.run(team, pass, positions); });
}

Evaluation::Evaluation(const Network& network, const Objective& objective, const Subset& subset,
                       int workers)
    : network_(network),
      pass_(forward_pass(network, network.plan, subset.data)),
      runner_(network.kernels, network.plan, network.plan.scoring_features, subset.selection.count,
              workers) {
  add_objective(pass_, network.plan, objective);
  pass_.selection = subset.selection;
  if (objective.needs_predictions()) {
    predictions_.resize(subset.selection.count * network.plan.output().width);
  }
}

Sums Evaluation::run(Team& team, Range positions) {
  const Readout result =
      output_readout(network_, network_.plan.loss.predictions, predictions_.data());
  refresh_scaling(pass_, network_);
  pass_.readouts = &result;
  pass_.readout_count = !predictions_.empty();
  return runner_.run(team, pass_, positions);
}

}  // namespace scarecrow::cpu
