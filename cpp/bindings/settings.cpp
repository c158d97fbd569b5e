// The plain structures in which Python describes layers, losses, optimizers and runs.
#include "bindings/engine.h"
#include "core/ops/registry.h"

namespace scarecrow::bindings {
namespace {

using namespace py::literals;

// For a `copy`, the activation and floats[0] are its epilogue's.
LayerSpec layer_spec(const std::string& operation, Index width, const std::string& activation,
                     float dropout, bool has_bias, int shortcut, const std::vector<int>& ints,
                     const std::vector<float>& floats, bool sparse_updates, bool quantized) {
  LayerSpec layer{Kind{position_in<ops::Operations>(operation)}, width, {}, has_bias, shortcut};
  layer.sparse_updates = sparse_updates;
  layer.quantized = quantized && layer.kind == Kind::dense;
  if (sparse_updates && layer.kind != Kind::dense && layer.kind != ops::kind_of<ops::Embedding>) {
    throw py::value_error("Only a dense layer or an embedding can have sparse updates.");
  }
  Attributes& attributes = layer.attributes;
  if (ints.size() > std::size(attributes.ints) || floats.size() > std::size(attributes.floats)) {
    throw py::value_error("The operation has too many attributes.");
  }
  attributes.activation = position_in<math::Activations>(activation);
  std::ranges::copy(ints, attributes.ints);
  std::ranges::copy(floats, attributes.floats);
  if (layer.kind == Kind::copy)
    layer.epilogue = {attributes.activation, attributes.floats[0], dropout};
  return layer;
}

OptimizerConfig optimizer_config(const std::string& name, const py::kwargs& given) {
  OptimizerConfig config{.kind = position_in<math::Optimizers>(name)};
  for (const auto& [key, field] : math::hyperparameters) {
    config.*field = given.attr("pop")(key, 0).cast<double>();
  }
  if (!given.empty())
    throw py::type_error("Unknown hyperparameters: " + std::string(py::repr(given)));
  return config;
}

Objective objective(const std::string& name, const std::vector<float>& parameters,
                    bool skips_last_layer, bool multi_label, Domain domain,
                    const std::vector<Metric>& metrics) {
  const int loss = position_in<math::Losses>(name);
  return {loss, parameters, skips_last_layer, multi_label, domain, metrics};
}

EpochSettings epoch_settings(Index epochs, Index batch_size, bool shuffle, uint64_t seed,
                             Monitor stopping, Monitor plateau, double factor, double min_factor,
                             bool gradient_only, bool is_part) {
  if (batch_size < 1) throw py::value_error("A batch needs at least one row.");
  return {epochs,  batch_size, shuffle,    seed,          stopping,
          plateau, factor,     min_factor, gradient_only, is_part};
}

void bind_progress(py::module_& module) {
  py::class_<Progress> progress(module, "Progress");
  progress.def(py::init<>())
      .def_readwrite("lifetime_epochs", &Progress::lifetime_epochs)
      .def_readwrite("lifetime_steps", &Progress::lifetime_steps)
      .def_readwrite("epoch", &Progress::epoch)
      .def_readwrite("step", &Progress::step)
      .def_readwrite("row", &Progress::row)
      .def_readwrite("rate_factor", &Progress::rate_factor)
      .def_readwrite("best_epoch", &Progress::best_epoch)
      .def_readwrite("stopped_early", &Progress::stopped_early);
  const auto nested = [&]<class Part, class Value>(const char* name, Part Progress::* part,
                                                   Value Part::* field) {
    progress.def_property(
        name, [=](const Progress& self) { return self.*part.*field; },
        [=](Progress& self, Value value) { self.*part.*field = value; });
  };
  nested("loss_sum", &Progress::sums, &Sums::loss);
  nested("correct_sum", &Progress::sums, &Sums::correct);
  nested("absolute_error_sum", &Progress::sums, &Sums::absolute_error);
  nested("squared_error_sum", &Progress::sums, &Sums::squared_error);
  nested("stopping_best", &Progress::stopping, &MonitorState::best);
  nested("stopping_waited", &Progress::stopping, &MonitorState::waited);
  nested("plateau_best", &Progress::plateau, &MonitorState::best);
  nested("plateau_waited", &Progress::plateau, &MonitorState::waited);
}

}  // namespace

void bind_settings(py::module_& module) {
  module.attr("MAX_PERIODIC_WIDTH") = ops::Periodic::max_width;
  py::class_<LayerSpec>(module, "LayerSpec")
      .def(py::init(&layer_spec), "operation"_a, "width"_a, "activation"_a = "identity",
           "dropout"_a = 0, "has_bias"_a = false, "shortcut"_a = 0, "ints"_a = py::tuple(),
           "floats"_a = py::tuple(), "sparse_updates"_a = false, "quantized"_a = false);
  bind_enum<Metric>(
      module, "Metric",
      {"accuracy", "mae", "rmse", "r2", "roc_auc", "average_precision", "f1", "external"});
  module.attr("MAX_METRICS") = max_metrics;
  module.def("loss_number", position_in<math::Losses>);
  py::class_<Objective>(module, "Objective")
      .def(py::init(&objective))
      .def_readonly("skips_last_layer", &Objective::skips_last_layer);
  py::class_<OptimizerConfig>(module, "OptimizerConfig").def(py::init(&optimizer_config));
  py::class_<Monitor>(module, "Monitor").def(py::init<int, bool, double, bool, Index>());
  py::class_<EpochSettings>(module, "EpochSettings")
      .def(py::init(&epoch_settings), "epochs"_a, "batch_size"_a, "shuffle"_a, "seed"_a,
           "stopping"_a = Monitor{}, "plateau"_a = Monitor{}, "plateau_factor"_a = 1,
           "min_rate_factor"_a = 0, "gradient_only"_a = false, "is_part"_a = false)
      .def("order", [](const EpochSettings& settings, uint32_t count, Index lifetime_epoch) {
        return shuffled_rows(settings, {.count = count, .shuffle = {}}, lifetime_epoch, {0, count});
      });
  bind_progress(module);
}

}  // namespace scarecrow::bindings
