// The calls that take data through a network and return at once.
//
// `predict` and `step` are short enough for Python's overhead to matter, so they take the user's
// arrays as they come. They return None if one needs converting, or has a shape that needs thought.
#include "bindings/engine.h"
#include "cpu/scorer.h"

namespace scarecrow::bindings {
namespace {

std::optional<Table> try_inputs(const Engine& engine, py::handle inputs) {
  const auto table = try_table(inputs, engine.inputs() == 1);
  return table && table->columns == engine.inputs() ? table : std::nullopt;
}

Table inputs_of(const Engine& engine, py::handle inputs) {
  const auto table = try_inputs(engine, inputs);
  if (!table || table->rows == 0) throw py::value_error("The inputs do not fit the network.");
  return *table;
}

py::object predict(const Engine& engine, py::handle inputs, int threads) {
  const auto table = try_inputs(engine, inputs);
  if (!table) return py::none();
  check(*table, "inputs");
  FloatArray outputs({table->rows, engine.outputs()});
  if (table->rows == 0) return outputs;
  float* const destination = outputs.mutable_data();
  const auto lock = engine.reading();
  in_slices(table->rows, engine.network.plan.work_per_row(), [&](Range rows) {
    cpu::predict(engine.network, *table, rows, destination + rows.begin * engine.outputs(),
                 threads);
  });
  return outputs;
}

std::vector<double> score(const Engine& engine, const Objective& objective, py::handle inputs,
                          py::handle targets, py::handle weights, int threads) {
  const Data data = data_of(inputs, targets, weights);
  const Index work = data.inputs.rows * engine.network.plan.work_per_row();
  const cpu::Crew crew = cpu::Crew::for_one_call(threads, work);
  std::vector<double> scores(1 + objective.metrics.size());
  const auto lock = engine.reading();
  cpu::Scoring scoring(engine.network, objective, data, selection_of(data.inputs, {}),
                       crew.workers);
  while (!scoring.finished()) {
    without_gil([&] { cpu::Team::run(crew, [&](cpu::Team& team) { scoring.advance(team); }); },
                work);
    raise_if_interrupted();
  }
  without_gil([&] { scoring.write_scores(scores.data()); }, work);
  return scores;
}

std::optional<double> step(Engine& engine, const Objective& objective, const Rule& rule,
                           double schedule, uint64_t seed, py::handle inputs, py::handle targets,
                           py::handle weights, int threads) {
  const auto input_table = try_inputs(engine, inputs);
  const auto target_table = try_table(targets);
  const auto weight_table = weights.is_none() ? Table{} : try_table(weights);
  if (!input_table || !target_table || !weight_table) return {};
  const Data data{*input_table, *target_table, *weight_table};
  const Domain domain = objective.domain_of(data.targets, engine.outputs());
  if (!objective.fits(engine.network.plan, data) ||
      (domain == Domain::class_index && objective.domain != Domain::distribution) ||
      (!weights.is_none() && data.weights.columns == 0)) {
    return {};
  }
  check(data.inputs, "inputs");
  check(data.targets, "targets", domain, engine.outputs());
  if (!weights.is_none()) check(data.weights, "sample_weight", Domain::non_negative);
  const auto lock = engine.changing_weights();
  double loss = 0;
  without_gil([&] { loss = engine.manual.step(objective, rule, schedule, seed, data, threads); },
              cpu::Stepper::work(engine.network.plan, data.inputs.rows));
  return loss;
}

// An array [rows, width] for each layer, and for the inputs before them if asked.
struct LayerArrays {
  std::vector<FloatArray> arrays;
  std::vector<float*> destinations;

  LayerArrays(const Engine& engine, Index rows, bool with_inputs) {
    if (with_inputs) arrays.push_back(FloatArray({rows, engine.inputs()}));
    for (const LayerSpec& layer : engine.network.layers) {
      arrays.push_back(FloatArray({rows, layer.width}));
    }
    for (FloatArray& array : arrays) destinations.push_back(array.mutable_data());
  }
};

std::vector<FloatArray> forward(Engine& engine, py::handle inputs, std::optional<uint64_t> seed,
                                int threads) {
  const Table table = inputs_of(engine, inputs);
  const LayerArrays outputs(engine, table.rows, false);
  const auto lock = engine.writing();
  without_gil([&] { engine.manual.forward(table, seed, outputs.destinations, threads); },
              table.rows * engine.network.plan.work_per_row());
  return outputs.arrays;
}

py::tuple backward(Engine& engine, py::handle inputs, std::optional<uint64_t> seed,
                   py::handle output_gradient, int threads) {
  const cpu::Network& network = engine.network;
  const Table table = inputs_of(engine, inputs), given = table_of(output_gradient);
  if (given.rows != table.rows || given.columns != engine.outputs()) {
    throw py::value_error("The gradient's shape is not that of the outputs.");
  }
  const LayerArrays deltas(engine, table.rows, true);
  FloatArray gradient(network.count_parameters(network.all_tensors()));
  float* const flat = gradient.mutable_data();
  {
    const auto lock = engine.writing();
    without_gil(
        [&] { engine.manual.backward(table, seed, given, deltas.destinations, flat, threads); },
        cpu::Stepper::work(network.plan, table.rows));
  }
  return py::make_tuple(deltas.arrays, gradient);
}

bool update(Engine& engine, const Rule& rule, double schedule, const FloatArray& gradient,
            int threads) {
  const cpu::Network& network = engine.network;
  if (gradient.size() != network.count_parameters(network.all_tensors())) {
    throw py::value_error("The gradient does not have a value for each parameter.");
  }
  const auto lock = engine.changing_weights();
  bool finite = false;
  without_gil([&] { finite = engine.manual.update(rule, schedule, gradient.data(), threads); },
              cpu::Stepper::work(network.plan, 0));
  return finite;
}

}  // namespace

void bind_calls(py::class_<Engine>& engine) {
  engine.def("predict", predict)
      .def("score", score)
      .def("step", step)
      .def("forward", forward)
      .def("backward", backward)
      .def("update", update);
}

}  // namespace scarecrow::bindings
