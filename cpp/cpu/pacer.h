// Makes a team serial while its leader alone is faster.
//
// Whether sharing a short step pays depends on where the threads happen to run: a cache line takes
// five times as long to cross between chiplets as within one, and the system moves threads as it
// likes. So the other mode is timed now and then. No result depends on who does the work.
#pragma once

#include <chrono>

#include "cpu/team.h"

namespace scarecrow::cpu {

class Pacer {
 public:
  // Call these before any unbroken run of steps, and after each step.
  void resume(Team& team);
  void after_step(Team& team, Index work);

 private:
  using Clock = std::chrono::steady_clock;

  bool serial_ = false, trying_ = false;
  double baseline_speed_ = 0;  // work a second, in the mode that is not on trial
  double seconds_to_trial_ = tuning::min_trial_interval;
  Clock::time_point step_start_;
  double lap_seconds_ = 0;
  Index lap_steps_ = 0, lap_work_ = 0;
};

}  // namespace scarecrow::cpu
