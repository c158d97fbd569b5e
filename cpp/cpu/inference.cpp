#include "cpu/inference.h"

namespace scarecrow::cpu {
namespace {

Index micro_batch_size(const Kernels& kernels, const Plan& plan) {
  const Index tile_rows = max_tile_vectors * kernels.lanes;
  const Index tiles = tuning::forward_micro_batch_work / (plan.work_per_row() * tile_rows);
  return max(1, min(tiles, tuning::max_forward_tiles)) * tile_rows;
}

Pass subset_pass(const Network& network, const Plan& plan, const Objective* objective,
                 const Subset& subset) {
  Pass pass = forward_pass(network, plan, subset.data);
  if (objective) add_objective(pass, plan, *objective);
  pass.selection = subset.selection;
  return pass;
}

}  // namespace

Inference::Inference(const Network& network, const Plan& its_plan, const Pass& given, Index rows,
                     int workers)
    : plan(its_plan),
      pass(given),
      micro_batch_rows(micro_batch_size(network.kernels, plan)),
      network_(network),
      tile_floats_(tile_floats(
          network.kernels, pass.loss < 0 ? plan.predicting_features : plan.scoring_features, rows)),
      slots_(min(min_tiles(network.kernels, rows), workers == 1 ? 1 : 2 * workers)),
      memory_(slots_ * tile_floats_),
      tiles_(slots_),
      sums_(divide_up(min(rows, micro_batch_rows), network.kernels.lanes)) {}

Inference::Inference(const Network& network, const Plan& its_plan, const Objective* objective,
                     const Subset& subset, Index rows, int workers)
    : Inference(network, its_plan, subset_pass(network, its_plan, objective, subset), rows,
                workers) {
  if (objective && !objective->needs_predictions()) return;
  const Buffer& last = plan.output();
  outputs.resize(rows * last.width);
  readout_ = {objective ? plan.loss.predictions : last.values, last.width, outputs.data(), {}};
  pass.readouts = {&readout_, 1};
}

void Inference::refresh() {
  refresh_scaling(pass, network_);
  pass.packed = network_.packed_weights(plan);
  readout_.scaling = pass.target_scaling;
}

Sums Inference::run(Team& team, Range positions) {
  refresh();
  const Kernels& kernels = network_.kernels;
  const Index count = min_tiles(kernels, positions.size());
  const auto tile_in = [&](Index item, Index slot) {
    return make_tile(kernels, partition_vectors(kernels, positions, count, item),
                     memory_.data() + slot * tile_floats_);
  };
  if (count <= slots_) {
    for (Index item = 0; item < count; ++item) tiles_[item] = tile_in(item, item);
    run_tiles(team, kernels, pass, std::span(tiles_).first(count), sums_.data());
  } else {
    team.for_each(count, [&](Index item, int worker) {
      const Tile tile = tile_in(item, worker);
      run_tile(kernels, pass, tile, &sums_[(tile.position - positions.begin) / kernels.lanes]);
    });
  }
  if (pass.loss < 0) return {};
  return total(std::span(sums_).first(divide_up(positions.size(), kernels.lanes)));
}

void run_forward(const Network& network, const Plan& plan, const Pass& pass, Range positions,
                 int threads) {
  const Kernels& kernels = network.kernels;
  const Index rows = positions.size();
  const Index work = plan.work_per_row() * max(rows, tuning::memory_bound_rows);
  const Index floats = tile_floats(kernels, plan.predicting_features, rows);
  if (work < 2 * tuning::grain_to_open_region && min_tiles(kernels, rows) == 1) {
    // Allocating would take longer than predicting. The bound on work bounds this memory too.
    thread_local Floats scratch;
    if (scratch.size() < floats) scratch = Floats(floats);
    const Tile tile = make_tile(kernels, positions, scratch.data());
    return Team::run({}, [&](Team&) { run_tile(kernels, pass, tile, nullptr); });
  }
  const TeamSize team_size = TeamSize::for_one_call(threads, work);
  Inference inference(network, plan, pass, rows, team_size.workers);
  Team::run(team_size, [&](Team& team) {
    for_each_range(positions, inference.micro_batch_rows,
                   [&](Range part) { inference.run(team, part); });
  });
}

bool predict(const Network& network, const Plan& plan, const Matrix& inputs, Range positions,
             float* outputs, int threads) {
  const Buffer& last = plan.output();
  Pass pass = forward_pass(network, plan, {inputs, {}, {}});
  const Readout readout{last.values, last.width, outputs, pass.target_scaling};
  pass.origin = positions.begin;
  pass.readouts = {&readout, 1};
  bool saw_non_finite = false;
  pass.saw_non_finite = &saw_non_finite;
  run_forward(network, plan, pass, positions, threads);
  return !saw_non_finite;
}

}  // namespace scarecrow::cpu
