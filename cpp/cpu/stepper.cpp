#include "cpu/stepper.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace scarecrow::cpu {
namespace {

using namespace tuning;

// With the narrowest vectors, of four lanes.
constexpr Index max_group_tiles = group_rows / (4 * max_tile_vectors);

Index chunks_for(const Plan& plan, Index rows) {
  if (rows < 2 * min_chunk_rows) return 1;
  const Index affordable = min(rows / min_chunk_rows, Stepper::work(plan, rows) / grain_in_region);
  // A power of two, because that divides evenly among the usual numbers of cores.
  return static_cast<Index>(std::bit_floor<uint64_t>(std::clamp<Index>(affordable, 1, max_chunks)));
}

// A network is narrow if a partial gradient is no larger than a chunk's activations.
bool goes_by_rows(const Plan& plan, Index rows) {
  if (plan.sparse_updates > 0 || plan.operations[0].reads_sparse_inputs ||
      plan.normalised_units > 0)
    return false;
  if (plan.plane_size <= l1_parameters) return true;
  return rows >= 2 * usual_chunk_rows && chunks_for(plan, rows) > 1 &&
         plan.plane_size <= min(usual_chunk_rows * plan.units, max_partial_parameters);
}

Index micro_batch_size(const Plan& plan, Index rows, bool by_rows) {
  if (plan.normalised_units > 0) return rows;
  const Index affordable = micro_batch_work / plan.work_per_row();
  if (by_rows)
    return min(rows, std::clamp<Index>(affordable / 8, min_rows_by_rows, max_rows_by_rows));
  return min(rows, round_up(std::clamp<Index>(affordable, 1, max_rows_by_weights), 32));
}

// Each worker gets the same number of tiles, so that no layer has to be split among them. If tiles
// would then shrink to one vector, which loads a weight for every multiply-add, the count is only
// made even.
Index tiles_for(const Kernels& kernels, Index rows, Index workers) {
  const Index count = min_tiles(kernels, rows), each = round_up(count, workers);
  if (count == 1) return 1;
  return workers > 1 && 2 * each <= divide_up(rows, kernels.lanes) ? each : round_up(count, 2);
}

}  // namespace

Index Stepper::work(const Plan& plan, Index rows) {
  return 3 * rows * plan.work_per_row() +
         update_work * (plan.dense_updates + rows * plan.sparse_updates);
}

Stepper::Stepper(Network& network, const Plan& plan, Index rows, int workers)
    : network_(network),
      kernels_(network.kernels),
      plan_(plan),
      by_rows_(goes_by_rows(plan, rows)),
      micro_batch_rows_(micro_batch_size(plan, rows, by_rows_)),
      tile_floats_(tile_floats(kernels_, plan.all_features, rows)),
      // An odd number of cache lines, so that the partials fall into different cache sets.
      partial_pitch_(plan.plane_size | tensor_alignment),
      max_partials_(by_rows_ ? chunks_for(plan, micro_batch_rows_) : 1),
      group_tiles_(min_tiles(kernels_, min(rows, group_rows))),
      blocks_(gradient_blocks(kernels_, plan, by_rows_ ? group_rows : micro_batch_rows_)),
      updater_(network, plan),
      statistics_(plan.normalised_units) {
  const Operation& first = plan.operations[0];
  if (first.reads_sparse_inputs && !plan.tensors[first.weights_tensor].sparse_updates) {
    first_layer_.emplace(kernels_, first);
  }
  if (by_rows_) {
    tile_memory_ = Floats(workers * group_tiles_ * tile_floats_);
    sums_.resize(max_partials_);
    return;
  }
  const Index vectors = divide_up(micro_batch_rows_, kernels_.lanes);
  const Index count = min_tiles(kernels_, micro_batch_rows_);
  tiles_.resize(max(round_up(count, count > 1 ? 2 : 1), min(vectors / 2, count + workers - 1)));
  sums_.resize(vectors);
  tile_memory_ = Floats(std::ssize(tiles_) * tile_floats_);
  for (const Block& block : blocks_) {
    block_floats_ = max(block_floats_, round_up(block.segments * block.length, 32));
  }
  block_memory_ = Floats(workers * block_floats_);
}

void Stepper::prepare(Pass& pass) const {
  pass.with_gradient = true;
  pass.backward_until = backward_until(plan_, network_.tensors);
}

void Stepper::begin_batch() {
  live_partials_ = waiting_tiles_ = 0;
  for (SparseGradient& gradient : updater_.sparse_gradients) gradient.clear();
}

Sums Stepper::add(Team& team, const Pass& pass, Range positions) {
  return by_rows_ ? add_by_rows(team, pass, positions) : add_by_weights(team, pass, positions);
}

