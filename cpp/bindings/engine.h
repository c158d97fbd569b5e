// A network as Python holds it.
#pragma once

#include <shared_mutex>

#include "bindings/arrays.h"
#include "bindings/forking.h"
#include "cpu/manual_loop.h"

namespace scarecrow::bindings {

struct Engine {
  Engine(Index inputs, std::vector<LayerSpec> layers) : network(inputs, std::move(layers)) {}

  cpu::Network network;
  cpu::ManualLoop manual{network};
  Index revision = 0;  // goes up whenever the weights may have changed
  Index writes = 0;    // and whenever anything may have

  struct WriteLock {
    std::unique_lock<std::shared_mutex> lock;
    ChangeInProgress change;

    WriteLock(Engine& engine, bool changes_weights, bool holds_gil)
        : lock(holds_gil ? acquire<decltype(lock)>(engine.guard_.mutex)
                         : std::unique_lock(engine.guard_.mutex)),
          change(holds_gil) {
      engine.writes += holds_gil;
      engine.revision += changes_weights;
    }
  };

  auto reading() const { return acquire<std::shared_lock<std::shared_mutex>>(guard_.mutex); }
  WriteLock writing() { return {*this, false, true}; }
  WriteLock changing_weights() { return {*this, true, true}; }
  WriteLock changing_weights_without_gil() { return {*this, true, false}; }

  Index inputs() const { return network.plan.input().width; }
  Index outputs() const { return network.plan.output().width; }

 private:
  mutable ForkSafeMutex guard_;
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
void bind_decimals(py::module_& module);
void bind_encoding(py::module_& module);
void bind_device(py::module_& module);

}  // namespace scarecrow::bindings
