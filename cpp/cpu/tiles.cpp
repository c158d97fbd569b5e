#include "cpu/tiles.h"

namespace scarecrow::cpu {
namespace {

// Whole tiles are the cheapest items, since a tile stays in one core's cache from start to end.
// They suffice if they keep the team at least 7/8 busy.
bool tiles_suffice(Index tiles, Index workers) { return 8 * tiles >= 7 * round_up(tiles, workers); }

// Runs one operation over every tile. `kernel(tile, range)` covers a range of `width` features,
// each of which costs `depth` multiply-adds a row; a depth of 0 means that it cannot be cut.
template <class Kernel>
void run_operation(Team& team, const Kernels& kernels, std::span<const Tile> tiles, Index width,
                   Index depth, const Kernel& kernel) {
  const Index count = std::ssize(tiles), panels = divide_up(width, kernels.lanes);
  const Index work = width * depth * max(tuning::memory_bound_rows, tiles.front().rows);
  const Index wanted = divide_up(tuning::items_per_worker * team.size(), count);
  const Index parts = max(1, min(min(wanted, panels), work / tuning::grain_in_layer));
  // Tiles vary fastest, so a worker's items share their weights.
  team.for_each(parts * count, [&](Index item, int) {
    kernel(tiles[item % count], partition_vectors(kernels, {0, width}, parts, item / count));
  });
}

// The stages of a pass in order. `run(width, depth, kernel)` applies one as described above.
template <class Run, class Loss>
void for_each_stage(const Kernels& kernels, const Pass& pass, Range stages, const Run& run,
                    const Loss& loss_and_metrics) {
  const auto includes = [&](Index stage) { return stage >= stages.begin && stage < stages.end; };
  if (includes(0)) {
    run(pass.data.inputs.columns, pass.data.inputs.sparsity ? 0 : tuning::gather_work,
        [&](const Tile& tile, Range columns) { kernels.gather(pass, tile, columns); });
  }
  for (int number = 0; !pass.skips_forward && number < pass.forward_count; ++number) {
    if (!includes(forward_stage(number))) continue;
    const Operation& operation = pass.operations[number];
    run(operation.output.width, operation.kind == Kind::dense ? operation.input.width : 0,
        [&](const Tile& tile, Range range) { kernels.forward(pass, operation, tile, range); });
  }
  if (pass.loss >= 0 && includes(loss_stage(pass))) run(1, 0, loss_and_metrics);
  for (int number = pass.forward_count - 1; pass.with_gradient && number >= pass.backward_until;
       --number) {
    if (!includes(backward_stage(pass, number))) continue;
    const Operation& operation = pass.operations[number];
    run(operation.input.width, operation.kind == Kind::dense ? operation.output.width : 0,
        [&](const Tile& tile, Range range) { kernels.backward(pass, operation, tile, range); });
  }
  if (pass.readouts.empty() || stages.end < all_stages.end) return;
  run(1, 0, [&](const Tile& tile, Range) { kernels.scatter(pass, tile); });
}

}  // namespace

Pass forward_pass(const Network& network, const Plan& plan, const Data& data) {
  Pass pass = forward_pass(plan, data);
  pass.parameters = network.plane(Plane::weights);
  pass.packed = network.packed_weights(plan);
  refresh_scaling(pass, network);
  return pass;
}

Range partition_vectors(const Kernels& kernels, Range positions, Index parts, Index part) {
  if (parts == 1) return positions;
  const Range vectors = partition(divide_up(positions.size(), kernels.lanes), parts, part);
  return {positions.begin + vectors.begin * kernels.lanes,
          min(positions.begin + vectors.end * kernels.lanes, positions.end)};
}

void run_tile(const Kernels& kernels, const Pass& pass, const Tile& tile, Sums* sums,
              Range stages) {
  for_each_stage(
      kernels, pass, stages,
      [&](Index width, Index, const auto& kernel) { kernel(tile, Range{0, width}); },
      [&](const Tile&, Range) { kernels.loss_and_metrics(pass, tile, sums); });
}

void run_tiles(Team& team, const Kernels& kernels, const Pass& pass, std::span<const Tile> tiles,
               Sums* sums, Range stages) {
  const auto sums_of = [sums, first = tiles[0].position, lanes = kernels.lanes](const Tile& tile) {
    return sums + (tile.position - first) / lanes;
  };
  if (team.size() == 1 || tiles_suffice(std::ssize(tiles), team.size())) {
    return team.for_each(std::ssize(tiles),
                         [&kernels, &pass, tiles, sums_of, stages](Index item, int) {
                           run_tile(kernels, pass, tiles[item], sums_of(tiles[item]), stages);
                         });
  }
  for_each_stage(
      kernels, pass, stages,
      [&](Index width, Index depth, const auto& kernel) {
        run_operation(team, kernels, tiles, width, depth, kernel);
      },
      [&](const Tile& tile, Range) { kernels.loss_and_metrics(pass, tile, sums_of(tile)); });
}

}  // namespace scarecrow::cpu
