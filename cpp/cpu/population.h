// Many runs on one set of threads.
//
// While there are runs enough, each thread advances one alone, with no waiting on others. Once runs
// are fewer than threads, each gets a team.
#pragma once

#include <deque>
#include <mutex>

#include "cpu/session.h"

namespace scarecrow::cpu {

class Member {
 public:
  virtual ~Member() = default;

  // Roughly, in multiply-adds.
  virtual double work_left() const = 0;
  virtual int most_workers() const = 0;
  virtual Pause advance(Team& team, double seconds) = 0;
};

class Population {
 public:
  // `threads` is 0 for the default.
  Population(std::vector<Member*> members, int threads);

  // Returns within about `seconds`, and sooner when a member needs the caller.
  void advance(double seconds);

  // The members that have paused for any reason but time since the last call.
  std::vector<Index> take_paused();
  // Lets a paused member go on.
  void readmit(Index member);

 private:
  std::vector<int> team_sizes() const;
  std::optional<Index> take(std::optional<Index> only);
  bool settle(Index member, Pause pause);

  const std::vector<Member*> members_;
  const int threads_;
  std::mutex mutex_;
  std::deque<Index> waiting_;  // started ones first, then the longest
  std::vector<Index> paused_;
};

}  // namespace scarecrow::cpu
