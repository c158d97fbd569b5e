#include "cpu/image.h"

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

NetworkImage weights_image(const Network& network) {
  NetworkImage image;
  image.weights = read(network, Plane::weights);
  image.tensors = network.tensors;
  image.input_scaling = network.input_scaling.view();
  image.target_scaling = network.target_scaling.view();
  return image;
}

NetworkImage make_image(Network& network, const Rule& rule) {
  network.adopt(rule.formula);
  NetworkImage image = weights_image(network);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    image.moments[moment] = read(network, moment_plane(moment));
  }
  image.best = read(network, Plane::best);
  image.progress = network.progress;
  return image;
}

void take_image(Network& network, const Rule& rule, const NetworkImage& image) {
  network.adopt(rule.formula);
  write(network, Plane::weights, image.weights);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    write(network, moment_plane(moment), image.moments[moment]);
  }
  write(network, Plane::best, image.best);
  for (size_t tensor = 0; tensor < image.tensors.size(); ++tensor) {
    network.tensors[tensor].updates = image.tensors[tensor].updates;
  }
  network.progress = image.progress;
  network.history.insert(network.history.end(), image.new_history.begin(), image.new_history.end());
  write(network, Plane::backup, image.backup);
  if (!image.backup.empty()) network.restore(Plane::backup);
}

}  // namespace scarecrow::cpu
