// The seam to an engine on another device, which lives in a library of its own.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/run.h"

namespace scarecrow {

// Parallel arrays with a float for each parameter. Only the weights always exist. The optimizer's
// planes start at `state`, in the order in which it declares them.
struct Plane {
  enum : int { backup, weights, best, average, state, count = state + math::max_state_planes };
};

// A network's state on its way to or from a device.
struct StateSnapshot {
  // Each tensor is row-major at its offset in the plan. Only a run that has diverged has a backup.
  std::vector<float> planes[Plane::count];
  std::vector<TensorState> tensors;
  Progress progress;
  Scaling input_scaling, target_scaling;  // only to the device
  std::vector<double> new_history;        // only from it: the rows since the last snapshot
};

// Runs that share a device and its copy of the data. From `load` on, a run's state lives there.
class DeviceRuns {
 public:
  virtual ~DeviceRuns() = default;

  virtual void load(Index run, const StateSnapshot& snapshot) = 0;
  // Without its planes, a snapshot has only the progress and the history, and costs no transfer.
  virtual StateSnapshot save(Index run, bool with_planes) = 0;
  virtual void set_factors(Index run, const Factors& factors) = 0;

  // Advances the queued runs for about `seconds`. Returns those that paused for any reason but
  // time; they leave the queue.
  virtual std::vector<Index> advance(bool pauses_after_epochs, double seconds) = 0;
  virtual void enqueue(Index run) = 0;

  // False once a launch or a transfer has failed, after which no state can be trusted.
  virtual bool healthy() const = 0;
  // The host's copy. Changes to it reach the device with the next `advance`.
  virtual EpochLoop& loop(Index run) = 0;
  virtual const Progress& progress(Index run) const = 0;
  virtual std::span<const double> latest_scores(Index run) const = 0;

  // For an external loss. Both arrays are [batch rows, outputs].
  virtual void read_batch_outputs(Index run, float* outputs) = 0;
  virtual void write_output_gradient(Index run, const float* gradient) = 0;
  // Of a `gradient_only` run that has finished: tensor after tensor, with no padding.
  virtual void read_gradient(Index run, float* flat) = 0;
};

// Holds a network's weights on a device. Several threads may use it at once.
class Predictor {
 public:
  virtual ~Predictor() = default;

  // Writes the outputs of as many of the first rows as fit a tile, and returns how many that is.
  virtual Index predict(const Matrix& inputs, float* outputs, bool bfloat16) const = 0;
};

// Failures are DeviceMemoryError or std::runtime_error.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::unique_ptr<DeviceRuns> open(std::vector<RunConfig> configs) const = 0;
  // The plan must outlive the predictor.
  virtual std::unique_ptr<Predictor> predictor(const Plan& plan,
                                               const StateSnapshot& snapshot) const = 0;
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
