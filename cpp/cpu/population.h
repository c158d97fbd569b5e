// Many runs on one set of threads.
//
// While there are runs enough, each thread advances one alone, with no waiting on others. Once runs
// are fewer than threads, each gets a team.
#pragma once

#include <deque>
#include <mutex>

#include "cpu/session.h"

namespace scarecrow::cpu {

class Runnable {
 public:
  virtual ~Runnable() = default;

  // Roughly, in multiply-adds.
  virtual double work_left() const = 0;
  virtual int max_workers() const = 0;
  virtual Pause advance(Team& team, double seconds) = 0;
};

class Population {
 public:
  // `threads` is 0 for the default.
  Population(std::vector<Runnable*> runs, int threads);

  // Returns within about `seconds`, and sooner when a run needs the caller.
  void advance(double seconds);

  // The runs that have paused for any reason but time since the last call.
  std::vector<Index> take_paused();
  // Lets a paused run go on.
  void enqueue(Index run);

 private:
  std::vector<int> team_sizes() const;
  std::optional<Index> take(std::optional<Index> only);
  bool requeue(Index run, Pause pause);

  const std::vector<Runnable*> runs_;
  const int threads_;
  std::mutex mutex_;
  std::deque<Index> waiting_;  // started ones first, then the longest
  std::vector<Index> paused_;
};

}  // namespace scarecrow::cpu
