// Forking while other threads use networks. The child has none of those threads, so it must inherit
// neither a change that one had half made, nor a lock that one held.
#pragma once

#include <atomic>
#include <memory>
#include <shared_mutex>
#include <thread>
#include <unordered_set>

#include "bindings/interpreter.h"

namespace scarecrow::bindings {

// A fork waits until none of these exists, and none is made until the fork is over.
class ChangeInProgress {
 public:
  explicit ChangeInProgress(bool holds_gil) {
    for (++changes_; forks_ > 0; ++changes_) {
      --changes_;
      holds_gil ? without_gil([] { wait_for_zero(forks_); }) : wait_for_zero(forks_);
    }
  }
  ChangeInProgress(const ChangeInProgress&) = delete;
  ~ChangeInProgress() { --changes_; }

  static void before_fork() {
    ++forks_;
    if (changes_ > 0) without_gil([] { wait_for_zero(changes_); });
  }
  static void after_fork_in_parent() { --forks_; }
  static void after_fork_in_child() { forks_ = changes_ = 0; }

 private:
  static void wait_for_zero(const std::atomic<int>& count) {
    while (count > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  static inline std::atomic<int> changes_{0}, forks_{0};
};

// A mutex that is free in a forked child. It is made and destroyed under the GIL.
class ForkSafeMutex {
 public:
  ForkSafeMutex() { all_.insert(this); }
  ~ForkSafeMutex() { all_.erase(this); }

  std::shared_mutex mutex;

  static void after_fork_in_child() {
    for (ForkSafeMutex* each : all_) std::construct_at(&each->mutex);
  }

 private:
  // Never destroyed, since a network may outlive this library's statics.
  static inline auto& all_ = *new std::unordered_set<ForkSafeMutex*>;
};

// Python's hooks, because pthread_atfork's could not give up the GIL, which a change needs to end.
inline void register_fork_hooks() {
  const auto in_child = [] {
    ChangeInProgress::after_fork_in_child();
    ForkSafeMutex::after_fork_in_child();
  };
  py::module_::import("os").attr("register_at_fork")(
      py::arg("before") = py::cpp_function(ChangeInProgress::before_fork),
      py::arg("after_in_parent") = py::cpp_function(ChangeInProgress::after_fork_in_parent),
      py::arg("after_in_child") = py::cpp_function(in_child));
}

}  // namespace scarecrow::bindings
