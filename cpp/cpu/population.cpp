#include "cpu/population.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

namespace scarecrow::cpu {

Population::Population(std::vector<Runnable*> runs, int threads)
    : runs_(std::move(runs)),
      threads_(threads > 0 ? threads : default_threads()),
      waiting_(runs_.size()) {
  std::iota(waiting_.begin(), waiting_.end(), 0);
  std::ranges::stable_sort(waiting_, std::greater{},
                           [&](Index run) { return runs_[run]->work_left(); });
}

std::vector<Index> Population::take_paused() { return std::exchange(paused_, {}); }

void Population::enqueue(Index run) { waiting_.push_front(run); }

// With threads to spare, team i takes waiting run i, and each spare thread joins the busiest.
std::vector<int> Population::team_sizes() const {
  std::vector<int> sizes(min(std::ssize(waiting_), threads_), 1);
  for (Index spare = threads_ - std::ssize(sizes); spare > 0; --spare) {
    int* busiest = nullptr;
    double max_work = 0;
    for (size_t team = 0; team < sizes.size(); ++team) {
      const Runnable& run = *runs_[waiting_[team]];
      const double work = run.work_left() / sizes[team];
      if (sizes[team] >= run.max_workers() || work <= max_work) continue;
      busiest = &sizes[team];
      max_work = work;
    }
    if (busiest) ++*busiest;
  }
  return sizes;
}

// Finishing a run before starting the next keeps few in memory. Near the end that would leave
// cores idle, so the last ones take turns and finish together.
std::optional<Index> Population::take(std::optional<Index> only) {
  const std::lock_guard lock(mutex_);
  auto chosen = waiting_.begin();
  if (only) {
    chosen = std::ranges::find(waiting_, *only);
  } else if (std::ssize(waiting_) <= 2 * threads_) {
    chosen =
        std::ranges::max_element(waiting_, {}, [&](Index run) { return runs_[run]->work_left(); });
  }
  if (chosen == waiting_.end()) return {};
  const Index run = *chosen;
  waiting_.erase(chosen);
  return run;
}

// Returns false if the run needs an answer from the caller, for which all teams must return.
bool Population::requeue(Index run, Pause pause) {
  const std::lock_guard lock(mutex_);
  if (pause == Pause::time) {
    waiting_.push_front(run);
    return true;
  }
  paused_.push_back(run);
  return pause == Pause::finished || pause == Pause::diverged;
}

void Population::advance(double seconds) {
  if (waiting_.empty()) return;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const std::vector<int> sizes = team_sizes();
  const std::vector<Index> first(waiting_.begin(), waiting_.begin() + std::ssize(sizes));
  const bool dedicated = std::ssize(waiting_) < threads_;
  std::atomic<bool> stopping{false};

  Team::run_several(threads_, sizes, [&](Team& team, int number) {
    // However this team exits, the others stop too, so that the caller can answer or regroup them.
    struct StopAll {
      std::atomic<bool>& stopping;
      ~StopAll() { stopping = true; }
    } stop_all{stopping};
    do {
      const std::optional<Index> run =
          take(dedicated ? std::optional(first[number]) : std::nullopt);
      if (!run || !requeue(*run, runs_[*run]->advance(team, tuning::turn_seconds))) return;
    } while (!stopping && std::chrono::steady_clock::now() < end);
  });
}

}  // namespace scarecrow::cpu
