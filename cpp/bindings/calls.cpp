// The calls that take data through a network and return at once.
//
// `predict` and `step` are short enough for Python's overhead to matter, so they take the user's
// arrays as they come. They return None if one needs converting, or its shape is ambiguous.
#include "bindings/engine.h"
#include "cpu/inference.h"
#include "cpu/jacobian.h"

namespace scarecrow::bindings {
namespace {

std::optional<Matrix> try_inputs(const Engine& engine, py::handle inputs) {
  const auto matrix = try_input_matrix(inputs, engine.inputs() == 1);
  return matrix && matrix->columns == engine.inputs() ? matrix : std::nullopt;
}

Matrix inputs_of(const Engine& engine, py::handle inputs) {
  const auto matrix = try_inputs(engine, inputs);
  if (!matrix || matrix->rows == 0) throw py::value_error("The inputs do not fit the network.");
  return *matrix;
}

py::object predict(const Engine& engine, py::handle inputs, int threads, bool bfloat16) {
  const auto matrix = try_inputs(engine, inputs);
  if (!matrix) return py::none();
  if (matrix->sparsity) check(*matrix, "inputs");
  FloatArray outputs({matrix->rows, engine.outputs()});
  if (matrix->rows == 0) return outputs;
  float* const destination = outputs.mutable_data();
  bool finite = true;
  {
    const auto lock = engine.reading();
    const Plan& plan = engine.network.plan_for(*matrix, bfloat16);
    engine.network.packed_weights(plan);  // under the GIL, so in one thread at a time
    in_slices(matrix->rows, plan.work_per_row(), [&](Range rows) {
      float* const first = destination + rows.begin * engine.outputs();
      finite &= cpu::predict(engine.network, plan, *matrix, rows, first, threads);
    });
  }
  if (!finite) check(*matrix, "inputs");
  return outputs;
}

FloatArray jacobian(const Engine& engine, py::handle inputs, int threads) {
  const Matrix matrix = inputs_of(engine, inputs);
  FloatArray derivatives({matrix.rows, engine.outputs(), engine.inputs()});
  float* const first = derivatives.mutable_data();
  const auto lock = engine.reading();
  in_slices(matrix.rows, (1 + engine.outputs()) * engine.network.plan.work_per_row(),
            [&](Range rows) {
              cpu::jacobian(engine.network, matrix, rows,
                            first + rows.begin * engine.outputs() * engine.inputs(), threads);
            });
  return derivatives;
}

// With `given_outputs`, `inputs` are the network's outputs, or the logits if the loss reads those.
std::vector<double> score(const Engine& engine, const Objective& objective, py::handle inputs,
                          py::handle targets, py::handle weights, bool given_outputs, int threads) {
  const Data data = data_of(inputs, targets, weights);
  const Subset all{data, selection_of(data.inputs, {})};
  const auto lock = engine.reading();
  std::optional<cpu::Network> identity;
  if (given_outputs) {
    identity.emplace(engine.outputs(), std::vector<LayerSpec>{});
    identity->input_scaling = identity->target_scaling = engine.network.target_scaling;
  }
  const cpu::Network& network = identity ? *identity : engine.network;
  const Index rows = data.inputs.rows, work = rows * network.plan_for(data.inputs).work_per_row();
  const cpu::TeamSize team_size = cpu::TeamSize::for_one_call(threads, work);
  cpu::Inference inference(network, network.plan_for(data.inputs), &objective, all, rows,
                           team_size.workers);
  Sums sums;
  for_each_range({0, rows}, inference.micro_batch_rows, [&](Range part) {
    const auto add = [&](cpu::Team& team) { sums += inference.run(team, part); };
    without_gil([&] { cpu::Team::run(team_size, add); }, work);
    raise_if_interrupted();
  });
  const Reduction reduction = objective.reduction(network.plan);
  std::vector<double> scores(reduction.size());
  reduction.write(sums, rows, scores.data());
  const float* const predictions = inference.outputs.data();
  without_gil([&] { write_prediction_metrics(reduction, all, predictions, scores.data()); }, work);
  return scores;
}

double take_step(Engine& engine, const Objective& objective, const OptimizerConfig& optimizer,
                 double schedule, uint64_t seed, const Data& data, const Matrix& output_gradient,
                 int threads, bool bfloat16) {
  const auto lock = engine.changing_weights();
  const Plan& plan = engine.network.training_plan(data.inputs, bfloat16, data.inputs.rows);
  double loss = 0;
  without_gil(
      [&] {
        loss = engine.manual.step(plan, objective, optimizer, schedule, seed, data, output_gradient,
                                  threads);
      },
      cpu::Stepper::work(plan, data.inputs.rows));
  return loss;
}

std::optional<double> step(Engine& engine, const Objective& objective,
                           const OptimizerConfig& optimizer, double schedule, uint64_t seed,
                           py::handle inputs, py::handle targets, py::handle weights, int threads,
                           bool bfloat16) {
  const auto input_matrix = try_inputs(engine, inputs);
  const auto target_matrix = try_matrix(targets);
  const auto weight_matrix = weights.is_none() ? Matrix{} : try_matrix(weights);
  if (!input_matrix || !target_matrix || !weight_matrix) return {};
  const Data data{*input_matrix, *target_matrix, *weight_matrix};
  const Domain domain = objective.domain_of(data.targets, engine.outputs());
  if (!objective.fits(engine.network.plan, data) ||
      (domain == Domain::class_index && objective.domain != Domain::distribution) ||
      (!weights.is_none() && data.weights.columns == 0)) {
    return {};
  }
  check(data.inputs, "inputs");
  check(data.targets, "targets", domain, engine.outputs());
  if (!weights.is_none()) check(data.weights, "sample_weight", Domain::non_negative);
  return take_step(engine, objective, optimizer, schedule, seed, data, {}, threads, bfloat16);
}

FloatArray preview(Engine& engine, py::handle inputs, uint64_t seed, int threads, bool bfloat16) {
  const Matrix matrix = inputs_of(engine, inputs);
  FloatArray outputs({matrix.rows, engine.outputs()});
  float* const destination = outputs.mutable_data();
  const auto lock = engine.writing();
  const Plan& plan = engine.network.training_plan(matrix, bfloat16, matrix.rows);
  without_gil([&] { engine.manual.preview(plan, matrix, seed, destination, threads); },
              matrix.rows * plan.work_per_row());
  return outputs;
}

Matrix gradient_of(const Engine& engine, const Matrix& inputs, py::handle output_gradient) {
  const Matrix given = matrix_of(output_gradient);
  if (given.rows == inputs.rows && given.columns == engine.outputs()) return given;
  throw py::value_error("The gradient's shape is not that of the outputs.");
}

// After `preview`. Returns false, with the weights as they were, if the step would diverge.
bool step_along(Engine& engine, const OptimizerConfig& optimizer, double schedule, uint64_t seed,
                py::handle inputs, py::handle output_gradient, int threads, bool bfloat16) {
  const Data data{inputs_of(engine, inputs), {}, {}};
  const Matrix given = gradient_of(engine, data.inputs, output_gradient);
  return !std::isnan(take_step(engine, cpu::external_objective(), optimizer, schedule, seed, data,
                               given, threads, bfloat16));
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
  const Matrix matrix = inputs_of(engine, inputs);
  const LayerArrays outputs(engine, matrix.rows, false);
  const auto lock = engine.writing();
  without_gil([&] { engine.manual.forward(matrix, seed, outputs.destinations, threads); },
              matrix.rows * engine.network.plan.work_per_row());
  return outputs.arrays;
}

py::tuple backward(Engine& engine, py::handle inputs, std::optional<uint64_t> seed,
                   py::handle output_gradient, int threads) {
  const cpu::Network& network = engine.network;
  const Matrix matrix = inputs_of(engine, inputs),
               given = gradient_of(engine, matrix, output_gradient);
  const LayerArrays deltas(engine, matrix.rows, true);
  FloatArray gradient(network.count_parameters(network.all_tensors()));
  float* const flat = gradient.mutable_data();
  {
    const auto lock = engine.writing();
    without_gil(
        [&] { engine.manual.backward(matrix, seed, given, deltas.destinations, flat, threads); },
        cpu::Stepper::work(network.plan, matrix.rows));
  }
  return py::make_tuple(deltas.arrays, gradient);
}

bool update(Engine& engine, const OptimizerConfig& optimizer, double schedule,
            const FloatArray& gradient, int threads) {
  const cpu::Network& network = engine.network;
  if (gradient.size() != network.count_parameters(network.all_tensors())) {
    throw py::value_error("The gradient does not have a value for each parameter.");
  }
  const auto lock = engine.changing_weights();
  bool finite = false;
  without_gil([&] { finite = engine.manual.update(optimizer, schedule, gradient.data(), threads); },
              cpu::Stepper::work(network.plan, 0));
  return finite;
}

}  // namespace

void bind_calls(py::class_<Engine>& engine) {
  engine.def("predict", predict)
      .def("jacobian", jacobian)
      .def("score", score)
      .def("step", step)
      .def("preview", preview)
      .def("step_along", step_along)
      .def("forward", forward)
      .def("backward", backward)
      .def("update", update);
}

}  // namespace scarecrow::bindings
