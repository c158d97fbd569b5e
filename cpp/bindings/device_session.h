// Runs on another device. A network lives on the CPU; during a run its state is on the device, and
// is copied back before Python can read it.
#pragma once

#include "bindings/session_base.h"

namespace scarecrow::bindings {

class DeviceSession : public SessionBase {
 public:
  DeviceSession(Engine& engine, const RunConfig& given, const Device& on)
      : SessionBase(engine, given), device(on) {}

  void open() override {
    std::shared_ptr<DeviceRuns> runs;
    without_gil([&] { runs = device.open({config}); });
    join(runs, 0);
  }

  void join(const std::shared_ptr<DeviceRuns>& runs, Index number) {
    runs_ = runs;
    number_ = number;
    if (factors_.values) runs_->set_factors(number_, factors_);
  }

  // After a failure the device's state cannot be trusted, and the network keeps what it has.
  void close() override {
    if (ahead_ && runs_->healthy()) fetch();
    ahead_ = false;
    runs_.reset();
  }

  void set_factors(Index first_step, const FactorArray& values) override {
    const py::object old = factor_array_;  // alive until the device has the new one
    SessionBase::set_factors(first_step, values);
    if (runs_) runs_->set_factors(number_, factors_);
  }

  // Sends the network first, if Python may have changed it.
  void enqueue() {
    if (!ahead_ && engine_.writes != writes_seen_) {
      const auto lock = engine_.writing();
      engine_.network.use_optimizer(config.optimizer);
      runs_->load(number_, engine_.network.snapshot(true));
    }
    ahead_ = true;
    runs_->enqueue(number_);
  }

  void notice_pause() {
    pause = loop().pause;
    if (pause != Pause::time && pause != Pause::factors && pause != Pause::gradient) fetch();
  }

  Pause advance_alone(bool pauses_after_epochs, double seconds) override {
    enqueue();
    without_gil([&] { runs_->advance(pauses_after_epochs, seconds); });
    notice_pause();
    return pause;
  }

  const Progress& progress() const override { return runs_->progress(number_); }
  py::tuple status() const override { return status_of(runs_->latest_scores(number_)); }

  const Device& device;

 private:
  EpochLoop& loop() override { return runs_->loop(number_); }
  void write_output_gradient(const Matrix& gradient) override {
    runs_->write_output_gradient(number_, gradient.row<float>(0));
  }
  void read_batch_outputs(float* outputs) override { runs_->read_batch_outputs(number_, outputs); }

  void compute_gradient(double slice_seconds, float* flat) override {
    runs_->load(number_, engine_.network.snapshot(false));
    runs_->enqueue(number_);
    for (; loop().pause == Pause::time; raise_if_interrupted()) {
      without_gil([&] { runs_->advance(false, slice_seconds); });
    }
    runs_->read_gradient(number_, flat);
  }

  void fetch() {
    const StateSnapshot snapshot = runs_->save(number_);
    const auto lock = engine_.changing_weights();
    engine_.network.use_optimizer(config.optimizer);
    engine_.network.load(snapshot);
    writes_seen_ = engine_.writes;
    ahead_ = false;
  }

  std::shared_ptr<DeviceRuns> runs_;
  Index number_ = 0, writes_seen_ = -1;
  bool ahead_ = false;  // the device's state is newer than the network's
};

struct DevicePopulation : PopulationBase {
  explicit DevicePopulation(const Sessions& all) : PopulationBase(all) {
    std::vector<RunConfig> configs;
    for (const SessionBase* session : all) configs.push_back(session->config);
    without_gil([&] { runs = sessions.at(0)->device.open(std::move(configs)); });
    for (size_t run = 0; run < sessions.size(); ++run) sessions[run]->join(runs, run);
  }

  std::vector<Index> advance(double seconds) override {
    if (!std::exchange(started, true))
      for (DeviceSession* session : sessions) session->enqueue();
    std::vector<Index> paused;
    without_gil([&] { paused = runs->advance(false, seconds); });
    for (const Index run : paused) sessions[run]->notice_pause();
    return paused;
  }

  void enqueue(Index run) override { sessions.at(run)->enqueue(); }

  const std::vector<DeviceSession*> sessions = as<DeviceSession>();
  std::shared_ptr<DeviceRuns> runs;
  bool started = false;
};

}  // namespace scarecrow::bindings
