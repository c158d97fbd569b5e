// The part of a session that is the same on every device.
#pragma once

#include "bindings/engine.h"

namespace scarecrow::bindings {

using FactorArray = py::array_t<double, py::array::c_style>;

// Checked once, however many runs share it. Keeps alive the arrays that it borrows.
struct BorrowedSubset {
  // Inputs, targets, weights and row numbers; the last three may be None.
  using Arrays = std::tuple<py::object, py::object, py::object, std::optional<RowArray>>;

  explicit BorrowedSubset(Arrays borrowed) : arrays(std::move(borrowed)) {
    const auto& [inputs, targets, weights, rows] = arrays;
    view.data = data_of(inputs, targets, weights);
    view.selection = selection_of(view.data.inputs, rows);
  }

  const Arrays arrays;
  Subset view;
};

class SessionBase {
 public:
  SessionBase(Engine& engine, const RunConfig& given) : config(given), engine_(engine) {}
  virtual ~SessionBase() = default;

  const RunConfig config;
  Pause pause = Pause::time;  // the latest

  // `open` allocates, so that running out of memory can come before anything has changed.
  virtual void open() = 0;
  virtual void close() = 0;
  virtual Pause advance_alone(bool pauses_after_epochs, double seconds) = 0;
  virtual const Progress& progress() const = 0;
  virtual py::tuple status() const = 0;

  virtual void set_factors(Index first_step, const FactorArray& values) {
    if (values.ndim() != 2 || values.shape(1) * sizeof(double) != sizeof(StepFactors)) {
      throw py::value_error("Each step needs a factor for rate, decay, dropout and loss.");
    }
    factors_ = {reinterpret_cast<const StepFactors*>(values.data()), first_step, values.shape(0)};
    factor_array_ = values;
  }

  // At Pause::gradient: the batch's row numbers and outputs.
  py::tuple preview_batch() {
    const Range batch = loop().batch(progress());
    FloatArray outputs({batch.size(), engine_.outputs()});
    read_batch_outputs(outputs.mutable_data());
    const RowArray rows = shuffled_rows(config.settings, config.training.selection,
                                        progress().lifetime_epochs, batch);
    return py::make_tuple(rows, outputs);
  }

  void give_gradient(double loss, const FloatArray& gradient) {
    const Matrix matrix = matrix_of(gradient);
    if (matrix.rows != loop().batch(progress()).size() || matrix.columns != engine_.outputs()) {
      throw py::value_error("The gradient's shape is not that of the batch's outputs.");
    }
    write_output_gradient(matrix);
    gradient_array_ = gradient;
    loop().batch_loss = loss;
    loop().has_batch_loss = true;
  }

  // At Pause::scores: one of the history's columns that the engine cannot compute.
  void give_score(int column, double score) {
    if (column < 0 || column >= loop().history_columns()) throw py::index_error();
    loop().scores[column] = score;
  }

  // For a `gradient_only` session, at the network's current weights, which it leaves alone. The
  // gradient includes the optimizer's penalties, and is meaningless if the loss is not finite.
  py::tuple loss_and_gradient(double decay_factor, double loss_factor, double slice_seconds) {
    if (!config.settings.gradient_only) throw py::value_error("This session is for training.");
    const cpu::Network& network = engine_.network;
    FloatArray gradient(network.count_parameters(network.all_tensors()));
    float* const flat = gradient.mutable_data();
    const StepFactors factors{.decay = decay_factor, .loss = loss_factor};
    const auto lock = engine_.reading();
    loop() = EpochLoop(config);
    loop().step_factors = factors;
    compute_gradient(slice_seconds, flat);
    // In a team, so that denormals are flushed as in a training step.
    cpu::Team::run({}, [&](auto&) { network.finish_gradient(flat, config.optimizer, factors); });
    const double scale = loop().reduction.loss_scale(loop().training_rows);
    return py::make_tuple(loop().sums.loss * scale, gradient);
  }

 protected:
  virtual EpochLoop& loop() = 0;
  virtual void read_batch_outputs(float* outputs) = 0;
  virtual void write_output_gradient(const Matrix& gradient) = 0;
  // Advances to the end, looking for Ctrl-C between slices.
  virtual void compute_gradient(double slice_seconds, float* flat) = 0;

  // The progress, with the latest row of the history or, before there is one, the scores so far.
  py::tuple status_of(std::span<const double> latest) const {
    std::vector<double> scores(latest.begin(), latest.end());
    if (scores.empty() && progress().row > 0) {
      const Reduction reduction = config.objective.reduction(*config.plan);
      scores.resize(reduction.size());
      reduction.write(progress().sums, progress().row, scores.data());
    }
    return py::make_tuple(Progress(progress()), scores);
  }

  Engine& engine_;
  Factors factors_;
  py::object factor_array_, gradient_array_;
};

using Sessions = std::vector<SessionBase*>;

// Sessions of one device that advance together.
struct PopulationBase {
  explicit PopulationBase(const Sessions& all) : sessions(all) {}
  virtual ~PopulationBase() = default;
  // Returns those that paused for any reason but time. They wait until they are enqueued again.
  virtual std::vector<Index> advance(double seconds) = 0;
  virtual void enqueue(Index run) = 0;

  template <class Derived>
  std::vector<Derived*> as() const {
    std::vector<Derived*> cast;
    for (SessionBase* session : sessions) cast.push_back(&dynamic_cast<Derived&>(*session));
    return cast;
  }

  const Sessions sessions;
};

}  // namespace scarecrow::bindings
