// The machine's multiply-add peak, and how much of it each part of an Adam step reaches.
//
// Then a model of a step on more cores than the machine has.
//
//   kernel_benchmark [workload or instruction set ...]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <set>
#include <string>

#include "core/ops/registry.h"
#include "cpu/dispatch.h"
#include "cpu/session.h"
#include "math/losses.h"

namespace {

using namespace scarecrow;
using namespace scarecrow::cpu;

struct Workload {
  std::string name;
  std::vector<Index> widths;
  Index batch, rows;
};

const Workload workloads[] = {
    {"iris", {4, 10, 3}, 32, 128},
    {"titanic", {12, 32, 2}, 32, 1280},
    {"colour", {3, 64, 32, 16, 2}, 300, 1500},
    {"default", {20, 100, 5}, 200, 20000},
    {"table", {54, 256, 256, 7}, 256, 20480},
    {"mnist", {784, 256, 128, 10}, 128, 12800},
    {"wide", {1024, 1024, 1024, 10}, 512, 5120},
};

// Seconds a call: the best of several runs of about 50 ms.
template <class Body>
double best_time(const Body& body) {
  using Clock = std::chrono::steady_clock;
  double best = INFINITY;
  for (Index run = 0, calls = 1; run < 8; ++run) {
    const auto start = Clock::now();
    for (Index call = 0; call < calls; ++call) body();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count() / calls);
    calls = max(1, static_cast<Index>(0.05 / best));
  }
  return best;
}

// One core's operations a second.
double measure_peak(const Kernels& kernels) {
  constexpr Index rounds = 100'000;
  return kernels.run_peak_loop(rounds) / best_time([&] { kernels.run_peak_loop(rounds); });
}

std::vector<LayerSpec> classifier(const Workload& workload) {
  std::vector<LayerSpec> layers;
  for (size_t layer = 1; layer < workload.widths.size(); ++layer) {
    const Index width = workload.widths[layer];
    layers.push_back({.kind = Kind::dense, .width = width, .has_bias = true});
    layers.push_back({.width = width, .epilogue = {.activation = math::relu}});
  }
  layers.back() = {.kind = ops::kind_of<ops::Softmax>, .width = workload.widths.back()};
  return layers;
}

