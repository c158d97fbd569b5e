// The seam to an engine on another device, which lives in a library of its own.
#pragma once

#include <memory>
#include <new>
#include <string>

#include "core/pass.h"
#include "core/run.h"

namespace scarecrow {

// A network's state on its way to or from a device. Planes hold each tensor row-major at its offset
// in the plan, and are empty if the network has no such plane.
struct NetworkImage {
  std::vector<float> weights, moments[math::most_moments], best;
  std::vector<float> backup;  // only from a run that has diverged
  std::vector<TensorState> tensors;
  Progress progress;
  Scaling input_scaling, target_scaling;  // only to the device
  std::vector<double> new_history;        // only from it: the lines since the last image
};

// Runs that share a device and its copy of the data. From `load` on, a run's state is on the device
// alone. See cpu::Session for what the pauses ask.
class Fleet {
 public:
  virtual ~Fleet() = default;

  virtual void load(Index run, const NetworkImage& image) = 0;
  virtual NetworkImage save(Index run) = 0;
  virtual void set_factors(Index run, const Factors& factors) = 0;

  // Advances the runs that have been admitted, for about `seconds`. Returns those that paused for
  // any reason but time; they wait to be admitted again.
  virtual std::vector<Index> advance(bool pauses_after_epochs, double seconds) = 0;
  virtual void admit(Index run) = 0;

  // False once a launch has failed, after which no state can be trusted.
  virtual bool sound() const = 0;
  virtual Pause pause(Index run) const = 0;
  virtual const Progress& progress(Index run) const = 0;
  virtual std::span<const double> latest_scores(Index run) const = 0;

  // `rows` may be null.
  virtual void preview_batch(Index run, Index* rows, float* outputs) = 0;
  virtual void give_gradient(Index run, double loss, const float* gradient) = 0;
  virtual void give_validation_loss(Index run, double loss) = 0;
};

// Failures are DeviceMemoryError or std::runtime_error.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual std::unique_ptr<Fleet> open(std::vector<Order> orders) const = 0;
};

// Reaches Python as a MemoryError with this message.
struct DeviceMemoryError : std::bad_alloc {
  explicit DeviceMemoryError(std::string text) : message(std::move(text)) {}
  const char* what() const noexcept override { return message.c_str(); }

  std::string message;
};

// What the library exports under this name. It throws if there is no usable device.
constexpr const char* device_entry_point = "scarecrow_open_device";
using OpenDevice = Device* (*)();

}  // namespace scarecrow