void Stepper::block_gradient(const Block& block, std::span<const Tile> tiles, float* to,
                             Index pitch, bool adds) const {
  if (block.operation->reads_sparse_inputs && block.part != Block::Part::bias) {
    return kernels_.sparse_gradient(block, first_layer_->of_rows(block.features), to, pitch, adds);
  }
  kernels_.gradient(block, network_.plane(Plane::weights), tiles.data(), std::ssize(tiles), to,
                    pitch, adds);
}

void Stepper::add_block(const Block& block, std::span<const Tile> tiles, Index partial, bool adds) {
  if (network_.tensors[block.tensor].frozen) return;
  block_gradient(block, tiles, partials_.data() + partial * partial_pitch_ + block.offset,
                 block.pitch, adds);
}

Sums Stepper::add_chunk(const Pass& pass, Range positions, Index chunk, bool adds, int worker) {
  float* const memory = tile_memory_.data() + worker * group_tiles_ * tile_floats_;
  const Index count = min_tiles(kernels_, positions.size());
  Tile tiles[max_group_tiles];
  Sums sums;
  for (Index first = 0; first < count; first += group_tiles_) {
    const std::span group(tiles, min(group_tiles_, count - first));
    for (Index slot = 0; slot < std::ssize(group); ++slot) {
      group[slot] = make_tile(kernels_, partition_vectors(kernels_, positions, count, first + slot),
                              memory + slot * tile_floats_);
      Sums vectors[max_tile_vectors];
      run_tile(kernels_, pass, group[slot], vectors);
      sums += total(vectors);
    }
    for (const Block& block : blocks_) add_block(block, group, chunk, adds || first > 0);
  }
  return sums;
}

Sums Stepper::add_by_rows(Team& team, const Pass& pass, Range positions) {
  if (!partials_) partials_ = Floats(max_partials_ * partial_pitch_);
  const Index chunks = chunks_for(plan_, positions.size()), live = live_partials_;
  team.for_each(chunks, [this, &pass, positions, chunks, live](Index chunk, int worker) {
    sums_[chunk] = add_chunk(pass, partition_vectors(kernels_, positions, chunks, chunk), chunk,
                             chunk < live, worker);
  });
  live_partials_ = max(live, chunks);
  return total(std::span(sums_).first(chunks));
}

std::span<const Tile> Stepper::lay_out_tiles(const Team& team, Range positions) {
  const Index count = min(tiles_for(kernels_, positions.size(), team.size()), std::ssize(tiles_));
  for (Index tile = 0; tile < count; ++tile) {
    tiles_[tile] = make_tile(kernels_, partition_vectors(kernels_, positions, count, tile),
                             tile_memory_.data() + tile * tile_floats_);
  }
  return std::span(tiles_).first(count);
}

// One row has no variance, so it is normalised as in prediction. So is a frozen layer's batch.
bool Stepper::uses_batch(const Operation& layer, Index rows) const {
  return layer.running >= 0 && rows > 1 && !network_.tensors[layer.weights_tensor].frozen;
}

// A batch norm needs sums over the whole batch, so all the tiles synchronise before each one, in
// both directions. That is only in training, which `dropout` marks.
void Stepper::run_batch(Team& team, const Pass& given, std::span<const Tile> tiles) {
  if (statistics_.empty() || !given.dropout)
    return run_tiles(team, kernels_, given, tiles, sums_.data());
  Pass pass = given;
  pass.batch_statistics = &statistics_[0].mean;
  normalised_rows_ = tiles.back().position + tiles.back().rows - tiles[0].position;
  Index done = 0;
  const auto synchronise = [&](const Operation& layer, Index stage, bool backward) {
    const Index width = layer.output.width, panels = divide_up(width, kernels_.lanes);
    if (!uses_batch(layer, normalised_rows_)) {
      for (Index unit = 0; layer.running >= 0 && !backward && unit < width; ++unit) {
        ops::BatchNorm::of_batch(pass, layer)[unit] = ops::BatchNorm::running(pass, layer, unit);
      }
      return;
    }
    run_tiles(team, kernels_, pass, tiles, sums_.data(), {std::exchange(done, stage), stage});
    const Index parts = min(panels, team.size());
    team.for_each(parts, [&](Index part, int) {
      const Range units = partition_vectors(kernels_, {0, width}, parts, part);
      kernels_.batch_statistics(pass, layer, tiles, units, backward);
    });
  };
  for (int number = 0; !pass.skips_forward && number < pass.forward_count; ++number) {
    synchronise(pass.operations[number], forward_stage(number), false);
  }
  for (int number = pass.forward_count - 1; number >= pass.backward_until; --number) {
    synchronise(pass.operations[number], backward_stage(pass, number), true);
  }
  run_tiles(team, kernels_, pass, tiles, sums_.data(), {done, all_stages.end});
}

