// A training step: the gradient of a batch, then an update.
//
// Shape alone picks one of two schemes, and with it the order of every sum.
//
// By rows, for narrow networks. The batch is cut into chunks, and a worker takes a chunk all the
// way to a partial gradient. Only those small partials cross between cores.
//
// By weights, for the rest. Workers take tiles of rows as far as their deltas; then they take
// blocks of weights, sum each one's gradient over all the tiles, and update it while it is in L1.
#pragma once

#include "core/ops/batch_norm.h"
#include "cpu/blocks.h"
#include "cpu/tiles.h"
#include "cpu/updater.h"

namespace scarecrow::cpu {

class Stepper {
 public:
  // For batches of at most `rows` rows, by at most `workers`. Steps allocate nothing more,
  // except for SOAP, and while a sparse gradient grows.
  Stepper(Network& network, const Plan& plan, Index rows, int workers);

  // Roughly the multiply-adds of a step.
  static Index work(const Plan& plan, Index rows);

  // Gradient accumulation: a batch is added in micro-batches of at most this many rows, so that
  // neither memory nor the wait for Ctrl-C grows with it. Batch norm needs the whole batch at once.
  Index micro_batch_rows() const { return micro_batch_rows_; }

  // Adds the backward pass to `pass`, as far back as the first parameter that is not frozen.
  void prepare(Pass& pass) const;

  // For a loss that is computed elsewhere: takes a batch forward to its readouts, and keeps that
  // for the next `add`. Only a batch whose tiles are all in memory at once can be kept.
  bool can_keep(Index rows) const { return !by_rows_ && rows <= micro_batch_rows_; }
  void forward(Team& team, Pass pass, Range positions);
  void forget_forward() { kept_tiles_ = {}; }

  void begin_batch();
  Sums add(Team& team, const Pass& pass, Range positions);

  // Returns whether every weight and its state is still finite. See Updater::begin.
  bool update(Team& team, const OptimizerConfig& optimizer, const StepFactors& factors,
              bool backs_up);
  // Moves the running statistics towards the latest batch's, once. `update` does this itself.
  void update_running_statistics(bool backs_up);
  // Instead of an update: the batch's gradient, in parts or as one plane. Frozen tensors have none.
  Partials gather_partials(Team& team);
  const float* gradient(Team& team);

 private:
  Sums add_by_rows(Team& team, const Pass& pass, Range positions);
  Sums add_chunk(const Pass& pass, Range positions, Index chunk, bool adds, int worker);
  std::span<const Tile> lay_out_tiles(const Team& team, Range positions);
  void run_batch(Team& team, const Pass& pass, std::span<const Tile> tiles);
  bool uses_batch(const Operation& layer, Index rows) const;
  Sums add_by_weights(Team& team, const Pass& pass, Range positions);
  void block_gradient(const Block& block, std::span<const Tile> tiles, float* to, Index pitch,
                      bool adds) const;
  void add_block(const Block& block, std::span<const Tile> tiles, Index partial, bool adds);

  Network& network_;
  const Kernels& kernels_;
  const Plan& plan_;
  const bool by_rows_;
  const Index micro_batch_rows_, tile_floats_, partial_pitch_, max_partials_, group_tiles_;
  const std::vector<Block> blocks_;
  Index block_floats_ = 0;
  Floats tile_memory_;   // by rows [workers, tiles a group, tile floats], else [tiles, tile floats]
  Floats block_memory_;  // [workers, block floats]
  Floats partials_;      // [max partials, partial pitch], made when first needed
  std::vector<Tile> tiles_;
  std::vector<Sums> sums_;  // one for each chunk, or vector of rows
  Updater updater_;
  std::vector<ops::BatchNorm::Statistics> statistics_;
  Index normalised_rows_ = 0;  // behind `statistics_`; 0 once the running ones are updated
  // Of the waiting tiles, for a first layer that reads sparse inputs but is updated everywhere.
  std::optional<SparseGradient> first_layer_;

  alignas(128) Index live_partials_ = 0;
  std::span<const Tile> kept_tiles_;
  Index waiting_tiles_ = 0;  // whose gradient is in no partial yet
};

}  // namespace scarecrow::cpu
