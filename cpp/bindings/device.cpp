// Runs and predictions on another device. A network lives on the CPU; during a run its state is on
// the device, and is copied back before Python can read it.
#include <dlfcn.h>

#include "bindings/session_base.h"
#include "cpu/snapshot.h"

namespace scarecrow::bindings {
namespace {

// The library and its device last as long as the process.
const Device* open_device(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library ? dlsym(library, device_entry_point) : nullptr;
  if (!entry) throw std::runtime_error(dlerror());
  return reinterpret_cast<OpenDevice>(entry)();
}

class DeviceSession : public SessionBase {
 public:
  DeviceSession(Engine& engine, const Objective& objective, const OptimizerConfig& optimizer,
                const EpochSettings& settings, const BorrowedSubset& training,
                const BorrowedSubset* validation, const Device& on)
      : SessionBase(engine, objective, optimizer, settings, training, validation), device(on) {}

  void open() {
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
  void close() {
    if (ahead_ && runs_->healthy()) fetch();
    ahead_ = false;
    runs_.reset();
  }

  void set_factors(Index first_step, const FactorArray& values) {
    const py::object old = replace_factors(first_step, values);
    if (runs_) runs_->set_factors(number_, factors_);
  }

  // Sends the network first, if Python may have changed it.
  void enqueue() {
    if (!ahead_ && engine_.writes != writes_seen_) {
      const auto lock = engine_.writing();
      runs_->load(number_, cpu::make_snapshot(engine_.network, config.optimizer));
    }
    ahead_ = true;
    runs_->enqueue(number_);
  }

  void notice_pause() {
    pause = loop().pause;
    if (pause != Pause::time && pause != Pause::factors && pause != Pause::gradient) fetch();
  }

  Pause advance_alone(bool pauses_after_epochs, double seconds) {
    enqueue();
    without_gil([&] { runs_->advance(pauses_after_epochs, seconds); });
    notice_pause();
    return pause;
  }

  const Progress& progress() const override { return runs_->progress(number_); }
  py::tuple status() const { return status_of(runs_->latest_scores(number_)); }

  const Device& device;

 private:
  EpochLoop& loop() override { return runs_->loop(number_); }
  void write_output_gradient(const Matrix& gradient) override {
    runs_->write_output_gradient(number_, gradient.row<float>(0));
  }
  void read_batch_outputs(FloatArray& outputs) override {
    runs_->read_batch_outputs(number_, outputs.mutable_data());
  }

  void compute_gradient(double slice_seconds, float* flat) override {
    runs_->load(number_, cpu::weights_snapshot(engine_.network));
    runs_->enqueue(number_);
    for (; loop().pause == Pause::time; raise_if_interrupted()) {
      without_gil([&] { runs_->advance(false, slice_seconds); });
    }
    runs_->read_gradient(number_, flat);
  }

  void fetch() {
    const StateSnapshot snapshot = runs_->save(number_);
    const auto lock = engine_.changing_weights();
    cpu::load_snapshot(engine_.network, config.optimizer, snapshot);
    writes_seen_ = engine_.writes;
    ahead_ = false;
  }

  std::shared_ptr<DeviceRuns> runs_;
  Index number_ = 0, writes_seen_ = -1;
  bool ahead_ = false;  // the device's state is newer than the network's
};

struct DevicePopulation {
  DevicePopulation(const std::vector<DeviceSession*>& given, int /* threads */) : sessions(given) {
    std::vector<RunConfig> configs;
    for (const DeviceSession* session : sessions) configs.push_back(session->config);
    without_gil([&] { runs = sessions.at(0)->device.open(std::move(configs)); });
    for (size_t number = 0; number < sessions.size(); ++number)
      sessions[number]->join(runs, number);
  }

  std::vector<Index> advance(double seconds) {
    if (!std::exchange(started, true)) {
      for (DeviceSession* session : sessions) session->enqueue();
    }
    std::vector<Index> paused;
    without_gil([&] { paused = runs->advance(false, seconds); });
    for (const Index run : paused) sessions[run]->notice_pause();
    return paused;
  }

  void enqueue(Index run) { sessions.at(run)->enqueue(); }

  const std::vector<DeviceSession*> sessions;
  std::shared_ptr<DeviceRuns> runs;
  bool started = false;
};

// A tile at a time, so that the data need not fit on the device.
FloatArray predict_on(const Device& device, Engine& engine, py::handle inputs) {
  Matrix left = matrix_of(inputs);
  check(left, "inputs");
  FloatArray outputs({left.rows, engine.outputs()});
  if (left.rows == 0) return outputs;
  const auto lock = engine.reading();
  const StateSnapshot snapshot = cpu::weights_snapshot(engine.network);
  std::unique_ptr<Predictor> predictor;
  without_gil([&] { predictor = device.predictor(engine.network.plan, snapshot, left.rows); });
  for (float* next = outputs.mutable_data(); left.rows > 0; raise_if_interrupted()) {
    Index rows = 0;
    without_gil([&] { rows = predictor->predict(left, next); });
    left.cells = left.row<char>(rows);
    left.rows -= rows;
    next += rows * engine.outputs();
  }
  return outputs;
}

}  // namespace

void bind_device(py::module_& module) {
  py::class_<Device>(module, "Device")
      .def_property_readonly("name", &Device::name)
      .def("predict", predict_on);
  module.def("open_device", open_device, py::return_value_policy::reference);
  bind_runs<DeviceSession, DevicePopulation, const Device&>(module, "DeviceSession",
                                                            "DevicePopulation");
}

}  // namespace scarecrow::bindings
