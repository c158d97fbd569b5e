// A run of epochs, which Python advances slice by slice.
#include "cpu/session.h"

#include "bindings/engine.h"

namespace scarecrow::bindings {
namespace {

using cpu::Pause;

// Inputs, targets, weights and row numbers; the last three may be None.
using Arrays = std::tuple<py::object, py::object, py::object, std::optional<RowArray>>;
using FactorArray = py::array_t<double, py::array::c_style>;

cpu::Subset subset_of(const std::optional<Arrays>& arrays) {
  if (!arrays) return {};
  const auto& [inputs, targets, weights, rows] = *arrays;
  const Data data = data_of(inputs, targets, weights);
  return {data, selection_of(data.inputs, rows)};
}

// Keeps alive the arrays that the session borrows.
class Session {
 public:
  Session(Engine& engine, const Objective& objective, const Rule& rule, const RunSettings& settings,
          Arrays training, std::optional<Arrays> validation, int threads)
      : engine_(engine), training_(std::move(training)), validation_(std::move(validation)) {
    const cpu::Subset rows = subset_of(training_);
    crew_ = cpu::Session::crew_for(engine.network.plan,
                                   least(settings.batch_size, rows.selection.count), threads);
    const auto lock = engine.writing();
    session_.emplace(engine.network, objective, rule, settings, rows, subset_of(validation_),
                     crew_.workers);
  }

  Pause advance(Index first_step, const std::optional<FactorArray>& values,
                bool pauses_after_epochs, double seconds) {
    cpu::Factors factors{first_step, {}};
    if (values) factors.values = {values->data(), static_cast<size_t>(values->size())};
    Pause pause{};
    const auto lock = engine_.changing_weights();
    run([&](cpu::Team& team) {
      pause = session_->advance(team, factors, pauses_after_epochs, seconds);
    });
    return pause;
  }

  std::vector<double> running_scores() const {
    const auto lock = engine_.reading();
    return session_->running_scores();
  }

  py::tuple preview_batch() {
    const Index count = session_->batch().size();
    RowArray rows(count);
    FloatArray outputs({count, engine_.outputs()});
    Index* const row_numbers = rows.mutable_data();
    float* const destination = outputs.mutable_data();
    {
      const auto lock = engine_.writing();
      run([&](cpu::Team& team) { session_->preview_batch(team, row_numbers, destination); });
    }
    return py::make_tuple(rows, outputs);
  }

  void give_gradient(double loss, const py::object& gradient) {
    session_->give_gradient(loss, table_of(gradient));
    gradient_ = gradient;
  }

  void give_validation_loss(double loss) { session_->give_validation_loss(loss); }

 private:
  template <class Lead>
  void run(const Lead& lead) {
    without_gil([&] { cpu::Team::run(crew_, lead); });
  }

  Engine& engine_;
  const std::optional<Arrays> training_, validation_;
  py::object gradient_;
  cpu::Crew crew_;
  std::optional<cpu::Session> session_;
};

}  // namespace

void bind_session(py::module_& module) {
  py::enum_<Pause>(module, "Pause")
      .value("time", Pause::time)
      .value("epoch", Pause::epoch)
      .value("factors", Pause::factors)
      .value("gradient", Pause::gradient)
      .value("validation_loss", Pause::validation_loss)
      .value("finished", Pause::finished)
      .value("diverged", Pause::diverged);
  py::class_<Session>(module, "Session")
      .def(py::init<Engine&, const Objective&, const Rule&, const RunSettings&, Arrays,
                    std::optional<Arrays>, int>(),
           py::keep_alive<1, 2>())
      .def("advance", &Session::advance)
      .def("running_scores", &Session::running_scores)
      .def("preview_batch", &Session::preview_batch)
      .def("give_gradient", &Session::give_gradient)
      .def("give_validation_loss", &Session::give_validation_loss);
}

}  // namespace scarecrow::bindings
