// Runs on the CPU, which Python advances slice by slice: one at a time, or many together.
#include "bindings/assignment.h"
#include "cpu/population.h"

namespace scarecrow::bindings {
namespace {

// Has working memory only from its first slice to its last.
class Session : public Assignment, public cpu::Member {
 public:
  Session(Engine& engine, const Objective& objective, const Rule& rule, const RunSettings& settings,
          const BorrowedSubset& training, const BorrowedSubset* validation, int threads)
      : Assignment(engine, objective, rule, settings, training, validation),
        batch_rows_(least(settings.batch_size, order.training.selection.count)),
        crew_(cpu::Session::crew_for(engine.network.plan, batch_rows_, threads)) {}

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

  Index steps_done() const { return engine_.network.progress.step; }

  double work_left() const override {
    const auto steps = static_cast<double>(divide_up(order.training.selection.count, batch_rows_));
    return (steps * static_cast<double>(order.settings.epochs) -
            static_cast<double>(steps_done())) *
           static_cast<double>(cpu::Stepper::work(*order.plan, batch_rows_));
  }

  int most_workers() const override { return crew_.workers; }

  py::tuple status() const {
    const auto lock = engine_.reading();
    const std::span history(engine_.network.history);
    const Index columns = history_columns(order.objective, order.validation);
    return status_of(engine_.network.progress, history.last(least(columns, std::ssize(history))));
  }

  py::tuple preview_batch() {
    const auto lock = engine_.writing();
    return preview(engine_.network.progress, [&](Index* rows, float* outputs) {
      run([&](cpu::Team& team) { opened().preview_batch(team, rows, outputs); });
    });
  }

  void give_gradient(double loss, const FloatArray& gradient) {
    opened().give_gradient(loss, gradient_of(engine_.network.progress, gradient));
    gradient_ = gradient;
  }

  void give_validation_loss(double loss) { opened().give_validation_loss(loss); }

 private:
  cpu::Session& opened() {
    if (!session_) session_ = std::make_unique<cpu::Session>(engine_.network, order, crew_.workers);
    return *session_;
  }

  template <class Lead>
  void run(const Lead& lead) {
    without_gil([&] { cpu::Team::run(crew_, lead); });
  }

  const Index batch_rows_;
  const cpu::Crew crew_;
  py::object gradient_;
  std::unique_ptr<cpu::Session> session_;
};

struct Population {
  Population(const std::vector<Session*>& members, int threads)
      : sessions(members), population({members.begin(), members.end()}, threads) {}

  std::vector<Index> advance(double seconds) {
    without_gil([&] { population.advance(seconds); });
    return population.take_paused();
  }

  void readmit(Index member) { population.readmit(member); }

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
