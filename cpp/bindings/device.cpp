// Runs and predictions on another device. A network lives on the CPU; during a run its state is on
// the device, and comes back whenever Python is about to look.
#include <dlfcn.h>

#include "bindings/assignment.h"
#include "cpu/image.h"
#include "math/losses.h"

namespace scarecrow::bindings {
namespace {

// The library and its device last as long as the process.
const Device* open_device(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library ? dlsym(library, device_entry_point) : nullptr;
  if (!entry) throw std::runtime_error(dlerror());
  return reinterpret_cast<OpenDevice>(entry)();
}

class DeviceSession : public Assignment {
 public:
  DeviceSession(Engine& engine, const Objective& objective, const Rule& rule,
                const RunSettings& settings, const BorrowedSubset& training,
                const BorrowedSubset* validation, const Device& on)
      : Assignment(engine, objective, rule, settings, training, validation), device(on) {}

  void open() {
    std::shared_ptr<Fleet> fleet;
    without_gil([&] { fleet = device.open({order}); });
    join(fleet, 0);
  }

  void join(const std::shared_ptr<Fleet>& fleet, Index number) {
    fleet_ = fleet;
    number_ = number;
    if (!factors_.values.empty()) fleet_->set_factors(number_, factors_);
  }

  // After a failure the device's state cannot be trusted, and the network keeps what it has.
  void close() {
    if (ahead_ && fleet_->sound()) fetch();
    ahead_ = false;
    fleet_.reset();
  }

  void set_factors(Index first_step, const FactorArray& values) {
    const py::object old = replace_factors(first_step, values);
    if (fleet_) fleet_->set_factors(number_, factors_);
  }

  // Sends the network first, if Python may have changed it.
  void admit() {
    if (!ahead_ && engine_.writes != writes_seen_) {
      const auto lock = engine_.writing();
      fleet_->load(number_, cpu::make_image(engine_.network, order.rule));
    }
    ahead_ = true;
    fleet_->admit(number_);
  }

  void notice_pause() {
    pause = fleet_->pause(number_);
    if (pause != Pause::time && pause != Pause::factors && pause != Pause::gradient) fetch();
  }

  Pause advance_alone(bool pauses_after_epochs, double seconds) {
    admit();
    without_gil([&] { fleet_->advance(pauses_after_epochs, seconds); });
    notice_pause();
    return pause;
  }

  Index steps_done() const { return progress().step; }
  py::tuple status() const { return status_of(progress(), fleet_->latest_scores(number_)); }

  py::tuple preview_batch() {
    return preview(progress(), [&](Index* rows, float* outputs) {
      fleet_->preview_batch(number_, rows, outputs);
    });
  }

  void give_gradient(double loss, const FloatArray& gradient) {
    fleet_->give_gradient(number_, loss, gradient_of(progress(), gradient).row<float>(0));
  }

  void give_validation_loss(double loss) { fleet_->give_validation_loss(number_, loss); }

  const Device& device;

 private:
  const Progress& progress() const { return fleet_->progress(number_); }

  void fetch() {
    const NetworkImage image = fleet_->save(number_);
    const auto lock = engine_.changing_weights();
    cpu::take_image(engine_.network, order.rule, image);
    writes_seen_ = engine_.writes;
    ahead_ = false;
  }

  std::shared_ptr<Fleet> fleet_;
  Index number_ = 0, writes_seen_ = -1;
  bool ahead_ = false;  // the device has what the network has not
};

struct DevicePopulation {
  DevicePopulation(const std::vector<DeviceSession*>& members, int /* threads */)
      : sessions(members) {
    std::vector<Order> orders;
    for (const DeviceSession* session : sessions) orders.push_back(session->order);
    without_gil([&] { fleet = sessions.at(0)->device.open(std::move(orders)); });
    for (size_t number = 0; number < sessions.size(); ++number)
      sessions[number]->join(fleet, number);
  }

  std::vector<Index> advance(double seconds) {
    if (!std::exchange(started, true)) {
      for (DeviceSession* session : sessions) session->admit();
    }
    std::vector<Index> paused;
    without_gil([&] { paused = fleet->advance(false, seconds); });
    for (const Index member : paused) sessions[member]->notice_pause();
    return paused;
  }

  void readmit(Index member) { sessions.at(member)->admit(); }

  const std::vector<DeviceSession*> sessions;
  std::shared_ptr<Fleet> fleet;
  bool started = false;
};

// In parts, so that the data need not fit on the device.
FloatArray predict_on(const Device& device, Engine& engine, py::handle inputs) {
  const Table table = table_of(inputs);
  check(table, "inputs");
  FloatArray outputs({table.rows, engine.outputs()});
  const auto lock = engine.reading();
  const NetworkImage image = cpu::weights_image(engine.network);
  const Index part_rows = divide_up(Index{1} << 26, engine.inputs() + engine.outputs());
  for (Index first = 0; first < table.rows; first += part_rows) {
    Order order;
    order.plan = &engine.network.plan;
    order.objective = {.loss = math::given_gradient, .parameters = {0}, .metrics = {}};
    order.only_predicts = true;
    Table& part = order.training.data.inputs = table;
    part.cells = table.row<char>(first);
    order.settings.epochs = 1;
    order.settings.batch_size = order.training.selection.count = part.rows =
        least(part_rows, table.rows - first);
    std::unique_ptr<Fleet> fleet;
    without_gil([&] {
      fleet = device.open({order});
      fleet->load(0, image);
      fleet->admit(0);
    });
    while (fleet->pause(0) == Pause::time) {
      without_gil([&] { fleet->advance(false, 0.05); });
      raise_if_interrupted();
    }
    fleet->preview_batch(0, nullptr, outputs.mutable_data(first));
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
