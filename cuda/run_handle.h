// The host's side of one run: its buffers on the device, and copying its state to and from them.
#pragma once

#include <optional>

#include "core/ops/registry.h"
#include "resident.h"
#include "staging.h"
#include "tiled.h"

namespace scarecrow::cuda {

class RunHandle {
 public:
  // Fills in the run's state, all but its pointers. The subsets are the device's.
  RunHandle(RunConfig given, const Subset& training, const Subset& validation, RunState& own)
      : config(std::move(given)), run(own) {
    run.pass = forward_pass(plan, training.data);
    add_objective(run.pass, plan, config.objective);
    run.loop = EpochLoop(config);
    run.optimizer = config.optimizer;
    run.state_planes = static_cast<int>(state_planes(config.optimizer.kind).size());
    run.bfloat16 = config.bfloat16;
    run.training = training;
    run.validation = validation;
    run.loss = config.objective.loss;
    run.operation_count = static_cast<int>(plan.operations.size());
    run.tensor_count = static_cast<int>(plan.tensors.size());
    run.plane_size = static_cast<int>(plan.plane_size);
    run.features = static_cast<int>(plan.training_features);
    run.history_capacity = max(1, min(config.settings.epochs, 128));
    // A periodic feature's gradient reads its parameters, so no other thread may be updating them.
    run.updates_later =
        run.clips() ||
        std::ranges::count(plan.operations, ops::kind_of<ops::Periodic>, &Operation::kind);

    const Index bytes = cuda::resident_bytes(run);
    // A resident block has no room for an average of the weights.
    if (config.optimizer.ema == 0 && bytes <= max_shared_bytes && one_block_is_fast_enough()) {
      resident_bytes = bytes;
      run.capacity = resident_rows;
      return;
    }
    // Scoring fills a tile even if batches are tiny.
    const Index rows = min(max(batch_rows(), 64), max_tiled_rows);
    run.set_capacity(min(rows, max(1, max_tile_floats / run.features)));
  }

  // These two set the pointers, and are called once to measure and once with memory. The state is
  // what `load` sends, in that order.
  void place_state(Arena& arena) {
    if (resident_bytes == 0) arena.skip_to_line();
    const auto plane = [&](int which, bool needed) {
      return planes_[which] = arena.take_if<float>(needed, run.plane_size);
    };
    run.pass.parameters = run.work.weights = run.trained = plane(Plane::weights, true);
    run.best = plane(Plane::best, config.settings.stopping.column >= 0);
    run.average = plane(Plane::average, config.optimizer.ema > 0);
    for (int i = 0; i < math::max_state_planes; ++i)
      run.work.state[i] = plane(Plane::state + i, i < run.state_planes);
    run.work.tensor_states = arena.take<TensorState>(run.tensor_count);
    run.work.tensors = arena.take<Tensor>(run.tensor_count);
    run.pass.operations = run.work.operations = arena.take<Operation>(run.operation_count);
    run.pass.loss_parameters = arena.take<float>(std::ssize(config.objective.parameters));
    input_scaling_ = {arena, plan.input().width};
    target_scaling_ = {arena, plan.output().width};
  }

  void place_scratch(Arena& arena) {
    const Index outputs = plan.output().width, batch = batch_rows();
    const bool gradient_only = config.settings.gradient_only;
    const auto floats = [&](bool needed, Index count) {
      return arena.take_if<float>(needed, count);
    };
    planes_[Plane::backup] = run.backup = floats(!gradient_only, run.plane_size);
    run.work.gradient =
        floats(gradient_only || run.updates_later || batch > run.capacity, run.plane_size);
    run.batch_outputs = floats(run.loop.external_loss, batch * outputs);
    external_gradient = floats(run.loop.external_loss, batch * outputs);
    run.training_outputs = floats(run.loop.rescores, run.training.selection.count * outputs);
    run.validation_outputs = floats(run.loop.rescores, run.validation.selection.count * outputs);
    if (external_gradient) {
      run.pass.external_gradient = {reinterpret_cast<const char*>(external_gradient),
                                    Element::float32, batch, outputs,
                                    outputs * Index{sizeof(float)}};
    }
    if (resident_bytes > 0) return;
    arena.skip_to_line();
    run.work.features = arena.take<float>(Index{run.features} * run.work.stride);
    run.work.row_sums = arena.take<Sums>(run.capacity);
    run.work.squares = arena.take<double>(run.clips() ? tiled_squares : 0);
    run.work.coefficients = arena.take<math::Coefficients>(run.tensor_count);
  }

