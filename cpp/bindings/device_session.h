// Runs on another device. A network lives on the CPU; during a run its state is on the device, and
// is copied back only if Python reads it.
#pragma once

#include "bindings/session_base.h"

namespace scarecrow::bindings {

class DeviceSession : public SessionBase {
 public:
  DeviceSession(Engine& engine, const RunConfig& given, const Device& on)
      : SessionBase(engine, given), device(on) {}
  ~DeviceSession() override { abandon(); }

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

  void close() override {
    if (ahead_ && runs_->healthy()) fetch();
    abandon();
    runs_.reset();
  }

  // A child process could not fetch them.
  static void fetch_all_paused() {
    while (!paused_.empty()) (*paused_.begin())->fetch_if_paused();
  }

  void set_factors(Index first_step, const FactorArray& values) override {
    const py::object old = factor_array_;  // alive until the device has the new one
    SessionBase::set_factors(first_step, values);
    if (runs_) runs_->set_factors(number_, factors_);
  }

  // Sends the network first, if Python may have changed it.
  void enqueue() {
    stop_offering();
    if (!ahead_ && engine_.writes != writes_seen_) {
      const auto lock = engine_.writing();
      engine_.network.use_optimizer(config.optimizer);
      runs_->load(number_, engine_.network.snapshot(true));
    }
    ahead_ = true;
    runs_->enqueue(number_);
  }

  // Only a run that has its device to itself can be fetched later, when no kernel is running.
  void notice_pause(bool alone) {
    pause = loop().pause;
    if (pause == Pause::time || pause == Pause::factors) return;
    if (alone && pause != Pause::finished && pause != Pause::diverged) return offer_planes();
    if (pause != Pause::gradient) fetch();
  }

  Pause advance_alone(bool pauses_after_epochs, double seconds) override {
    enqueue();
    without_gil([&] { runs_->advance(pauses_after_epochs, seconds); });
    notice_pause(true);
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
    const auto lock = engine_.receiving();
    receive_planes();
  }

  // Another thread may have resumed the run while this one waited for the lock.
  void fetch_if_paused() {
    const auto lock = engine_.receiving();
    if (paused_.contains(this)) receive_planes();
  }

  void receive_planes() {
    stop_offering();
    const StateSnapshot snapshot = runs_->save(number_, true);
    engine_.network.use_optimizer(config.optimizer);
    engine_.network.load(snapshot);
    writes_seen_ = engine_.writes;
    ahead_ = false;
    last_whole_.reset();
  }

  void offer_planes() {
    const auto lock = engine_.receiving();
    cpu::Network& network = engine_.network;
    if (!last_whole_) last_whole_ = {network.progress, network.history.size()};
    network.load(runs_->save(number_, false));
    engine_.fetch_planes = [this] { fetch_if_paused(); };
    paused_.insert(this);
  }

  void stop_offering() {
    if (paused_.erase(this)) engine_.fetch_planes = nullptr;
  }

  // After a failure the device's state cannot be trusted, so the network keeps the planes that it
  // has, and goes back to their progress and history.
  void abandon() {
    stop_offering();
    ahead_ = false;
    if (!last_whole_) return;
    engine_.network.progress = last_whole_->first;
    engine_.network.history.resize(last_whole_->second);
    last_whole_.reset();
  }

  // Those whose planes can be fetched now. Guarded by the GIL, and never destroyed.
  static inline auto& paused_ = *new std::unordered_set<DeviceSession*>;

  std::shared_ptr<DeviceRuns> runs_;
  Index number_ = 0, writes_seen_ = -1;
  bool ahead_ = false;  // the device's planes are newer than the network's
  std::optional<std::pair<Progress, size_t>> last_whole_;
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
    for (const Index run : paused) sessions[run]->notice_pause(false);
    return paused;
  }

  void enqueue(Index run) override { sessions.at(run)->enqueue(); }

  const std::vector<DeviceSession*> sessions = as<DeviceSession>();
  std::shared_ptr<DeviceRuns> runs;
  bool started = false;
};

}  // namespace scarecrow::bindings
