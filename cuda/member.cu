#include "member.h"

#include "core/metrics.h"
#include "math/losses.h"
#include "resident.h"

namespace scarecrow::cuda {
namespace {

// One block manages about this many multiply-adds in the time that a graph takes to launch.
constexpr Index most_resident_work = 4'000'000;
// Floats in a tile: a gigabyte, and well within the kernels' 32-bit offsets.
constexpr Index most_tile_floats = 1 << 28;

float* floats_if(bool needed, Carver& carver, Index count) {
  return needed ? carver.take<float>(count) : nullptr;
}

}  // namespace

Member::Member(Order given, const Subset& training, const Subset& validation, Job& own)
    : order(std::move(given)), job(own) {
  const Plan& plan = *order.plan;
  const Objective& objective = order.objective;
  job.pass = forward_pass(plan, training.data);
  add_objective(job.pass, plan, objective);
  const bool validates = validation.selection.count > 0;
  job.settings = order.settings;
  job.rule = order.rule;
  job.scorecard = objective.scorecard(plan);
  job.training = training;
  job.validation = validation;
  job.only_predicts = order.only_predicts;
  job.loss = objective.loss;
  job.rescores = objective.needs_predictions();
  job.host_scores = job.rescores || (validates && job.loss == math::given_gradient);
  job.operation_count = static_cast<int>(plan.operations.size());
  job.tensor_count = static_cast<int>(plan.tensors.size());
  job.plane_size = static_cast<int>(plan.plane_size);
  job.features =
      static_cast<int>(order.only_predicts ? plan.predicting_features : plan.learning_features);
  job.history_capacity = most(1, least(job.settings.epochs, 128));
  // A wave's gradient reads its parameters, which another thread must not be changing.
  job.updates_later =
      job.clips() || std::ranges::count(plan.operations, Kind::periodic, &Operation::kind);
  check_order(order);

  const Index bytes = cuda::resident_bytes(job);
  if (!order.only_predicts && bytes <= most_shared_bytes &&
      3 * batch_rows() * plan.work_per_row() <= most_resident_work) {
    resident_bytes = bytes;
    job.capacity = resident_rows;
    return;
  }
  // Scoring fills a tile even if batches are tiny.
  const Index rows = least(most(batch_rows(), 64), most_tiled_rows);
  job.capacity = static_cast<int>(least(rows, most(1, most_tile_floats / job.features)));
  job.work.stride = static_cast<int>(round_up(job.capacity, job.capacity < 32 ? 4 : 32));
}

void Member::carve_state(Carver& carver) {
  const Plan& plan = *order.plan;
  if (resident_bytes == 0) carver.skip_to_line();
  job.pass.parameters = job.work.weights = carver.take<float>(job.plane_size);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    job.work.moments[moment] = floats_if(moment < job.rule.moments(), carver, job.plane_size);
  }
  job.best = floats_if(job.settings.stopping.column >= 0, carver, job.plane_size);
  job.work.states = carver.take<TensorState>(job.tensor_count);
  job.work.tensors = carver.take<Tensor>(job.tensor_count);
  job.pass.operations = job.work.operations = carver.take<Operation>(job.operation_count);
  job.pass.loss_parameters = carver.take<float>(std::ssize(order.objective.parameters));
  const auto scaling = [&](Index width) {
    return Scaling{carver.take<double>(width), carver.take<double>(width),
                   carver.take<double>(width)};
  };
  input_scaling_ = scaling(plan.input().width);
  target_scaling_ = scaling(plan.output().width);
}

void Member::carve_scratch(Carver& carver) {
  const Index outputs = order.plan->output().width, batch = batch_rows();
  const bool learns = !job.only_predicts, caller_has_loss = job.loss == math::given_gradient;
  const auto floats = [&](bool needed, Index count) { return floats_if(needed, carver, count); };
  job.backup = floats(learns, job.plane_size);
  job.work.gradient = floats(learns && (job.updates_later || batch > job.capacity), job.plane_size);
  job.batch_outputs = floats(caller_has_loss, batch * outputs);
  given_gradient = floats(learns && caller_has_loss, batch * outputs);
  job.training_outputs = floats(job.rescores, job.training.selection.count * outputs);
  job.validation_outputs = floats(job.rescores, job.validation.selection.count * outputs);
  if (given_gradient) {
    job.pass.given_gradient = {reinterpret_cast<const char*>(given_gradient), Element::float32,
                               batch, outputs, outputs * Index{sizeof(float)}};
  }
  if (resident_bytes > 0) return;
  carver.skip_to_line();
  job.work.features = carver.take<float>(Index{job.features} * job.work.stride);
  job.work.row_sums = carver.take<Sums>(job.capacity);
  job.work.squares = carver.take<double>(job.clips() ? tiled_squares : 0);
  job.work.coefficients = carver.take<math::Coefficients>(job.tensor_count);
}

