// Runs of epochs, which Python advances slice by slice: one at a time, or many together.
#include "bindings/engine.h"
#include "cpu/population.h"

namespace scarecrow::bindings {
namespace {

using cpu::Pause;

// Inputs, targets, weights and row numbers; the last three may be None.
using Arrays = std::tuple<py::object, py::object, py::object, std::optional<RowArray>>;
using FactorArray = py::array_t<double, py::array::c_style>;

// Checked once, however many runs share it. Keeps alive the arrays that it borrows.
struct Subset {
  explicit Subset(Arrays borrowed) : arrays(std::move(borrowed)) {
    const auto& [inputs, targets, weights, rows] = arrays;
    view.data = data_of(inputs, targets, weights);
    view.selection = selection_of(view.data.inputs, rows);
  }

  const Arrays arrays;
  cpu::Subset view;
};

// Has working memory only from its first slice to its last.
class Session : public cpu::Member {
 public:
  Session(Engine& engine, const Objective& objective, const Rule& rule, const RunSettings& settings,
          const Subset& training, const Subset* validation, int threads)
      : engine_(engine),
        objective_(objective),
        rule_(rule),
        settings_(settings),
        training_(training.view),
        validation_(validation ? validation->view : cpu::Subset{}),
        crew_(cpu::Session::crew_for(engine.network.plan, batch_rows(), threads)) {}

  // So that running out of memory can come before anything has changed.
  void open() {
    const auto lock = engine_.writing();
    opened();
  }

  void set_factors(Index first_step, const FactorArray& values) {
    factor_array_ = values;
    factors_ = {first_step, {values.data(), static_cast<size_t>(values.size())}};
  }

  Pause advance_alone(bool pauses_after_epochs, double seconds) {
    const auto lock = engine_.changing_weights();
    run([&](cpu::Team& team) {
      pause = opened().advance(team, factors_, pauses_after_epochs, seconds);
    });
    return pause;
  }

  Pause advance(cpu::Team& team, double seconds) override {
    const auto lock = engine_.changing_weights_without_gil();
    pause = opened().advance(team, factors_, false, seconds);
    if (pause != Pause::time) session_.reset();
    return pause;
  }

  Index steps_done() const { return engine_.network.progress.step; }

  double work_left() const override {
    const auto steps = static_cast<double>(divide_up(training_.selection.count, batch_rows()));
    return (steps * static_cast<double>(settings_.epochs) - static_cast<double>(steps_done())) *
           static_cast<double>(cpu::Stepper::work(engine_.network.plan, batch_rows()));
  }

  int most_workers() const override { return crew_.workers; }

  std::vector<double> running_scores() {
    const auto lock = engine_.writing();
    return opened().running_scores();
  }

  py::tuple preview_batch() {
    const Index count = opened().batch().size();
    RowArray rows(count);
    FloatArray outputs({count, engine_.outputs()});
    Index* const row_numbers = rows.mutable_data();
    float* const destination = outputs.mutable_data();
    {
      const auto lock = engine_.writing();
      run([&](cpu::Team& team) { opened().preview_batch(team, row_numbers, destination); });
    }
    return py::make_tuple(rows, outputs);
  }

  void give_gradient(double loss, const py::object& gradient) {
    opened().give_gradient(loss, table_of(gradient));
    gradient_ = gradient;
  }

  void give_validation_loss(double loss) { opened().give_validation_loss(loss); }

  Pause pause = Pause::time;  // the latest

 private:
  Index batch_rows() const { return least(settings_.batch_size, training_.selection.count); }

  cpu::Session& opened() {
    if (!session_) {
      session_ = std::make_unique<cpu::Session>(engine_.network, objective_, rule_, settings_,
                                                training_, validation_, crew_.workers);
    }
    return *session_;
  }

  template <class Lead>
  void run(const Lead& lead) {
    without_gil([&] { cpu::Team::run(crew_, lead); });
  }

  Engine& engine_;
  const Objective objective_;
  const Rule rule_;
  const RunSettings settings_;
  const cpu::Subset training_, validation_;
  const cpu::Crew crew_;
  cpu::Factors factors_;
  py::object factor_array_, gradient_;
  std::unique_ptr<cpu::Session> session_;
};

struct Population {
  Population(const std::vector<Session*>& members, int threads)
      : sessions(members), population({members.begin(), members.end()}, threads) {}

  std::vector<Index> advance(double seconds) {
    without_gil([&] { population.advance(seconds); });
    return population.take_paused();
  }

  Index steps_done() const {
    Index steps = 0;
    for (const Session* session : sessions) steps += session->steps_done();
    return steps;
  }

  const std::vector<Session*> sessions;
  cpu::Population population;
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
  py::class_<Subset>(module, "Subset").def(py::init<Arrays>());
  py::class_<Session>(module, "Session")
      .def(py::init<Engine&, const Objective&, const Rule&, const RunSettings&, const Subset&,
                    const Subset*, int>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 6>(), py::keep_alive<1, 7>())
      .def_property_readonly("pause", [](const Session& self) { return self.pause; })
      .def("open", &Session::open)
      .def("set_factors", &Session::set_factors)
      .def("advance", &Session::advance_alone)
      .def("running_scores", &Session::running_scores)
      .def("preview_batch", &Session::preview_batch)
      .def("give_gradient", &Session::give_gradient)
      .def("give_validation_loss", &Session::give_validation_loss);
  py::class_<Population>(module, "Population")
      .def(py::init<const std::vector<Session*>&, int>(), py::keep_alive<1, 2>())
      .def("advance", &Population::advance)
      .def("readmit", [](Population& self, Index member) { self.population.readmit(member); })
      .def("steps_done", &Population::steps_done);
}

}  // namespace scarecrow::bindings
