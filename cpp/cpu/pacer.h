// Finds how many of a team's workers take a short step fastest.
//
// Whether sharing a short step pays depends on where the threads happen to run: a cache line takes
// five times as long to cross between chiplets as within one, and the system moves threads as it
// likes. So half or twice as many are timed now and then. No result depends on who does the work.
#pragma once

#include <algorithm>
#include <chrono>
#include <climits>
#include <utility>

#include "cpu/team.h"

namespace scarecrow::cpu {

class Pacer {
 public:
  // Call these before any unbroken series of steps, and after each step.
  void resume(Team& team) {
    team.set_size(size_);
    size_ = team.size();
    step_start_ = Clock::now();
  }

  void after_step(Team& team, Index work) {
    const Clock::time_point now = Clock::now(), start = std::exchange(step_start_, now);
    // A lap's first step moves data between caches, and is not counted.
    if (lap_steps_++ == 0) return;
    lap_seconds_ += std::chrono::duration<double>(now - start).count();
    lap_work_ += work;
    if (lap_steps_ < tuning::min_lap_steps || lap_work_ < tuning::min_lap_work) return;

    const double seconds = std::exchange(lap_seconds_, 0);
    const double speed = static_cast<double>(std::exchange(lap_work_, 0)) / seconds;
    lap_steps_ = 0;
    if (!trying_) {
      baseline_speed_ = speed;
      seconds_to_trial_ -= seconds;
      trying_ = seconds_to_trial_ <= 0;
      if (trying_) usual_size_ = std::exchange(size_, trial_size(team));
    } else {
      // A trial that won is checked again soon, since the lap before it may have been interrupted.
      const double lost = seconds * (1 - speed / baseline_speed_);
      trying_ = false;
      if (lost > 0) size_ = usual_size_;
      grows_ ^= lost > 0;
      seconds_to_trial_ = std::clamp(tuning::trial_backoff * lost, tuning::min_trial_interval,
                                     tuning::max_trial_interval);
    }
    team.set_size(size_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  // It goes on in the direction that last won, and turns round at either end.
  int trial_size(const Team& team) {
    if (size_ == 1 || size_ >= team.max_size()) grows_ = size_ == 1;
    return grows_ ? std::min(2 * size_, team.max_size()) : (size_ + 1) / 2;
  }

  int size_ = INT_MAX, usual_size_ = 1;
  bool trying_ = false, grows_ = false;
  double baseline_speed_ = 0;  // work a second, at the usual size
  double seconds_to_trial_ = tuning::min_trial_interval;
  Clock::time_point step_start_;
  double lap_seconds_ = 0;
  Index lap_steps_ = 0, lap_work_ = 0;
};

}  // namespace scarecrow::cpu
