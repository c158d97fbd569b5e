#include "cpu/jacobian.h"

#include <algorithm>

#include "cpu/manual_loop.h"

namespace scarecrow::cpu {

// A tile goes forward once, and then backward for each output while it is in cache.
void jacobian(const Network& network, const Matrix& inputs, Range positions, float* derivatives,
              int threads) {
  const Plan& plan = network.plan;
  const Kernels& kernels = network.kernels;
  check_trainable(plan);
  const Index rows = positions.size(), width = plan.input().width, outputs = plan.output().width;
  std::vector<Operation> operations = plan.operations;
  // Only weight gradients, and tiles of a few rows, read the transposed deltas.
  for (Operation& operation : operations) {
    if (rows >= kernels.lanes)
      operation.input.deltas_by_row = operation.shortcut.deltas_by_row = -1;
  }
  const Objective objective = external_objective();
  Pass shared = forward_pass(network, plan, {inputs, {}, {}});
  add_objective(shared, plan, objective);
  shared.operations = operations.data();
  shared.with_gradient = true;

  const TeamSize team_size =
      TeamSize::for_one_call(threads, rows * (1 + outputs) * plan.work_per_row());
  const Index floats = tile_floats(kernels, plan.all_features + width, rows),
              count = min_tiles(kernels, rows);
  const Floats memory(team_size.workers * floats);
  const auto differentiate = [&](Index item, int worker) {
    const Tile tile = make_tile(kernels, partition_vectors(kernels, positions, count, item),
                                memory.data() + worker * floats);
    float* const by_row = tile.at(plan.all_features);
    const Readout readout{plan.input().deltas, width, by_row, {}};
    Pass pass = shared;
    pass.origin = tile.position;
    pass.readouts = {&readout, 1};
    Sums ignored[max_tile_vectors];
    run_tile(kernels, pass, tile, ignored, {0, loss_stage(pass)});
    for (Index output = 0; output < outputs; ++output) {
      // A one-hot gradient, which an external loss reads from the features for sample weights.
      std::fill_n(tile.at(plan.loss.weights), outputs * tile.stride, 0.0f);
      std::fill_n(tile.at(plan.loss.weights + output), tile.stride, 1.0f);
      run_tile(kernels, pass, tile, ignored, {loss_stage(pass), all_stages.end});
      for (Index row = 0; row < tile.rows; ++row) {
        float* const to =
            derivatives + ((tile.position - positions.begin + row) * outputs + output) * width;
        std::copy_n(by_row + row * width, width, to);
        for (Index at = 0; pass.input_scaling.inverse && at < width; ++at) {
          to[at] = static_cast<float>(to[at] * pass.input_scaling.inverse[at]);
        }
      }
    }
  };
  Team::run(team_size, [&](Team& team) { team.for_each(count, differentiate); });
}

}  // namespace scarecrow::cpu
