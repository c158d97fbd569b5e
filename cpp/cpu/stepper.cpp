#include "cpu/stepper.h"

#include <algorithm>
#include <bit>

#include "cpu/blocks.h"

namespace scarecrow::cpu {
namespace {

constexpr Index most_chunks = 64;
// A partial gradient is written once a chunk, and added to once a group of tiles.
constexpr Index fewest_chunk_rows = 64, group_rows = 144;
constexpr Index most_group_tiles = group_rows / (4 * most_tile_vectors);

Index chunks_for(const Plan& plan, Index rows) {
  if (rows < 2 * fewest_chunk_rows) return 1;
  const Index affordable =
      least(rows / fewest_chunk_rows, Stepper::work(plan, rows) / grain_in_region);
  // A power of two, because that divides evenly among the usual numbers of cores.
  return static_cast<Index>(
      std::bit_floor<uint64_t>(std::clamp<Index>(affordable, 1, most_chunks)));
}

// Narrow: a partial gradient is no larger than a chunk's activations, and fits L2 with ease.
bool goes_by_rows(const Plan& plan, Index rows) {
  if (plan.plane_size <= 2048) return true;  // all in L1, so there is nothing to gain by blocks
  return chunks_for(plan, rows) > 1 &&
         plan.plane_size <= least(fewest_chunk_rows * plan.units, 1 << 16);
}

Index rows_in_a_piece(const Plan& plan, Index rows, bool by_rows) {
  const Index affordable = (Index{1} << 31) / plan.work_per_row();
  if (by_rows) return least(rows, std::clamp<Index>(affordable / 8, 4096, 65536));
  // 512 rows of a block's deltas stay in L2, and hide the cost of adding to its gradient.
  return least(rows, round_up(std::clamp<Index>(affordable, 1, 512), 32));
}

// An even number, so that two workers get equal halves.
Index tiles_for(const Kernels& kernels, Index rows) {
  const Index fewest = fewest_tiles(kernels, rows);
  return fewest == 1 ? 1 : round_up(fewest, 2);
}

}  // namespace

Index Stepper::work(const Plan& plan, Index rows) {
  // Updating a parameter costs about as much as sixteen multiply-adds.
  return 3 * rows * plan.work_per_row() + 16 * plan.plane_size;
}

Stepper::Stepper(Network& network, const Plan& plan, Index rows, int workers)
    : network_(network),
      kernels_(network.kernels),
      plan_(plan),
      by_rows_(goes_by_rows(plan, rows)),
      piece_rows_(rows_in_a_piece(plan, rows, by_rows_)),
      tile_floats_(tile_floats(kernels_, plan.all_features, rows)),
      // An odd number of lines, so that the partials fall into different cache sets.
      partial_pitch_(plan.plane_size | tensor_alignment),
      most_partials_(by_rows_ ? chunks_for(plan, piece_rows_) : 1),
      group_tiles_(fewest_tiles(kernels_, least(rows, group_rows))),
      blocks_(gradient_blocks(kernels_, plan, by_rows_ ? group_rows : piece_rows_)),
      updater_(network) {
  if (by_rows_) {
    tile_memory_ = Floats(workers * group_tiles_ * tile_floats_);
    sums_.resize(most_partials_);
    return;
  }
  tiles_.resize(tiles_for(kernels_, piece_rows_));
  sums_.resize(tiles_.size());
  tile_memory_ = Floats(std::ssize(tiles_) * tile_floats_);
  for (const Block& block : blocks_) {
    block_floats_ = most(block_floats_, round_up(block.segments * block.length, 32));
  }
  block_memory_ = Floats(workers * block_floats_);
}

void Stepper::prepare(Pass& pass) const {
  pass.learning = true;
  pass.backward_until = backward_until(plan_, network_.tensors);
}

void Stepper::begin_batch() { live_partials_ = waiting_tiles_ = 0; }

Sums Stepper::add(Team& team, const Pass& pass, Range positions) {
  return by_rows_ ? add_by_rows(team, pass, positions) : add_by_weights(team, pass, positions);
}

void Stepper::add_block(const Block& block, std::span<const Tile> tiles, Index partial, bool adds) {
  if (network_.tensors[block.tensor].frozen) return;
  kernels_.gradient(block, network_.plane(Plane::weights), tiles.data(), std::ssize(tiles),
                    partials_.data() + partial * partial_pitch_ + block.offset, block.pitch, adds);
}

Sums Stepper::add_chunk(const Pass& pass, Range positions, Index chunk, bool adds, int worker) {
  float* const memory = tile_memory_.data() + worker * group_tiles_ * tile_floats_;
  const Index count = fewest_tiles(kernels_, positions.size());
  Tile tiles[most_group_tiles];
  Sums sums;
  for (Index first = 0; first < count; first += group_tiles_) {
    const std::span group(tiles, least(group_tiles_, count - first));
    for (Index slot = 0; slot < std::ssize(group); ++slot) {
      group[slot] = make_tile(kernels_, share_rows(kernels_, positions, count, first + slot),
                              memory + slot * tile_floats_);
      sums += sweep_tile(kernels_, pass, group[slot]);
    }
    for (const Block& block : blocks_) add_block(block, group, chunk, adds || first > 0);
  }
  return sums;
}

Sums Stepper::add_by_rows(Team& team, const Pass& pass, Range positions) {
  if (!partials_) partials_ = Floats(most_partials_ * partial_pitch_);
  const Index chunks = chunks_for(plan_, positions.size()), live = live_partials_;
  team.for_each(chunks, [this, &pass, positions, chunks, live](Index chunk, int worker) {
    sums_[chunk] = add_chunk(pass, share_rows(kernels_, positions, chunks, chunk), chunk,
                             chunk < live, worker);
  });
  live_partials_ = most(live, chunks);
  return total(chunks);
}

Sums Stepper::add_by_weights(Team& team, const Pass& pass, Range positions) {
  if (waiting_tiles_ > 0) gather_partials(team);
  const Index count = tiles_for(kernels_, positions.size());
  for (Index tile = 0; tile < count; ++tile) {
    tiles_[tile] = make_tile(kernels_, share_rows(kernels_, positions, count, tile),
                             tile_memory_.data() + tile * tile_floats_);
  }
  sweep_tiles(team, kernels_, pass, std::span(tiles_).first(count), sums_.data());
  waiting_tiles_ = count;
  return total(count);
}

Sums Stepper::total(Index count) const {
  Sums sums;
  for (Index item = 0; item < count; ++item) sums += sums_[item];
  return sums;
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

bool Stepper::update(Team& team, const Rule& rule, const StepFactors& factors, bool backs_up) {
  if (live_partials_ > 0 || rule.clip_norm > 0) {
    return updater_.update(team, rule, factors, backs_up, gather_partials(team));
  }
  updater_.begin(rule, factors, backs_up);
  team.for_each(std::ssize(blocks_), [this, tiles = waiting_tiles_](Index item, int worker) {
    const Block& block = blocks_[item];
    if (network_.tensors[block.tensor].frozen) return;
    float* const gradient = block_memory_.data() + worker * block_floats_;
    kernels_.gradient(block, network_.plane(Plane::weights), tiles_.data(), tiles, gradient,
                      block.length, false);
    for (Index segment = 0; segment < block.segments; ++segment) {
      const Index first = block.offset + segment * block.pitch;
      updater_.apply({first, first + block.length}, {gradient + segment * block.length});
    }
  });
  return updater_.end();
}

const float* Stepper::gradient(Team& team) {
  const Partials partials = gather_partials(team);
  float* const sum = partials_.data();
  for (Index partial = 1; partial < partials.count; ++partial) {
    for (Index at = 0; at < plan_.plane_size; ++at) sum[at] += sum[partial * partials.pitch + at];
  }
  live_partials_ = 1;
  return sum;
}

}  // namespace scarecrow::cpu
