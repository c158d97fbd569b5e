// Reading and writing what a network keeps.
#include "bindings/engine.h"
#include "cpu/session.h"

namespace scarecrow::bindings {
namespace {

// "weights", "best", "average", or a plane that the network's optimizer declares.
int plane_named(const cpu::Network& network, const std::string& name) {
  if (name == "weights" || name == "best") return name == "best" ? Plane::best : Plane::weights;
  if (name == "average") return Plane::average;
  const auto names = state_planes(network.optimizer_kind());
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw py::value_error("The optimizer keeps no '" + name + "'.");
  return Plane::state + static_cast<int>(found - names.begin());
}

std::optional<FloatArray> read(const Engine& engine, const std::string& name, Index first,
                               Index last) {
  const cpu::Network& network = engine.network;
  FloatArray flat(network.count_parameters({first, last}));
  const auto lock = engine.reading();
  const float* const plane = network.plane(plane_named(network, name));
  if (!plane) return {};
  network.unpack(plane, {first, last}, flat.mutable_data());
  return flat;
}

void write(Engine& engine, const std::string& name, Index first, Index last,
           const FloatArray& flat) {
  cpu::Network& network = engine.network;
  if (flat.size() != network.count_parameters({first, last})) {
    throw py::value_error("The number of values is not that of the parameters.");
  }
  const auto lock = engine.changing_weights();
  network.pack(flat.data(), {first, last}, network.create(plane_named(network, name)));
}

// `number` counts the network's int8 layers.
void set_quantized(Engine& engine, Index number,
                   const py::array_t<int8_t, py::array::c_style>& weights, const FloatArray& scales,
                   const FloatArray& biases, const FloatArray& factors,
                   const FloatArray& zero_points) {
  for (const Operation& layer : engine.network.plan.operations) {
    if (layer.input.packing != Precision::int8 || number-- != 0) continue;
    const Index inputs = layer.input.width, neurons = layer.output.width;
    if (weights.size() != inputs * neurons || scales.size() != neurons ||
        biases.size() != neurons || factors.size() != inputs || zero_points.size() != inputs) {
      break;
    }
    const auto lock = engine.changing_weights();
    return engine.network.set_quantized(layer, weights.data(), scales.data(), biases.data(),
                                        factors.data(), zero_points.data());
  }
  throw py::value_error("The arrays are not those of an int8 layer of this network.");
}

void set_scaling(Engine& engine, bool of_targets, std::vector<double> centre,
                 std::vector<double> spread) {
  const Index width = of_targets ? engine.outputs() : engine.inputs();
  if (centre.size() != spread.size() || (!centre.empty() && std::ssize(centre) != width)) {
    throw py::value_error("The scaling does not have a value for each column.");
  }
  const auto lock = engine.changing_weights();
  (of_targets ? engine.network.target_scaling : engine.network.input_scaling) = {std::move(centre),
                                                                                 std::move(spread)};
}

// The optimizer's name, each tensor's count of updates, and the names of its planes. Before the
// first update, the name is empty.
auto optimizer(const Engine& engine) {
  const auto lock = engine.reading();
  const int kind = engine.network.optimizer_kind();
  const char* name = "";
  math::Optimizers::visit(kind, [&](auto optimizer) { name = optimizer.name; });
  std::vector<Index> updates;
  for (Index tensor = 0; tensor < engine.network.plan.parameter_tensors; ++tensor) {
    updates.push_back(engine.network.tensors[tensor].updates);
  }
  const auto planes = state_planes(kind);
  return std::tuple(name, updates, std::vector(planes.begin(), planes.end()));
}

void set_optimizer(Engine& engine, const std::string& name, const std::vector<Index>& updates) {
  const auto lock = engine.writing();
  engine.network.use_optimizer(position_in<math::Optimizers>(name));
  for (Index tensor = 0; tensor < engine.network.plan.parameter_tensors; ++tensor) {
    engine.network.tensors[tensor].updates = updates.at(tensor);
  }
}

FloatArray preconditioners(const Engine& engine) {
  const auto lock = engine.reading();
  const cpu::Floats& all = engine.network.preconditioners;
  return FloatArray(all.size(), all.data());
}

void set_preconditioners(Engine& engine, const FloatArray& flat) {
  const auto lock = engine.writing();
  cpu::Network& network = engine.network;
  if (flat.size() != network.preconditioners.size()) {
    throw py::value_error("The preconditioners do not fit the network and its optimizer.");
  }
  std::copy_n(flat.data(), flat.size(), network.preconditioners.data());
}

// For a run that trains in parts: the scores of the epoch's `rows` so far.
std::vector<double> epoch_scores(const Engine& engine, const Objective& objective, Index rows) {
  const auto lock = engine.reading();
  const Reduction reduction = objective.reduction(engine.network.plan);
  std::vector<double> scores(reduction.size());
  reduction.write(engine.network.progress.sums, rows, scores.data());
  return scores;
}

// Likewise: takes the epoch's row of the history.
void end_epoch(Engine& engine, const EpochSettings& settings, const std::vector<double>& scores) {
  if (max(settings.stopping.column, settings.plateau.column) >= std::ssize(scores)) {
    throw py::value_error("The monitored score is missing.");
  }
  const auto lock = engine.writing();
  cpu::Network& network = engine.network;
  network.record_epoch(scores, network.progress.end_epoch(settings, scores.data()));
}

// A method that makes one change to the network under the lock.
template <class Change>
auto locked(bool changes_weights, Change change) {
  return [=](Engine& self) {
    const auto lock = changes_weights ? self.changing_weights() : self.writing();
    std::invoke(change, self.network);
  };
}

}  // namespace

void bind_state(py::class_<Engine>& engine) {
  engine.def(py::init<Index, std::vector<LayerSpec>>())
      .def_readonly("revision", &Engine::revision)
      .def("read", read)
      .def("write", write)
      .def("set_quantized", set_quantized)
      .def("set_scaling", set_scaling)
      .def("optimizer", optimizer)
      .def("set_optimizer", set_optimizer)
      .def_property("preconditioners", preconditioners, set_preconditioners)
      .def("swap_average", locked(true, &cpu::Network::swap_average))
      .def("epoch_scores", epoch_scores)
      .def("end_epoch", end_epoch)
      .def("begin_run", locked(false, cpu::begin_run))
      .def("end_run", locked(true, cpu::end_run))
      .def("clear_optimizer", locked(false, &cpu::Network::clear_optimizer))
      .def("set_tensor",
           [](Engine& self, size_t tensor, double rate_factor, double decay_factor, bool frozen) {
             const auto lock = self.writing();
             TensorState& state = self.network.tensors.at(tensor);
             state = {rate_factor, decay_factor, frozen, state.updates};
           })
      .def_property(
          "progress",
          [](const Engine& self) {
            const auto lock = self.reading_progress();
            return self.network.progress;
          },
          [](Engine& self, const Progress& progress) {
            if (progress.row < 0) throw py::value_error("A run's position cannot be negative.");
            const auto lock = self.writing();
            self.network.progress = progress;
          })
      .def("history",
           [](const Engine& self, size_t first) {
             const auto lock = self.reading_progress();
             const std::vector<double>& history = self.network.history;
             return std::vector(history.begin() + std::min(first, history.size()), history.end());
           })
      .def("set_history", [](Engine& self, std::vector<double> history) {
        const auto lock = self.writing();
        self.network.history = std::move(history);
      });
}

}  // namespace scarecrow::bindings
