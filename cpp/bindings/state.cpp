// Reading and writing what a network keeps.
#include "bindings/engine.h"
#include "cpu/session.h"

namespace scarecrow::bindings {
namespace {

using cpu::Plane;

std::optional<FloatArray> read(const Engine& engine, Plane plane, Index first, Index last) {
  const cpu::Network& network = engine.network;
  FloatArray flat(network.count_parameters({first, last}));
  const auto lock = engine.reading();
  if (!network.plane(plane)) return {};
  network.unpack(network.plane(plane), {first, last}, flat.mutable_data());
  return flat;
}

void write(Engine& engine, Plane plane, Index first, Index last, const FloatArray& flat) {
  cpu::Network& network = engine.network;
  if (flat.size() != network.count_parameters({first, last})) {
    throw py::value_error("The number of values is not that of the parameters.");
  }
  const auto lock = engine.changing_weights();
  network.pack(flat.data(), {first, last}, network.create(plane));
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

// The update rule's name and each tensor's count of updates, or None before the first update.
py::object optimizer(const Engine& engine) {
  std::vector<Index> updates;
  const char* name = nullptr;
  {
    const auto lock = engine.reading();
    math::UpdateRules::visit(engine.network.formula(), [&](auto rule) { name = rule.name; });
    for (const TensorState& tensor : engine.network.tensors) updates.push_back(tensor.updates);
  }
  return name ? py::object(py::make_tuple(name, updates)) : py::none();
}

void set_optimizer(Engine& engine, const Rule& rule, const std::vector<Index>& updates) {
  const auto lock = engine.writing();
  engine.network.adopt(rule.formula);
  for (size_t tensor = 0; tensor < engine.network.tensors.size(); ++tensor) {
    engine.network.tensors[tensor].updates = updates.at(tensor);
  }
}

void begin_run(Engine& engine) {
  const auto lock = engine.writing();
  cpu::begin_run(engine.network);
}

}  // namespace

void bind_state(py::module_& module, py::class_<Engine>& engine) {
  py::enum_<Plane>(module, "Plane")
      .value("weights", Plane::weights)
      .value("first_moment", Plane::first_moment)
      .value("second_moment", Plane::second_moment)
      .value("best", Plane::best);
  engine.def(py::init<Index, std::vector<LayerSpec>>())
      .def_readonly("revision", &Engine::revision)
      .def("read", read)
      .def("write", write)
      .def("set_scaling", set_scaling)
      .def("optimizer", optimizer)
      .def("set_optimizer", set_optimizer)
      .def("begin_run", begin_run)
      .def("clear_optimizer",
           [](Engine& self) {
             const auto lock = self.writing();
             self.network.clear_moments();
           })
      .def("conclude",
           [](Engine& self) {
             const auto lock = self.changing_weights();
             cpu::conclude(self.network);
           })
      .def("set_tensor",
           [](Engine& self, size_t tensor, double rate_factor, double decay_factor, bool frozen) {
             const auto lock = self.writing();
             self.network.tensors.at(tensor).rate_factor = rate_factor;
             self.network.tensors.at(tensor).decay_factor = decay_factor;
             self.network.tensors.at(tensor).frozen = frozen;
           })
      .def_property(
          "progress",
          [](const Engine& self) {
            const auto lock = self.reading();
            return self.network.progress;
          },
          [](Engine& self, const Progress& progress) {
            if (progress.row < 0) throw py::value_error("A run's position cannot be negative.");
            const auto lock = self.writing();
            self.network.progress = progress;
          })
      .def("history",
           [](const Engine& self, size_t first) {
             const auto lock = self.reading();
             const std::vector<double>& history = self.network.history;
             return std::vector(history.begin() + std::min(first, history.size()), history.end());
           })
      .def("set_history", [](Engine& self, std::vector<double> history) {
        const auto lock = self.writing();
        self.network.history = std::move(history);
      });
}

}  // namespace scarecrow::bindings
