#include "cpu/pacer.h"

#include <algorithm>
#include <utility>

namespace scarecrow::cpu {

void Pacer::resume(Team& team) {
  team.rest(alone_);
  step_start_ = Clock::now();
}

void Pacer::after_step(Team& team, Index work) {
  const Clock::time_point now = Clock::now(), start = std::exchange(step_start_, now);
  // A lap's first step moves data between caches, and is not counted.
  if (lap_steps_++ == 0) return;
  lap_seconds_ += std::chrono::duration<double>(now - start).count();
  lap_work_ += work;
  if (lap_steps_ < 4 || lap_work_ < 20'000'000) return;

  const double seconds = std::exchange(lap_seconds_, 0);
  const double speed = static_cast<double>(std::exchange(lap_work_, 0)) / seconds;
  lap_steps_ = 0;
  if (!trying_) {
    settled_speed_ = speed;
    seconds_to_trial_ -= seconds;
    trying_ = seconds_to_trial_ <= 0;
    alone_ ^= trying_;
  } else {
    // A trial that lost time is not repeated until that is under 1% of the run. One that won is
    // checked soon, since the lap before it may merely have been interrupted.
    const double lost = seconds * (1 - speed / settled_speed_);
    trying_ = false;
    alone_ ^= lost > 0;
    seconds_to_trial_ = std::clamp(150 * lost, 0.002, 0.2);
  }
  team.rest(alone_);
}

}  // namespace scarecrow::cpu