std::vector<float> normal_values(Index count, float deviation) {
  std::mt19937 random;
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// A step's seconds on `threads` cores, as far as its schedule decides them. Every item is timed on
// this core, at its best over many steps, and goes to the worker that is free first. Each round
// costs a join, and whatever happens between rounds is serial. Memory traffic between cores is left
// out.
double modelled_step(Network& network, const RunConfig& config, int threads) {
  using Clock = std::chrono::steady_clock;
  constexpr double join_seconds = 1e-6;
  const int workers = Session::team_size_for(network.plan, config.batch_rows(), threads).workers;
  Stepper stepper(network, network.plan, config.batch_rows(), workers);
  Pass pass = forward_pass(network, network.plan, config.training.data);
  add_objective(pass, network.plan, config.objective);
  stepper.prepare(pass);

  std::vector<std::vector<double>> rounds;
  size_t round = 0;
  double serial = INFINITY, in_items = 0;
  const auto seconds_of = [](const auto& body) {
    const auto start = Clock::now();
    body();
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  const auto run_round = [&](Index count, Team::Work work) {
    if (round == rounds.size()) rounds.emplace_back(count, INFINITY);
    in_items += seconds_of([&] {
      for (Index item = 0; double& best : rounds[round++]) {
        best = std::min(best, seconds_of([&] { work(item++, 0); }));
      }
    });
  };
  const auto lead = [&](Team& team) {
    best_time([&] {
      round = 0;
      in_items = 0;
      const double whole = seconds_of([&] {
        stepper.begin_batch();
        stepper.add(team, pass, {0, config.batch_rows()});
        stepper.update(team, config.optimizer, {.rate = 0}, false);
      });
      serial = std::min(serial, whole - in_items);
    });
  };
  Team::simulate(workers, FunctionRef<Index, Team::Work>(&run_round), FunctionRef<Team&>(&lead));

  for (const std::vector<double>& items : rounds) {
    std::vector<double> busy(workers);
    for (const double seconds : items) *std::ranges::min_element(busy) += seconds;
    serial += std::ranges::max(busy) + join_seconds;
  }
  return serial;
}

// With no threads, it prints the model's speed-ups.
void report(const Workload& workload, int threads, double peak) {
  const std::vector<Index>& widths = workload.widths;
  const Index batch = workload.batch, rows = workload.rows;
  Network network(widths.front(), classifier(workload));
  const Plan& plan = network.plan;
  const Index parameters = network.count_parameters(network.all_tensors());
  network.pack(normal_values(parameters, 0.03f).data(), network.all_tensors(),
               network.plane(Plane::weights));
  const std::vector<float> inputs = normal_values(rows * widths.front(), 1);
  std::vector<float> classes(rows);
  for (Index row = 0; row < rows; ++row) classes[row] = static_cast<float>(row % widths.back());
  const auto matrix = [&](const std::vector<float>& cells, Index columns) {
    return Matrix{reinterpret_cast<const char*>(cells.data()), Element::float32, workload.rows,
                  columns, columns * Index{sizeof(float)}};
  };
  const Data data{matrix(inputs, widths.front()), matrix(classes, 1), {}};
  const Objective objective{.loss = math::Losses::find("cross_entropy"),
                            .parameters = {0},
                            .skips_last_layer = true,
                            .metrics = {}};
  const OptimizerConfig adam{math::Optimizers::find("adam"), 1e-4, 0.9, 0.999, 1e-8};
  EpochSettings settings;
  settings.epochs = INT64_MAX;
  settings.batch_size = batch;

  const Subset all{data, {.count = rows, .shuffle = {}}};
  const RunConfig config{&plan, objective, adam, settings, all, {}};
  if (threads == 0) {
    const double alone = modelled_step(network, config, 1);
    std::printf("%-8s", workload.name.c_str());
    for (const int cores : {8, 16, 64}) {
      std::printf(" | %5.1f", alone / modelled_step(network, config, cores));
    }
    std::printf("\n");
    return;
  }
  const TeamSize team_size = Session::team_size_for(plan, batch, threads);
  const Range first_batch{0, batch};
  Inference inference(network, plan, &objective, all, batch, team_size.workers);
  Stepper stepper(network, plan, batch, team_size.workers);
  Updater updater(network, plan);
  Session session(network, config, team_size.workers);
  double forward = 0, both = 0, update = 0, epoch = 0;
  Team::run(team_size, [&](Team& team) {
    Pass pass = forward_pass(network, plan, data);
    add_objective(pass, plan, objective);
    forward = best_time([&] {
      for_each_range(first_batch, inference.micro_batch_rows,
                     [&](Range part) { inference.run(team, part); });
    });
    stepper.prepare(pass);
    both = best_time([&] {
      stepper.begin_batch();
      stepper.add(team, pass, first_batch);
      stepper.gather_partials(team);
    });
    epoch = best_time([&] { session.advance(team, {}, true, INFINITY); });
    const Partials gradient{stepper.gradient(team)};
    update = best_time([&] { updater.update(team, adam, {.rate = 0}, false, gradient); });
  });

  // Only the matrix products count, and the first layer passes no delta back. Adam has about twelve
  // operations a parameter, two of them a root and a division.
  double weights = 0;
  for (size_t layer = 1; layer < widths.size(); ++layer)
    weights += widths[layer - 1] * widths[layer];
  const double forward_operations = 2 * weights * batch;
  const double backward_operations = 2 * forward_operations - 2.0 * widths[0] * widths[1] * batch;
  const auto column = [&](double seconds, double operations) {
    std::printf(" | %9.2f %6.1f %3.0f%%", seconds * 1e6, operations / seconds / 1e9,
                100 * operations / seconds / peak);
  };
  std::printf("%-8s", workload.name.c_str());
  column(forward, forward_operations);
  column(both - forward, backward_operations);
  column(update, 12.0 * parameters);
  column(epoch * batch / rows, forward_operations + backward_operations);
  std::printf("\n");
}

}  // namespace

int main(int count, char** arguments) {
  const std::set<std::string> asked(arguments + 1, arguments + count);
  const auto sets = usable_kernels();
  const bool all_sets =
      std::ranges::none_of(sets, [&](auto set) { return asked.contains(set->name); });
  const bool all_workloads = std::ranges::none_of(
      workloads, [&](auto& workload) { return asked.contains(workload.name); });
  for (const Kernels* kernels : sets) {
    if (!all_sets && !asked.contains(kernels->name)) continue;
    choose_kernels(kernels->name);
    const double core_peak = measure_peak(*kernels);
    for (const int threads : std::set{1, default_threads()}) {
      const double peak = threads * core_peak;
      std::printf("\n%s, threads %d: peak %.1f GFLOP/s. Microseconds, GFLOP/s, share of peak:\n",
                  kernels->name, threads, peak / 1e9);
      std::printf("%8s | %21s | %21s | %21s | %21s\n", "", "forward and loss", "backward", "update",
                  "whole step");
      for (const Workload& workload : workloads) {
        if (all_workloads || asked.contains(workload.name)) report(workload, threads, peak);
      }
    }
    std::printf("\n%s, a model and no measurement. Speed-up that the schedule allows:\n",
                kernels->name);
    std::printf("%-8s | %5d | %5d | %5d\n", "threads", 8, 16, 64);
    for (const Workload& workload : workloads) {
      if (all_workloads || asked.contains(workload.name)) report(workload, 0, 0);
    }
  }
}
