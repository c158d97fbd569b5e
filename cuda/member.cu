#include "member.h"

#include <cstring>

#include "core/metrics.h"
#include "math/losses.h"
#include "resident.h"
#include "tiled.h"

namespace scarecrow::cuda {
namespace {

// One block manages about this many multiply-adds in the time that a graph takes to launch.
constexpr Index most_resident_work = 4'000'000;
// Floats in a tile: a gigabyte, and well within the kernels' 32-bit offsets.
constexpr Index most_tile_floats = 1 << 28;

// A host copy of some device memory, addressed by the device's pointers.
class Staging {
 public:
  Staging(const char* start, Index bytes) : start_(start), bytes_(bytes) {}

  char* data() { return bytes_.data(); }

  template <class Item>
  void put(const Item* place, const Item* items, size_t count) {
    if (place && count) std::memcpy(at(place), items, count * sizeof(Item));
  }
  template <class Item>
  void put(const Item* place, const std::vector<Item>& items) {
    put(place, items.data(), items.size());
  }
  template <class Item>
  std::vector<Item> get(const Item* place, Index count) {
    std::vector<Item> items(place ? count : 0);
    if (!items.empty()) std::memcpy(items.data(), at(place), count * sizeof(Item));
    return items;
  }

 private:
  char* at(const void* place) { return data() + (static_cast<const char*>(place) - start_); }

  const char* start_;
  std::vector<char> bytes_;
};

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
  job.tensor_count = static_cast<int>(plan.tensors.size());
  job.plane_size = plan.plane_size;
  job.features = order.only_predicts ? plan.predicting_features : plan.learning_features;
  job.history_capacity = most(1, least(job.settings.epochs, 128));
  check_order(order);

  // Scoring fills a tile even if batches are tiny. An odd stride spreads features over the banks.
  const Index batch = job.batch().size();
  job.capacity = least(most(batch, 32), most_resident_rows);
  job.tile.stride = job.capacity | 1;
  const Index bytes = cuda::resident_bytes(job);
  if (!order.only_predicts && bytes <= most_resident_bytes &&
      3 * batch * plan.work_per_row() <= most_resident_work) {
    resident_bytes = bytes;
    return;
  }
  job.capacity =
      least(least(most(batch, 64), most_tiled_rows), most(1, most_tile_floats / job.features));
  job.tile.stride = round_up(job.capacity, 8);
}

void Member::carve(Carver& carver) {
  const Plan& plan = *order.plan;
  const Index outputs = plan.output().width,
              batch = least(job.settings.batch_size, job.training.selection.count);
  const bool learns = !job.only_predicts, caller_has_loss = job.loss == math::given_gradient;
  const auto floats = [&](bool needed, Index count) {
    return needed ? carver.take<float>(count) : nullptr;
  };

  state_ = carver.take<char>(0);
  const Index start = carver.used();
  job.pass.operations = carver.take<Operation>(std::ssize(plan.operations));
  job.pass.loss_parameters = carver.take<float>(std::ssize(order.objective.parameters));
  job.tensors = carver.take<Tensor>(job.tensor_count);
  job.states = carver.take<TensorState>(job.tensor_count);
  scalings_[0] = carver.take<double>(3 * plan.input().width);
  scalings_[1] = carver.take<double>(3 * outputs);
  job.work.weights = floats(true, job.plane_size);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    job.work.moments[moment] = floats(moment < job.rule.moments(), job.plane_size);
  }
  job.best = floats(job.settings.stopping.column >= 0, job.plane_size);
  job.backup = floats(learns, job.plane_size);
  state_bytes_ = carver.used() - start;

  job.gradient = floats(learns && (job.clips() || batch > job.capacity), job.plane_size);
  job.batch_outputs = floats(caller_has_loss, batch * outputs);
  given_gradient = floats(learns && caller_has_loss, batch * outputs);
  job.training_outputs = floats(job.rescores, job.training.selection.count * outputs);
  job.validation_outputs = floats(job.rescores, job.validation.selection.count * outputs);
  if (given_gradient) {
    job.pass.given_gradient = {reinterpret_cast<const char*>(given_gradient), Element::float32,
                               batch, outputs, outputs * Index{sizeof(float)}};
  }
  if (resident_bytes > 0) return;
  job.work.tile = floats(true, job.features * job.tile.stride);
  job.work.row_sums = carver.take<Sums>(job.capacity);
  job.work.squares = carver.take<double>(job.clips() ? tiled_squares : 0);
  job.work.coefficients = carver.take<math::Coefficients>(job.tensor_count);
}

void Member::load(const Stream& stream, const NetworkImage& image) {
  const Plan& plan = *order.plan;
  Staging staging(state_, state_bytes_);
  staging.put(job.pass.operations, plan.operations);
  staging.put(job.pass.loss_parameters, order.objective.parameters);
  staging.put(job.tensors, plan.tensors);
  staging.put(job.states, image.tensors);
  staging.put(job.work.weights, image.weights);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    staging.put(job.work.moments[moment], image.moments[moment]);
  }
  staging.put(job.best, image.best);
  const auto put_scaling = [&](const Scaling& scaling, const double* place, Index width) {
    if (!scaling.centre) return Scaling{};
    const Scaling placed{place, place + width, place + 2 * width};
    staging.put(placed.centre, scaling.centre, width);
    staging.put(placed.spread, scaling.spread, width);
    staging.put(placed.inverse, scaling.inverse, width);
    return placed;
  };
  job.pass.input_scaling = put_scaling(image.input_scaling, scalings_[0], plan.input().width);
  job.pass.target_scaling = put_scaling(image.target_scaling, scalings_[1], plan.output().width);
  stream.upload(state_, staging.data(), state_bytes_);
  job.pass.backward_until = backward_until(plan, image.tensors);
  job.progress = image.progress;
  job.has_backup = false;
  job.done = 0;
}

NetworkImage Member::save(const Stream& stream) {
  Staging staging(state_, state_bytes_);
  stream.download(staging.data(), state_, state_bytes_);
  NetworkImage image;
  image.weights = staging.get(job.work.weights, job.plane_size);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    image.moments[moment] = staging.get(job.work.moments[moment], job.plane_size);
  }
  if (job.progress.best_epoch >= 0) image.best = staging.get(job.best, job.plane_size);
  if (job.pause == Pause::diverged && job.has_backup)
    image.backup = staging.get(job.backup, job.plane_size);
  image.tensors = staging.get(job.states, job.tensor_count);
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
  const Index rows = job.training.selection.count, batch = least(job.settings.batch_size, rows);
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
