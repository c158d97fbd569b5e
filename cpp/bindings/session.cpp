// Sessions, which Python advances slice by slice, alone or many together; and those of the CPU.
#include "bindings/device_session.h"
#include "cpu/population.h"

namespace scarecrow::bindings {
namespace {

// Has working memory only from its first slice to its last.
class Session : public SessionBase, public cpu::Runnable {
 public:
  Session(Engine& engine, const RunConfig& given, int threads)
      : SessionBase(engine, given),
        batch_rows_(config.batch_rows()),
        team_size_(cpu::Session::team_size_for(*config.plan, batch_rows_, threads)) {}

  void open() override { opened(); }
  void close() override { session_.reset(); }

  Pause advance_alone(bool pauses_after_epochs, double seconds) override {
    const auto lock = engine_.changing_weights();
    run([&](cpu::Team& team) {
      pause = opened().advance(team, factors_, pauses_after_epochs, seconds);
    });
    return pause;
  }

  Pause advance(cpu::Team& team, double seconds) override {
    const auto lock = engine_.changing_weights_without_gil();
    pause = opened().advance(team, factors_, false, seconds);
    if (pause == Pause::finished || pause == Pause::diverged) close();
    return pause;
  }

  const Progress& progress() const override { return engine_.network.progress; }

  double work_left() const override {
    const auto steps = static_cast<double>(divide_up(config.training.selection.count, batch_rows_));
    return (steps * static_cast<double>(config.settings.epochs) -
            static_cast<double>(progress().step)) *
           static_cast<double>(cpu::Stepper::work(*config.plan, batch_rows_));
  }

  int max_workers() const override { return team_size_.workers; }

  py::tuple status() const override {
    const auto lock = engine_.reading();
    const std::span history(engine_.network.history);
    return status_of(history.last(min(EpochLoop(config).history_columns(), std::ssize(history))));
  }

 private:
  EpochLoop& loop() override { return opened().loop(); }
  void write_output_gradient(const Matrix& gradient) override {
    opened().set_output_gradient(gradient);
  }
  void read_batch_outputs(float* outputs) override {
    std::copy_n(opened().batch_outputs(), loop().batch(progress()).size() * engine_.outputs(),
                outputs);
  }

  void compute_gradient(double slice_seconds, float* flat) override {
    for (pause = Pause::time; pause == Pause::time; raise_if_interrupted()) {
      run([&](cpu::Team& team) {
        pause = opened().advance(team, {}, false, slice_seconds);
        if (pause != Pause::time) opened().read_gradient(team, flat);
      });
    }
  }

  cpu::Session& opened() {
    if (!session_ || !session_->is_current()) {
      session_.reset(new cpu::Session(engine_.network, config, team_size_.workers));
    }
    return *session_;
  }

  template <class Lead>
  void run(const Lead& lead) {
    without_gil([&] { cpu::Team::run(team_size_, lead); });
  }

  const Index batch_rows_;
  const cpu::TeamSize team_size_;
  std::unique_ptr<cpu::Session> session_;
};

struct Population : PopulationBase {
  Population(const Sessions& all, int threads)
      : PopulationBase(all), population(as<cpu::Runnable>(), threads) {}

  std::vector<Index> advance(double seconds) override {
    without_gil([&] { population.advance(seconds); });
    return population.take_paused();
  }
  void enqueue(Index run) override { population.enqueue(run); }

  cpu::Population population;
};

std::unique_ptr<SessionBase> make_session(Engine& engine, const Objective& objective,
                                          const OptimizerConfig& optimizer,
                                          const EpochSettings& settings,
                                          const BorrowedSubset& training,
                                          const BorrowedSubset* validation, int threads,
                                          const Device* device, bool bfloat16) {
  const Subset held_out = validation ? validation->view : Subset{};
  const Plan& plan = engine.network.plan_for(training.view.data.inputs);
  const RunConfig config{&plan, objective, optimizer, settings, training.view, held_out, bfloat16};
  check_trainable(plan);
  if (plan.sparse_updates > 0 && (device || settings.gradient_only)) {
    throw py::value_error("A layer with sparse=True trains only on the CPU, and by steps.");
  }
  if (!device) return std::make_unique<Session>(engine, config, threads);
  if (plan.normalised_units > 0 || optimizer.kind == math::soap) {
    throw py::value_error(std::string(optimizer.kind == math::soap ? "SOAP" : "A BatchNormLayer") +
                          " trains only on the CPU. Use device=\"cpu\".");
  }
  for (const Subset& subset : {training.view, held_out}) check_dense_for_device(subset.data.inputs);
  return std::make_unique<DeviceSession>(engine, config, *device);
}

std::unique_ptr<PopulationBase> make_population(const Sessions& all, int threads) {
  if (!all.empty() && dynamic_cast<DeviceSession*>(all[0]))
    return std::make_unique<DevicePopulation>(all);
  return std::make_unique<Population>(all, threads);
}

}  // namespace

void bind_session(py::module_& module) {
  bind_enum<Pause>(module, "Pause",
                   {"time", "epoch", "factors", "gradient", "scores", "finished", "diverged"});
  py::class_<BorrowedSubset>(module, "Subset").def(py::init<BorrowedSubset::Arrays>());
  py::class_<SessionBase>(module, "Session")
      .def(py::init(&make_session), py::keep_alive<1, 2>(), py::keep_alive<1, 6>(),
           py::keep_alive<1, 7>())
      .def_property_readonly("pause", [](const SessionBase& self) { return self.pause; })
      .def("open", &SessionBase::open)
      .def("close", &SessionBase::close)
      .def("set_factors", &SessionBase::set_factors)
      .def("advance", &SessionBase::advance_alone)
      .def("status", &SessionBase::status)
      .def("loss_and_gradient", &SessionBase::loss_and_gradient)
      .def("preview_batch", &SessionBase::preview_batch)
      .def("give_gradient", &SessionBase::give_gradient)
      .def("give_score", &SessionBase::give_score);
  py::class_<PopulationBase>(module, "Population")
      .def(py::init(&make_population), py::keep_alive<1, 2>())
      .def("advance", &PopulationBase::advance)
      .def("enqueue", &PopulationBase::enqueue)
      .def("steps_done", [](const PopulationBase& self) {
        Index steps = 0;
        for (const SessionBase* session : self.sessions) steps += session->progress().step;
        return steps;
      });
}

}  // namespace scarecrow::bindings