void Member::load(Courier& courier, const NetworkImage& image) {
  const Plan& plan = *order.plan;
  const auto send_plane = [&](const float* place, const std::vector<float>& plane) {
    courier.send(place, plane.empty() ? nullptr : plane.data(), job.plane_size);
  };
  const auto send = [&](const auto* place, const auto& items) {
    courier.send(place, items.data(), std::ssize(items));
  };
  const auto send_scaling = [&](const Scaling& place, const Scaling& scaling, Index width) {
    courier.send(place.centre, scaling.centre, width);
    courier.send(place.spread, scaling.spread, width);
    courier.send(place.inverse, scaling.inverse, width);
    return scaling.centre ? place : Scaling{};
  };
  send_plane(job.work.weights, image.weights);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    send_plane(job.work.moments[moment], image.moments[moment]);
  }
  send_plane(job.best, image.best);
  send(job.work.states, image.tensors);
  send(job.work.tensors, plan.tensors);
  send(job.work.operations, plan.operations);
  send(job.pass.loss_parameters, order.objective.parameters);
  job.pass.input_scaling = send_scaling(input_scaling_, image.input_scaling, plan.input().width);
  job.pass.target_scaling =
      send_scaling(target_scaling_, image.target_scaling, plan.output().width);
  // A later update reads the gradient's padding too.
  if (resident_bytes == 0 && job.updates_later) send_plane(job.work.gradient, {});
  job.pass.backward_until = backward_until(plan, image.tensors);
  job.progress = image.progress;
  job.loaded_step = job.progress.step;
  job.has_backup = false;
  job.done = 0;
}

NetworkImage Member::save(Courier& courier) {
  NetworkImage image;
  image.weights = courier.fetch(job.work.weights, job.plane_size);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    image.moments[moment] = courier.fetch(job.work.moments[moment], job.plane_size);
  }
  if (job.progress.best_epoch >= 0) image.best = courier.fetch(job.best, job.plane_size);
  image.tensors = courier.fetch(job.work.states, job.tensor_count);
  for (TensorState& state : image.tensors) state = job.present(state);
  if (job.pause == Pause::diverged && job.has_backup) {
    image.backup = courier.fetch(job.backup, job.plane_size);
  }
  image.progress = job.progress;
  image.new_history.swap(new_history);
  return image;
}

void Member::score_on_host(const Stream& stream) {
  const auto write = [&](const Subset& subset, const Sums& sums, const float* outputs,
                         double* scores) {
    std::vector<float> predictions(outputs ? subset.selection.count * job.scorecard.outputs : 0);
    stream.download(predictions.data(), outputs, std::ssize(predictions));
    write_all_scores(job.scorecard, sums, subset.data.targets, subset.selection, predictions.data(),
                     scores);
  };
  write(order.training, job.progress.sums, job.training_outputs, job.scores);
  if (order.validation.selection.count > 0) {
    write(order.validation, job.validation_sums, job.validation_outputs,
          job.scores + job.scorecard.size());
  }
  job.has_scores = true;
}

Index Member::tiles_to_pause() const {
  const Index rows = job.training.selection.count, batch = batch_rows();
  const Index a_batch = divide_up(batch, job.capacity);
  if (job.loss == math::given_gradient) return 2 * a_batch + 1;
  const Index scored = (job.rescores ? divide_up(rows, job.capacity) : 0) +
                       divide_up(job.validation.selection.count, job.capacity);
  const Index epochs = job.pauses_after_epochs || job.host_scores
                           ? 1
                           : least(job.settings.epochs - job.progress.epoch, job.history_capacity);
  return epochs * (divide_up(rows, batch) * a_batch + scored) + 1;
}

}  // namespace scarecrow::cuda
