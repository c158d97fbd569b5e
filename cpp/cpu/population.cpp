#include "cpu/population.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

namespace scarecrow::cpu {
namespace {

// Long enough to hide the cost of changing members, and short enough to share out the last ones.
constexpr double turn_seconds = 0.001;

}  // namespace

Population::Population(std::vector<Member*> members, int threads)
    : members_(std::move(members)),
      threads_(threads > 0 ? threads : default_threads()),
      waiting_(members_.size()) {
  std::iota(waiting_.begin(), waiting_.end(), 0);
  std::ranges::stable_sort(waiting_, std::greater{},
                           [&](Index member) { return members_[member]->work_left(); });
}

std::vector<Index> Population::take_paused() { return std::exchange(paused_, {}); }

void Population::readmit(Index member) { waiting_.push_front(member); }

// With threads to spare, team i is for waiting member i, and each spare thread goes where there is
// most work for it.
std::vector<int> Population::team_sizes() const {
  std::vector<int> sizes(least(std::ssize(waiting_), threads_), 1);
  for (Index spare = threads_ - std::ssize(sizes); spare > 0; --spare) {
    int* neediest = nullptr;
    double most_work = 0;
    for (size_t team = 0; team < sizes.size(); ++team) {
      const Member& member = *members_[waiting_[team]];
      const double work = member.work_left() / sizes[team];
      if (sizes[team] >= member.most_workers() || work <= most_work) continue;
      neediest = &sizes[team];
      most_work = work;
    }
    if (neediest) ++*neediest;
  }
  return sizes;
}

// Finishing a member before starting the next keeps few in memory. Near the end that would leave
// cores idle, so the last ones take turns and finish together.
std::optional<Index> Population::take(std::optional<Index> only) {
  const std::lock_guard lock(mutex_);
  auto chosen = waiting_.begin();
  if (only) {
    chosen = std::ranges::find(waiting_, *only);
  } else if (std::ssize(waiting_) <= 2 * threads_) {
    chosen = std::ranges::max_element(waiting_, {},
                                      [&](Index member) { return members_[member]->work_left(); });
  }
  if (chosen == waiting_.end()) return {};
  const Index member = *chosen;
  waiting_.erase(chosen);
  return member;
}

// Returns whether the others can go on without the caller hearing of this.
bool Population::settle(Index member, Pause pause) {
  const std::lock_guard lock(mutex_);
  if (pause == Pause::time) {
    waiting_.push_front(member);
    return true;
  }
  paused_.push_back(member);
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
    // However this team leaves, the rest should come back too: for Python, or to be regrouped.
    struct Recall {
      std::atomic<bool>& stopping;
      ~Recall() { stopping = true; }
    } recall{stopping};
    do {
      const std::optional<Index> member =
          take(dedicated ? std::optional(first[number]) : std::nullopt);
      if (!member || !settle(*member, members_[*member]->advance(team, turn_seconds))) return;
    } while (!stopping && std::chrono::steady_clock::now() < end);
  });
}

}  // namespace scarecrow::cpu