  void load(StagingBuffer& staging, const StateSnapshot& snapshot) {
    const auto send_plane = [&](const float* place, const std::vector<float>& plane) {
      staging.send(place, plane.empty() ? nullptr : plane.data(), run.plane_size);
    };
    const auto send = [&](const auto* place, const auto& items) {
      staging.send(place, items.data(), std::ssize(items));
    };
    for (int i = Plane::weights; i < Plane::count; ++i) send_plane(planes_[i], snapshot.planes[i]);
    send(run.work.tensor_states, snapshot.tensors);
    send(run.work.tensors, plan.tensors);
    send(run.work.operations, plan.operations);
    send(run.pass.loss_parameters, config.objective.parameters);
    run.pass.input_scaling = input_scaling_.send(staging, snapshot.input_scaling);
    run.pass.target_scaling = target_scaling_.send(staging, snapshot.target_scaling);
    // A later update reads the gradient's padding too.
    if (resident_bytes == 0 && run.updates_later) send_plane(run.work.gradient, {});
    run.pass.backward_until = backward_until(plan, snapshot.tensors);
    run.progress = snapshot.progress;
    run.loaded_step = run.progress.step;
    run.loop.has_backup = false;
    run.loop.done = run.non_finite_loss = run.non_finite_update = 0;
  }

  StateSnapshot save(StagingBuffer& staging, bool with_planes) {
    StateSnapshot snapshot;
    snapshot.progress = run.progress;
    snapshot.new_history.swap(new_history);
    if (!with_planes) return snapshot;
    const bool diverged = run.loop.pause == Pause::diverged && run.loop.has_backup;
    for (int which = diverged ? Plane::backup : Plane::weights; which < Plane::count; ++which) {
      if (which == Plane::best && run.progress.best_epoch < 0) continue;
      snapshot.planes[which] = staging.fetch(planes_[which], run.plane_size);
    }
    snapshot.tensors = staging.fetch(run.work.tensor_states, run.tensor_count);
    for (TensorState& state : snapshot.tensors) state = run.current(state);
    return snapshot;
  }

  // Fills in the metrics that need every prediction, which the device leaves to the host.
  void score_on_host(const Stream& stream) {
    const auto download = [&](const float* outputs, Index rows) {
      std::vector<float> predictions(outputs ? rows * run.loop.reduction.outputs : 0);
      stream.download(predictions.data(), outputs, std::ssize(predictions));
      return predictions;
    };
    run.loop.complete_scores(config, download(run.training_outputs, run.loop.training_rows).data(),
                             download(run.validation_outputs, run.loop.validation_rows).data());
  }

  // The most tiles that can come before the run pauses for the caller or the host.
  Index tiles_to_pause() const {
    const Index rows = run.training.selection.count, batch = batch_rows();
    const Index a_batch = divide_up(batch, run.capacity);
    if (run.loop.external_loss || config.settings.gradient_only) return 2 * a_batch + 1;
    const Index scored = (run.loop.rescores ? divide_up(rows, run.capacity) : 0) +
                         divide_up(run.validation.selection.count, run.capacity);
    // A part of an epoch counts as a run of one epoch, however many the network has had.
    const Index left = max(1, config.settings.epochs - run.progress.epoch);
    const Index epochs =
        run.pauses_after_epochs || run.loop.rescores ? 1 : min(left, run.history_capacity);
    return epochs * (divide_up(rows, batch) * a_batch + scored) + 1;
  }

  const RunConfig config;
  const Plan& plan = *config.plan;
  RunState& run;
  Index resident_bytes = 0;  // 0 for a network that is too large for one block
  std::optional<TiledRun> tiled;
  float* external_gradient = nullptr;
  std::shared_ptr<Memory> factors;
  std::vector<double> new_history, latest_scores;
  bool queued = false;

 private:
  Index batch_rows() const { return config.batch_rows(); }

  // Compares estimates of a step, in nanoseconds. A block takes a batch's tiles in turn, each in
  // stages with barriers between; a tiled run takes them all at once, in a kernel for each stage.
  // A block leaves the rest of the GPU to other networks, so it may be up to three times slower.
  // Their number cannot decide, or a network's bits would depend on its company.
  bool one_block_is_fast_enough() const {
    constexpr Index stage = 500, kernel = 4000, multiply_adds_a_nanosecond = 90;
    const Index operations = std::ssize(plan.operations);
    const Index tile = (3 * operations + 2) * stage +
                       3 * resident_rows * plan.work_per_row() / multiply_adds_a_nanosecond;
    return divide_up(batch_rows(), resident_rows) * tile <= 3 * (2 * operations + 3) * kernel;
  }

  float* planes_[Plane::count] = {};
  ScalingBuffer input_scaling_, target_scaling_;
};

}  // namespace scarecrow::cuda
