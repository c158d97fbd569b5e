// A network as Python holds it.
#pragma once

#include <shared_mutex>

#include "bindings/arrays.h"
#include "cpu/manual_loop.h"

namespace scarecrow::bindings {

struct Engine {
  Engine(Index inputs, std::vector<LayerSpec> layers) : network(inputs, std::move(layers)) {}

  cpu::Network network;
  cpu::ManualLoop manual{network};
  Index revision = 0;  // goes up whenever the weights may have changed
  Index writes = 0;    // and whenever anything may have

  auto reading() const { return acquire<std::shared_lock<std::shared_mutex>>(mutex_); }
  auto writing() {
    auto lock = acquire<std::unique_lock<std::shared_mutex>>(mutex_);
    ++writes;
    return lock;
  }
  auto changing_weights() {
    auto lock = writing();
    ++revision;
    return lock;
  }
  auto changing_weights_without_gil() {
    std::unique_lock lock(mutex_);
    ++revision;
    return lock;
  }

  Index inputs() const { return network.plan.input().width; }
  Index outputs() const { return network.plan.output().width; }

 private:
  mutable std::shared_mutex mutex_;
};

// Raises ValueError if the registry has no such entry.
template <class Registry>
int position_in(const std::string& name) {
  const int position = Registry::find(name);
  if (position < 0) throw py::value_error("The engine has nothing named '" + name + "'.");
  return position;
}

// Each adds some of the module's contents.
void bind_state(py::class_<Engine>& engine);
void bind_calls(py::class_<Engine>& engine);
void bind_settings(py::module_& module);
void bind_session(py::module_& module);
void bind_device(py::module_& module);

}  // namespace scarecrow::bindings
