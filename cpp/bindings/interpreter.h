// Sharing the process with the Python interpreter: its lock, its signals, and its other threads.
#pragma once

#include <pybind11/pybind11.h>

#include <exception>
#include <mutex>

#include "core/index.h"

namespace scarecrow::bindings {

namespace py = pybind11;

// `names` are those of the enumerators, in order.
template <class Enum>
void bind_enum(py::module_& module, const char* name, std::initializer_list<const char*> names) {
  py::enum_<Enum> bound(module, name);
  for (int value = 0; const char* each : names) bound.value(each, static_cast<Enum>(value++));
}

// Below this many multiply-adds, giving up the GIL costs more than it lets other threads gain.
constexpr Index brief_work = 300'000;

// Not py::gil_scoped_release: Python ends a daemon thread by unwinding it where it asks for the
// GIL, and unwinding out of a destructor would abort the process.
template <class Body>
void without_gil(const Body& body, Index work = brief_work) {
  if (work < brief_work) return body();
  std::exception_ptr failure;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    body();
  } catch (...) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (failure) std::rethrow_exception(failure);
}

// Nobody waits for a lock while holding the GIL, so the two cannot deadlock.
template <class Lock>
Lock acquire(typename Lock::mutex_type& mutex) {
  Lock lock(mutex, std::try_to_lock);
  if (!lock) without_gil([&] { lock.lock(); });
  return lock;
}

inline void raise_if_interrupted() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// Calls `body(range)` over [0, count) without the GIL, looking for Ctrl-C every 50 ms or so.
template <class Body>
void in_slices(Index count, Index work_each, const Body& body) {
  constexpr Index slice_work = Index{1} << 31;
  if (count * work_each <= slice_work) {
    return without_gil([&] { body(Range{0, count}); }, count * work_each);
  }
  for_each_range({0, count}, round_up(divide_up(slice_work, work_each), 96), [&](Range part) {
    without_gil([&] { body(part); });
    raise_if_interrupted();
  });
}

}  // namespace scarecrow::bindings
