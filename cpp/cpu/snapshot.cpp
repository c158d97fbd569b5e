#include "cpu/snapshot.h"

namespace scarecrow::cpu {
namespace {

std::vector<float> read(const Network& network, Plane which) {
  std::vector<float> plane(network.plane(which) ? network.plan.plane_size : 0);
  for (Index tensor = 0; !plane.empty() && tensor < std::ssize(network.tensors); ++tensor) {
    network.unpack(network.plane(which), {tensor, tensor + 1},
                   &plane[network.plan.tensors[tensor].offset]);
  }
  return plane;
}

void write(Network& network, Plane which, const std::vector<float>& plane) {
  for (Index tensor = 0; !plane.empty() && tensor < std::ssize(network.tensors); ++tensor) {
    network.pack(&plane[network.plan.tensors[tensor].offset], {tensor, tensor + 1},
                 network.create(which));
  }
}

}  // namespace

StateSnapshot weights_snapshot(const Network& network) {
  StateSnapshot snapshot;
  snapshot.weights = read(network, Plane::weights);
  snapshot.tensors = network.tensors;
  snapshot.progress = network.progress;
  snapshot.input_scaling = network.input_scaling.view();
  snapshot.target_scaling = network.target_scaling.view();
  return snapshot;
}

StateSnapshot make_snapshot(Network& network, const OptimizerConfig& optimizer) {
  network.use_optimizer(optimizer.kind);
  StateSnapshot snapshot = weights_snapshot(network);
  for (int plane = 0; plane < math::max_state_planes; ++plane) {
    snapshot.state[plane] = read(network, state_plane(plane));
  }
  snapshot.best = read(network, Plane::best);
  return snapshot;
}

void load_snapshot(Network& network, const OptimizerConfig& optimizer,
                   const StateSnapshot& snapshot) {
  network.use_optimizer(optimizer.kind);
  write(network, Plane::weights, snapshot.weights);
  for (int plane = 0; plane < math::max_state_planes; ++plane) {
    write(network, state_plane(plane), snapshot.state[plane]);
  }
  write(network, Plane::best, snapshot.best);
  for (size_t tensor = 0; tensor < snapshot.tensors.size(); ++tensor) {
    network.tensors[tensor].updates = snapshot.tensors[tensor].updates;
  }
  network.progress = snapshot.progress;
  network.history.insert(network.history.end(), snapshot.new_history.begin(),
                         snapshot.new_history.end());
  write(network, Plane::backup, snapshot.backup);
  if (!snapshot.backup.empty()) network.restore(Plane::backup);
}

}  // namespace scarecrow::cpu
