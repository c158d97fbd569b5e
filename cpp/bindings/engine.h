// A network as Python holds it.
#pragma once

#include <functional>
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

  // While a run on a device is paused, only its progress and history may be here. This fetches the
  // rest, for whoever first takes a lock.
  std::function<void()> fetch_planes;

  // The weights on the device that last predicted, and the revision that they are of.
  struct {
    std::shared_ptr<const Predictor> predictor;
    const Device* device = nullptr;
    Index revision = 0;
  } uploaded;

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

  auto reading_progress() const {
    return acquire<std::shared_lock<std::shared_mutex>>(guard_.mutex);
  }
  auto reading() const { return catch_up(), reading_progress(); }
  WriteLock writing() { return catch_up(), WriteLock{*this, false, true}; }
  WriteLock changing_weights() { return catch_up(), receiving(); }
  WriteLock receiving() { return {*this, true, true}; }
  WriteLock changing_weights_without_gil() { return {*this, true, false}; }

  Index inputs() const { return network.plan.input().width; }
  Index outputs() const { return network.plan.output().width; }

 private:
  void catch_up() const {
    if (const auto fetch = fetch_planes) fetch();  // a copy, since the call clears it
  }

  mutable ForkSafeMutex guard_;
};

// Like `in_slices`, with each slice shared among up to `threads`. `body` must not throw.
template <class Body>
void in_parallel(Index count, Index work_each, int threads, const Body& body) {
  in_slices(count, work_each, [&](Range slice) {
    const auto size = cpu::TeamSize::for_one_call(threads, slice.size() * work_each);
    if (size.workers == 1) return body(slice);
    const Index parts = min(slice.size(), cpu::tuning::items_per_worker * size.workers);
    cpu::Team::run(size, [&](cpu::Team& team) {
      team.for_each(parts, [&](Index item, int) {
        const Range part = partition(slice.size(), parts, item);
        body(Range{slice.begin + part.begin, slice.begin + part.end});
      });
    });
  });
}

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
void bind_text(py::module_& module);
void bind_device(py::module_& module);

}  // namespace scarecrow::bindings
