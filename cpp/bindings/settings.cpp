#include "bindings/settings.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "core/progress.h"
#include "core/rule.h"
#include "math/losses.h"

namespace scarecrow::bindings {
namespace {

using namespace py::literals;

template <class Catalogue>
int position_in(const std::string& name) {
  const int position = Catalogue::find(name);
  if (position < 0) throw py::value_error("The engine has no formula named '" + name + "'.");
  return position;
}

void bind_layers(py::module_& module) {
  py::enum_<Kind>(module, "Kind")
      .value("dense", Kind::dense)
      .value("copy", Kind::copy)
      .value("add", Kind::add)
      .value("softmax", Kind::softmax)
      .value("layer_norm", Kind::layer_norm)
      .value("scale", Kind::scale)
      .value("blend", Kind::blend)
      .value("periodic", Kind::periodic)
      .value("lookup", Kind::lookup);
  module.attr("MOST_WAVE_OUTPUTS") = most_wave_outputs;
  py::class_<LayerSpec>(module, "LayerSpec")
      .def(py::init([](Kind kind, Index width, const std::string& activation, float parameter,
                       float dropout, bool has_bias, int shortcut, float epsilon, int columns,
                       int count, int each) {
             const Finish finish{position_in<math::Activations>(activation), parameter, dropout};
             const bool blends = kind == Kind::blend;
             return LayerSpec{
                 kind,     width,   blends ? Finish{} : finish, has_bias,
                 shortcut, epsilon, blends ? finish : Finish{}, {columns, count, each}};
           }),
           "kind"_a, "width"_a, "activation"_a = "identity", "parameter"_a = 0, "dropout"_a = 0,
           "has_bias"_a = false, "shortcut"_a = 0, "epsilon"_a = 0, "columns"_a = 0, "count"_a = 0,
           "each"_a = 0)
      .def_readonly("width", &LayerSpec::width);
}

void bind_training(py::module_& module) {
  py::enum_<Metric>(module, "Metric")
      .value("accuracy", Metric::accuracy)
      .value("mae", Metric::mae)
      .value("rmse", Metric::rmse)
      .value("r2", Metric::r2)
      .value("roc_auc", Metric::roc_auc);
  py::class_<Objective>(module, "Objective")
      .def(
          py::init([](const std::string& loss, std::vector<float> parameters, bool skips_last_layer,
                      bool multi_label, Domain domain, std::vector<Metric> metrics) {
            return Objective{position_in<math::Losses>(loss),
                             std::move(parameters),
                             skips_last_layer,
                             multi_label,
                             domain,
                             std::move(metrics)};
          }));
  py::class_<Rule>(module, "Rule")
      .def(py::init([](const std::string& formula, double rate, double l1, double l2,
                       double clip_norm, double momentum, double memory, double epsilon,
                       double weight_decay, bool early_epsilon, double reported_penalty) {
             return Rule{position_in<math::UpdateRules>(formula),
                         rate,
                         momentum,
                         memory,
                         epsilon,
                         l1,
                         l2,
                         weight_decay,
                         clip_norm,
                         early_epsilon,
                         reported_penalty};
           }),
           "formula"_a, "rate"_a, "l1"_a, "l2"_a, "clip_norm"_a, "momentum"_a = 0, "memory"_a = 0,
           "epsilon"_a = 0, "weight_decay"_a = 0, "early_epsilon"_a = false,
           "reported_penalty"_a = 0);
  py::class_<Watch>(module, "Watch")
      .def(py::init<>())
      .def(py::init<int, bool, double, bool, Index>());
  py::class_<RunSettings>(module, "RunSettings")
      .def(py::init([](Index epochs, Index batch_size, bool shuffle, uint64_t seed, Watch stopping,
                       Watch plateau, double plateau_factor, double lowest_rate_factor) {
        if (batch_size < 1) throw py::value_error("A batch needs at least one row.");
        return RunSettings{epochs,   batch_size, shuffle,        seed,
                           stopping, plateau,    plateau_factor, lowest_rate_factor};
      }))
      .def("order", [](const RunSettings& settings, uint32_t count, Index lifetime_epoch) {
        Selection selection{.count = count, .shuffle = {}};
        settings.arrange(selection, lifetime_epoch);
        py::array_t<Index> rows(count);
        Index* const first = rows.mutable_data();
        for (Index position = 0; position < count; ++position)
          first[position] = selection.shuffled_row(position);
        return rows;
      });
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
  nested("stopping_best", &Progress::stopping, &WatchState::best);
  nested("stopping_waited", &Progress::stopping, &WatchState::waited);
  nested("plateau_best", &Progress::plateau, &WatchState::best);
  nested("plateau_waited", &Progress::plateau, &WatchState::waited);
}

}  // namespace

void bind_settings(py::module_& module) {
  bind_layers(module);
  bind_training(module);
  bind_progress(module);
}

}  // namespace scarecrow::bindings
