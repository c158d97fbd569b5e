// The part of a session that is the same on every device.
#pragma once

#include "bindings/engine.h"
#include "core/device.h"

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
  SessionBase(Engine& engine, const Objective& objective, const OptimizerConfig& optimizer,
              const EpochSettings& settings, const BorrowedSubset& training,
              const BorrowedSubset* validation)
      : config{&engine.network.plan,
               objective,
               optimizer,
               settings,
               training.view,
               validation ? validation->view : Subset{}},
        engine_(engine) {}
  virtual ~SessionBase() = default;

  const RunConfig config;
  Pause pause = Pause::time;  // the latest

  virtual const Progress& progress() const = 0;

  // At Pause::gradient: the batch's row numbers and outputs.
  py::tuple preview_batch() {
    Selection selection = config.training.selection;
    config.settings.set_order(selection, progress().lifetime_epochs);
    const Range batch = loop().batch(progress());
    FloatArray outputs({batch.size(), engine_.outputs()});
    read_batch_outputs(outputs);
    return py::make_tuple(shuffled_rows(selection, batch), outputs);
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

  void give_validation_loss(double loss) { loop().scores[loop().reduction.size()] = loss; }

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
    without_gil([&] {
      cpu::Team::run({},
                     [&](cpu::Team&) { network.finish_gradient(flat, config.optimizer, factors); });
    });
    return py::make_tuple(loop().sums.loss * loop().reduction.loss_scale(loop().training_rows),
                          gradient);
  }

 protected:
  virtual EpochLoop& loop() = 0;
  virtual void read_batch_outputs(FloatArray& outputs) = 0;
  virtual void write_output_gradient(const Matrix& gradient) = 0;
  // Advances to the end, looking for Ctrl-C between slices.
  virtual void compute_gradient(double slice_seconds, float* flat) = 0;

  // Returns the old array, which must outlive any use of the old factors.
  py::object replace_factors(Index first_step, const FactorArray& values) {
    if (values.ndim() != 2 || values.shape(1) * sizeof(double) != sizeof(StepFactors)) {
      throw py::value_error("Each step needs a factor for rate, decay, dropout and loss.");
    }
    factors_ = {reinterpret_cast<const StepFactors*>(values.data()), first_step, values.shape(0)};
    return std::exchange(factor_array_, values);
  }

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

 private:
  py::object factor_array_, gradient_array_;
};

// Both devices' sessions and populations have the same methods in Python. `Place` is the last
// argument of a session: the threads, or the device.
template <class Session, class Population, class Place>
void bind_runs(py::module_& module, const char* session, const char* population) {
  py::class_<Session>(module, session)
      .def(py::init<Engine&, const Objective&, const OptimizerConfig&, const EpochSettings&,
                    const BorrowedSubset&, const BorrowedSubset*, Place>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 6>(), py::keep_alive<1, 7>())
      .def_property_readonly("pause", [](const Session& self) { return self.pause; })
      .def("open", &Session::open)
      .def("close", &Session::close)
      .def("set_factors", &Session::set_factors)
      .def("advance", &Session::advance_alone)
      .def("status", &Session::status)
      .def("loss_and_gradient", &Session::loss_and_gradient)
      .def("preview_batch", &Session::preview_batch)
      .def("give_gradient", &Session::give_gradient)
      .def("give_validation_loss", &Session::give_validation_loss);
  py::class_<Population>(module, population)
      .def(py::init<const std::vector<Session*>&, int>(), py::keep_alive<1, 2>())
      .def("advance", &Population::advance)
      .def("enqueue", &Population::enqueue)
      .def("steps_done", [](const Population& self) {
        Index steps = 0;
        for (const Session* run : self.sessions) steps += run->progress().step;
        return steps;
      });
}

}  // namespace scarecrow::bindings
