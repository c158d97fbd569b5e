#include "cpu/scorer.h"

#include "core/metrics.h"

namespace scarecrow::cpu {
namespace {

Index rows_in_a_piece(const Kernels& kernels, const Plan& plan) {
  const Index tile_rows = most_tile_vectors * kernels.lanes;
  const Index tiles = (Index{1} << 30) / (plan.work_per_row() * tile_rows);
  return most(1, least(tiles, 1024)) * tile_rows;
}

}  // namespace

Scorer::Scorer(const Kernels& kernels, const Plan& plan, Index features, Index rows, int workers)
    : kernels_(kernels),
      piece_rows_(rows_in_a_piece(kernels, plan)),
      tile_floats_(tile_floats(kernels, features, rows)),
      slots_(least(fewest_tiles(kernels, rows), workers == 1 ? 1 : 2 * workers)),
      memory_(slots_ * tile_floats_),
      tiles_(slots_),
      sums_(fewest_tiles(kernels, least(rows, piece_rows_))) {}

Sums Scorer::sweep(Team& team, const Pass& pass, Range positions) {
  Sums total;
  for (Index first = positions.begin; first < positions.end; first += piece_rows_) {
    total += sweep_piece(team, pass, {first, least(first + piece_rows_, positions.end)});
  }
  return total;
}

Sums Scorer::sweep_piece(Team& team, const Pass& pass, Range positions) {
  const Index count = fewest_tiles(kernels_, positions.size());
  const auto tile_in = [&](Index item, Index slot) {
    return make_tile(kernels_, share_rows(kernels_, positions, count, item),
                     memory_.data() + slot * tile_floats_);
  };
  if (count <= slots_) {
    for (Index item = 0; item < count; ++item) tiles_[item] = tile_in(item, item);
    sweep_tiles(team, kernels_, pass, std::span(tiles_).first(count), sums_.data());
  } else {
    team.for_each(count, [&](Index item, int worker) {
      sums_[item] = sweep_tile(kernels_, pass, tile_in(item, worker));
    });
  }
  Sums total;
  for (Index item = 0; item < count; ++item) total += sums_[item];
  return total;
}

Export export_outputs(const Network& network, Index feature, float* destination) {
  return {feature, network.plan.output().width, destination, network.target_scaling.view()};
}

void predict(const Network& network, const Table& inputs, Range positions, float* outputs,
             int threads) {
  const Kernels& kernels = network.kernels;
  const Plan& plan = network.plan;
  const Export result = export_outputs(network, plan.output().values, outputs);
  Pass pass = forward_pass(network, plan, {inputs, {}, {}});
  pass.origin = positions.begin;
  pass.exports = &result;
  pass.export_count = 1;

  const Index rows = positions.size(), work = plan.work_per_row() * most(rows, 4);
  const Index floats = tile_floats(kernels, plan.predicting_features, rows);
  if (work < 2 * grain_to_open_region && fewest_tiles(kernels, rows) == 1) {
    // Allocating would take longer than predicting. The bound on work bounds this memory too.
    thread_local Floats scratch;
    if (scratch.size() < floats) scratch = Floats(floats);
    const Tile tile = make_tile(kernels, positions, scratch.data());
    return Team::run({}, [&](Team&) { sweep_tile(kernels, pass, tile); });
  }
  const Crew crew = Crew::for_one_call(threads, work);
  Scorer scorer(kernels, plan, plan.predicting_features, rows, crew.workers);
  Team::run(crew, [&](Team& team) { scorer.sweep(team, pass, positions); });
}

Scoring::Scoring(const Network& network, const Objective& objective, const Data& data,
                 const Selection& selection, int workers)
    : network_(network),
      objective_(objective),
      pass_(forward_pass(network, network.plan, data)),
      scorer_(network.kernels, network.plan, network.plan.scoring_features, selection.count,
              workers) {
  add_objective(pass_, network.plan, objective);
  pass_.selection = selection;
  if (objective.needs_predictions()) {
    predictions_.resize(selection.count * network.plan.output().width);
  }
}

void Scoring::restart() {
  done_ = 0;
  sums_ = {};
}

Index Scoring::advance(Team& team) {
  const Export result =
      export_outputs(network_, network_.plan.loss.predictions, predictions_.data());
  refresh_scaling(pass_, network_);
  pass_.exports = &result;
  pass_.export_count = !predictions_.empty();
  const Index rows = least(scorer_.piece_rows(), pass_.selection.count - done_);
  sums_ += scorer_.sweep(team, pass_, {done_, done_ + rows});
  done_ += rows;
  return rows;
}

void Scoring::write_scores(double* scores, const Sums* running) const {
  write_all_scores(objective_.scorecard(network_.plan), running ? *running : sums_,
                   pass_.data.targets, pass_.selection, predictions_.data(), scores);
}

}  // namespace scarecrow::cpu
