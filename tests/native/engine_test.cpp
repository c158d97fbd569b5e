// The engine against plain loops in float64, for processors on which the Python tests do not run.
#include <algorithm>
#include <cfloat>
#include <cstdio>
#include <functional>
#include <map>
#include <numbers>
#include <random>
#include <string>

#include "core/ops/registry.h"
#include "cpu/dispatch.h"
#include "cpu/inference.h"
#include "cpu/manual_loop.h"
#include "math/activations.h"
#include "math/losses.h"

namespace {

using namespace scarecrow;
using namespace scarecrow::cpu;
using Row = std::vector<double>;

int checks = 0, failures = 0;

void expect(bool holds, const std::string& what) {
  ++checks;
  if (holds) return;
  ++failures;
  std::printf("FAILED on %s: %s\n", current_kernels().name, what.c_str());
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::log1p(std::exp(x)); }

constexpr float parameter = 0.25f;
const std::map<std::string, double (*)(double)> activations = {
    {"relu", [](double x) { return std::max(x, 0.0); }},
    {"tanh", [](double x) { return std::tanh(x); }},
    {"sigmoid", sigmoid},
    {"leaky_relu", [](double x) { return x > 0 ? x : parameter * x; }},
    {"elu", [](double x) { return x > 0 ? x : parameter * std::expm1(x); }},
    {"selu", [](double x) { return 1.050700987 * (x > 0 ? x : 1.673263242 * std::expm1(x)); }},
    {"gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"silu", [](double x) { return x * sigmoid(x); }},
    {"mish", [](double x) { return x * std::tanh(softplus(x)); }},
    {"softplus", softplus},
    {"exponential", [](double x) { return std::exp(x); }},
};

std::vector<float> normal_values(Index count, float deviation, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

Matrix matrix_of(const std::vector<float>& cells, Index columns) {
  return {reinterpret_cast<const char*>(cells.data()), Element::float32,
          std::ssize(cells) / columns, columns, columns * Index{sizeof(float)}};
}

// Dense, an activation, dense and softmax, with rows to go through it.
struct Case {
  Index inputs, hidden, classes, rows;
  std::string activation;
  Network network{inputs, layers()};
  std::vector<float> x = normal_values(rows * inputs, 1, 1);
  std::vector<float> weights = normal_values(network.count_parameters(network.all_tensors()),
                                             1 / std::sqrt(static_cast<float>(inputs + hidden)), 2);

  std::vector<LayerSpec> layers() const {
    std::vector<LayerSpec> specs(4);
    specs[0].kind = specs[2].kind = Kind::dense;
    specs[0].has_bias = specs[2].has_bias = true;
    specs[1].epilogue = {math::Activations::find(activation.c_str()), parameter};
    specs[3].kind = ops::kind_of<ops::Softmax>;
    specs[0].width = specs[1].width = hidden;
    specs[2].width = specs[3].width = classes;
    return specs;
  }

  void load() {
    network.pack(weights.data(), network.all_tensors(), network.plane(Plane::weights));
  }

  std::string name() const {
    return activation + " " + std::to_string(inputs) + "-" + std::to_string(hidden) + "-" +
           std::to_string(classes) + " with " + std::to_string(rows) + " rows";
  }

  // The probabilities [rows, classes] under any parameters.
  Row reference(const Row& parameters) const {
    Row all;
    for (Index row = 0; row < rows; ++row) {
      const double* next = parameters.data();
      const auto dense = [&next](const Row& from, Index neurons) {
        const Index size = std::ssize(from) * neurons;
        Row to(next + size, next + size + neurons);
        for (Index at = 0; at < size; ++at) to[at % neurons] += from[at / neurons] * next[at];
        next += size + neurons;
        return to;
      };
      Row values = dense(Row(&x[row * inputs], &x[row * inputs] + inputs), hidden);
      for (double& value : values) value = activations.at(activation)(value);
      values = dense(values, classes);
      double total = 0;
      for (const double value : values) total += std::exp(value);
      for (const double value : values) all.push_back(std::exp(value) / total);
    }
    return all;
  }
};

void check_passes(Case test) {
  test.load();
  ManualLoop manual(test.network);
  std::vector<std::vector<float>> buffers;
  std::vector<float*> places;
  for (const Index width : {test.inputs, test.hidden, test.hidden, test.classes, test.classes}) {
    places.push_back(buffers.emplace_back(test.rows * width).data());
  }
  manual.forward(matrix_of(test.x, test.inputs), {}, std::span(places).subspan(1), 0);
  const Row parameters(test.weights.begin(), test.weights.end());
  const Row expected = test.reference(parameters);
  const auto near = [](double found, double wanted) { return std::abs(found - wanted) < 1e-5; };
  expect(std::equal(expected.begin(), expected.end(), places.back(), near),
         "the outputs of " + test.name());

  // The derivative of a weighted sum of the outputs, along a random line through the parameters.
  const std::vector<float> shares = normal_values(test.rows * test.classes, 1, 3);
  const std::vector<float> line = normal_values(std::ssize(parameters), 1, 4);
  std::vector<float> gradient(parameters.size());
  manual.backward(matrix_of(test.x, test.inputs), {}, matrix_of(shares, test.classes), places,
                  gradient.data(), 0);
  constexpr double step = 1e-9;
  Row moved = parameters;
  double found = 0, size = 0, wanted = 0;
  for (size_t at = 0; at < moved.size(); ++at) {
    moved[at] += step * line[at];
    found += gradient[at] * line[at];
    size += gradient[at] * gradient[at];
  }
  const Row after = test.reference(moved);
  for (size_t at = 0; at < after.size(); ++at) {
    wanted += shares[at] * (after[at] - expected[at]) / step;
  }
  expect(std::abs(found - wanted) < 1e-4 * std::sqrt(size), "the gradient of " + test.name());
}

void check_int8(Index inputs, Index neurons, Index rows) {
  Network network(inputs, {{.kind = Kind::dense, .width = neurons, .quantized = true}});
  std::vector<int8_t> weights(inputs * neurons);
  std::vector<float> x(rows * inputs), found(rows * neurons), ones(inputs + neurons, 1);
  for (Index at = 0; at < inputs * neurons; ++at)
    weights[at] = static_cast<int8_t>(at * 37 % 255 - 127);
  for (Index at = 0; at < rows * inputs; ++at) x[at] = static_cast<float>(at * 29 % 127);
  network.set_quantized(network.plan.operations[0], weights.data(), ones.data(), ones.data(),
                        ones.data(), ones.data());
  predict(network, network.plan, matrix_of(x, inputs), {0, rows}, found.data(), 0);
  std::vector<float> wanted(found.size(), 1);
  for (Index at = 0; at < rows * neurons * inputs; ++at) {
    const Index output = at / inputs, input = at % inputs;
    wanted[output] +=
        (x[output / neurons * inputs + input] + 1) * weights[input * neurons + output % neurons];
  }
  expect(found == wanted, "the sums in int8");
}

// Returns the weights after some steps of Adam.
std::vector<float> check_training(Case test, int threads) {
  test.load();
  std::vector<float> labels;
  for (Index row = 0; row < test.rows; ++row) labels.push_back(test.x[row * test.inputs] > 0);
  const Row probabilities = test.reference(Row(test.weights.begin(), test.weights.end()));
  double wanted = 0;
  for (Index row = 0; row < test.rows; ++row) {
    wanted -=
        std::log(probabilities[row * test.classes + static_cast<Index>(labels[row])]) / test.rows;
  }
  Objective objective{};
  objective.loss = math::Losses::find("cross_entropy");
  objective.parameters = {0};
  objective.skips_last_layer = true;
  const OptimizerConfig adam{math::Optimizers::find("adam"), 0.01, 0.9, 0.999, 1e-8};
  const Data data{matrix_of(test.x, test.inputs), matrix_of(labels, 1), {}};
  ManualLoop manual(test.network);
  double loss = manual.step(test.network.plan, objective, adam, 1, 0, data, {}, threads);
  expect(std::abs(loss - wanted) < 1e-5, "the first loss of " + test.name());
  for (int step = 0; step < 20; ++step)
    loss = manual.step(test.network.plan, objective, adam, 1, 0, data, {}, threads);
  expect(loss < wanted / 2, "the last loss of " + test.name());
  test.network.unpack(test.network.plane(Plane::weights), test.network.all_tensors(),
                      test.weights.data());
  return test.weights;
}

}  // namespace

int main() {
  for (const Kernels* kernels : usable_kernels()) {
    choose_kernels(kernels->name);
    for (const auto& activation : activations) check_passes({5, 19, 3, 21, activation.first});
    // On and around the edges of vectors, micro-tiles and tiles.
    for (const Index width : {1, 3, 4, 5, 8, 12, 13, 17, 49, 130}) {
      for (const Index rows : {1, 2, 3, 5, 12, 13, 50, 131}) {
        check_passes({width, 134 - width, 2 + width / 3, rows, rows % 2 ? "relu" : "tanh"});
      }
    }
    for (const Index width : {24, 200}) {
      expect(check_training({width, width, 3, 200, "relu"}, 1) ==
                 check_training({width, width, 3, 200, "relu"}, 3),
             "the same bits on any number of threads");
    }
    for (const Index rows : {1, 2, 50}) check_int8(37, 21, rows);
    const volatile float smallest = FLT_MIN;
    expect(smallest / 2 > 0, "denormals are back after training");
  }
  std::printf("%d checks, %d failed\n", checks, failures);
  return failures > 0;
}
