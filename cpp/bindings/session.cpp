// Runs on the CPU, which Python advances slice by slice: one at a time, or many together.
#include "bindings/session_base.h"
#include "cpu/population.h"

namespace scarecrow::bindings {
namespace {

// Has working memory only from its first slice to its last.
class Session : public SessionBase, public cpu::Runnable {
 public:
  Session(Engine& engine, const Objective& objective, const OptimizerConfig& optimizer,
          const EpochSettings& settings, const BorrowedSubset& training,
          const BorrowedSubset* validation, int threads)
      : SessionBase(engine, objective, optimizer, settings, training, validation),
        batch_rows_(min(settings.batch_size, config.training.selection.count)),
        team_size_(cpu::Session::team_size_for(engine.network.plan, batch_rows_, threads)) {}

  // So that running out of memory can come before anything has changed.
  void open() { opened(); }
  void close() { session_.reset(); }
  void set_factors(Index first_step, const FactorArray& values) {
    replace_factors(first_step, values);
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

  py::tuple status() const {
    const auto lock = engine_.reading();
    const std::span history(engine_.network.history);
    return status_of(history.last(min(EpochLoop(config).history_columns(), std::ssize(history))));
  }

 private:
  EpochLoop& loop() override { return opened().loop(); }
  void write_output_gradient(const Matrix& gradient) override {
    opened().set_output_gradient(gradient);
  }
  void read_batch_outputs(FloatArray& outputs) override {
    std::ranges::copy(opened().batch_outputs().first(outputs.size()), outputs.mutable_data());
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
    if (!session_)
      session_ = std::make_unique<cpu::Session>(engine_.network, config, team_size_.workers);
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

struct Population {
  Population(const std::vector<Session*>& runs, int threads)
      : sessions(runs), population({runs.begin(), runs.end()}, threads) {}

  std::vector<Index> advance(double seconds) {
    without_gil([&] { population.advance(seconds); });
    return population.take_paused();
  }

  void enqueue(Index run) { population.enqueue(run); }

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
  py::class_<BorrowedSubset>(module, "Subset").def(py::init<BorrowedSubset::Arrays>());
  bind_runs<Session, Population, int>(module, "Session", "Population");
}

}  // namespace scarecrow::bindings