void Stepper::update_running_statistics(bool backs_up) {
  const Index rows = std::exchange(normalised_rows_, 0);
  for (const Operation& layer : plan_.operations) {
    if (layer.running < 0) continue;
    const Index width = layer.output.width;
    float* const means = network_.plane(Plane::weights) + layer.running;
    if (backs_up) std::copy_n(means, 2 * width, network_.create(Plane::backup) + layer.running);
    if (!uses_batch(layer, rows)) continue;
    const float momentum = layer.attributes.floats[1];
    const float unbiased = static_cast<float>(rows) / static_cast<float>(rows - 1);
    for (Index unit = 0; unit < width; ++unit) {
      const auto& batch = statistics_[layer.normalised_before + unit];
      // An infinite variance would make the saved network impossible to load.
      const float variance = std::min(batch.variance * unbiased, 1e38f);
      means[unit] += momentum * (batch.mean - means[unit]);
      means[width + unit] += momentum * (variance - means[width + unit]);
    }
    if (float* const average = network_.plane(Plane::average))
      std::copy_n(means, 2 * width, average + layer.running);
  }
}

void Stepper::forward(Team& team, Pass pass, Range positions) {
  pass.with_gradient = true;
  pass.loss = -1;
  pass.backward_until = pass.forward_count;
  kept_tiles_ = lay_out_tiles(team, positions);
  run_batch(team, pass, kept_tiles_);
}

Sums Stepper::add_by_weights(Team& team, const Pass& pass, Range positions) {
  if (waiting_tiles_ > 0) gather_partials(team);
  std::span<const Tile> tiles = std::exchange(kept_tiles_, {});
  if (!tiles.empty()) {
    Pass backward = pass;
    backward.skips_forward = true;
    run_batch(team, backward, tiles);
  } else {
    tiles = lay_out_tiles(team, positions);
    run_batch(team, pass, tiles);
  }
  for (SparseGradient& gradient : updater_.sparse_gradients) {
    if (!network_.tensors[gradient.layer.weights_tensor].frozen) gradient.add(pass, tiles);
  }
  if (first_layer_) {
    first_layer_->clear();
    first_layer_->add(pass, tiles);
    first_layer_->sort();
  }
  waiting_tiles_ = std::ssize(tiles);
  return total(std::span(sums_).first(divide_up(positions.size(), kernels_.lanes)));
}

Partials Stepper::gather_partials(Team& team) {
  if (waiting_tiles_ > 0) {
    if (!partials_) partials_ = Floats(partial_pitch_);
    const std::span<const Tile> tiles(tiles_.data(), waiting_tiles_);
    team.for_each(std::ssize(blocks_), [this, tiles, adds = live_partials_ > 0](Index item, int) {
      add_block(blocks_[item], tiles, 0, adds);
    });
    waiting_tiles_ = 0;
    live_partials_ = 1;
  }
  return {partials_.data(), live_partials_, partial_pitch_};
}

bool Stepper::update(Team& team, const OptimizerConfig& optimizer, const StepFactors& factors,
                     bool backs_up) {
  for (SparseGradient& gradient : updater_.sparse_gradients) gradient.sort();
  if (!statistics_.empty()) update_running_statistics(backs_up);
  if (live_partials_ > 0 || optimizer.clip_norm > 0 || optimizer.kind == math::soap) {
    const bool finite = updater_.update(team, optimizer, factors, backs_up, gather_partials(team));
    if (plan_.packed_size == 0) return finite;
    team.for_each(std::ssize(blocks_), [this](Index item, int) { network_.repack(blocks_[item]); });
    network_.mark_packed(plan_);
    return finite;
  }
  updater_.begin(optimizer, factors, backs_up);
  team.for_each(std::ssize(blocks_), [this, tiles = waiting_tiles_](Index item, int worker) {
    const Block& block = blocks_[item];
    if (network_.tensors[block.tensor].frozen) return;
    float* const gradient = block_memory_.data() + worker * block_floats_;
    block_gradient(block, std::span(tiles_).first(tiles), gradient, block.length, false);
    for (Index segment = 0; segment < block.segments; ++segment) {
      const Index first = block.offset + segment * block.pitch;
      updater_.apply({first, first + block.length}, {gradient + segment * block.length});
    }
    network_.repack(block);
  });
  if (plan_.packed_size > 0) network_.mark_packed(plan_);
  return updater_.end(team);
}

const float* Stepper::gradient(Team& team) {
  const Partials partials = gather_partials(team);
  partials.add_rest_to(partials_.data(), {0, plan_.plane_size});
  live_partials_ = 1;
  return partials_.data();
}

}  // namespace scarecrow::cpu
