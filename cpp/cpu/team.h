// A work-stealing team in one OpenMP region. The calling thread leads: it runs ordinary sequential
// code and hands out numbered items of work, which the others wait for.
//
// There are no barriers. The leader waits for items to be finished, not for threads to arrive, so a
// thread that the system has put to sleep holds up nothing that it has not already begun.
#pragma once

#include <atomic>
#include <numeric>
#include <span>
#include <vector>

#include "cpu/tuning.h"

namespace scarecrow::cpu {

// OpenMP's current maximum for this thread, capped by `set_thread_quota`.
int default_threads();
void set_thread_quota(int threads);
bool has_openmp();
// For tests. Returns how many items followers have taken since the last call. With `insist`, from
// now on a leader waits for a follower to finish a team's first item, however busy the machine is.
Index count_follower_items(bool insist);

// Only `workers` of a region's `threads` take part: OpenMP would recreate its threads if the region
// itself changed size.
struct TeamSize {
  int threads = 1, workers = 1;

  // As many workers as can each have `grain` of the work. `threads` is 0 for the default.
  static TeamSize sharing(int threads, Index work, Index grain) {
    if (work < 2 * grain) return {};
    if (threads == 0) threads = default_threads();
    return {threads, static_cast<int>(min(threads, work / grain))};
  }
  static TeamSize for_one_call(int threads, Index work) {
    return sharing(threads, work, tuning::grain_to_open_region);
  }
};

// A non-owning reference to a callable, which std::function would copy to the heap.
template <class... Arguments>
class FunctionRef {
 public:
  FunctionRef() = default;
  template <class Callable>
  explicit FunctionRef(Callable* callable)
      : target_(callable), call_([](const void* target, Arguments... arguments) {
          (*static_cast<const Callable*>(target))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(target_, arguments...); }

 private:
  const void* target_ = nullptr;
  void (*call_)(const void*, Arguments...) = nullptr;
};

class Team {
 public:
  // Runs `lead(team)` with denormals flushed.
  template <class Lead>
  static void run(TeamSize team_size, const Lead& lead) {
    run_several(team_size.threads, {&team_size.workers, 1}, [&](Team& team, int) { lead(team); });
  }

  // Likewise for several teams side by side, each with its own leader: `lead(team, its number)`.
  template <class Lead>
  static void run_several(int threads, std::span<const int> sizes, const Lead& lead) {
    open_region(threads, sizes, FunctionRef<Team&, int>(&lead));
  }

  // For benchmarks. Runs `lead` with a team that claims a size, but gives each round of items to
  // `run_round(count, work)` on this thread.
  using Work = FunctionRef<Index, int>;
  static void simulate(int size, FunctionRef<Index, Work> run_round, FunctionRef<Team&> lead);

  // How many workers take items, of the `max_size` that there are.
  int size() const { return size_; }
  int max_size() const { return max_size_; }
  void set_size(int workers) { size_ = static_cast<int>(min(workers, max_size_)); }

  // Calls `work(item, worker)` once for each item, and returns when all are done. `work` must not
  // throw. A worker starts with its own share of the items, the same at every call, so that their
  // data is still in its cache; then it helps a few of the others.
  template <class Body>
  void for_each(Index count, const Body& work) {
    if (size_ > 1 && count > 1) return distribute(count, Work(&work));
    for (Index item = 0; item < count; ++item) work(item, 0);
  }

  // Returns the sum of `term(item)` over the items, in their order. `terms` is working memory.
  template <class Term>
  double sum(Index count, std::vector<double>& terms, const Term& term) {
    terms.resize(count);
    for_each(count, [&](Index item, int) { terms[item] = term(item); });
    return std::accumulate(terms.begin(), terms.end(), 0.0);
  }

 private:
  // `round_` and each cursor pack a round's number, its team's size and a count of items, from the
  // top bits down. So a worker that wakes after its round has ended can claim nothing.
  static constexpr int count_bits = 24, size_bits = 11;
  static constexpr uint64_t count_mask = (uint64_t{1} << count_bits) - 1, stopped = ~uint64_t{0};

  // 128 bytes, because processors fetch cache lines in pairs.
  struct alignas(128) Cursor {
    std::atomic<uint64_t> taken{0};
  };

  explicit Team(int size) : max_size_(size), cursors_(size > 1 ? size : 0), size_(size) {}
  static void open_region(int threads, std::span<const int> sizes, FunctionRef<Team&, int> lead);
  void distribute(Index count, Work work);
  void follow(int worker);
  Index drain(uint64_t round, int owner, int worker);
  Index drain_neighbours(uint64_t round, int worker);
  static int size_in(uint64_t round) { return (round >> count_bits) & ((1 << size_bits) - 1); }

  const int max_size_;
  std::vector<Cursor> cursors_;
  alignas(128) std::atomic<uint64_t> round_{0};
  Work work_;
  alignas(128) std::atomic<Index> followers_finished_{0};
  alignas(128) Index followers_owed_ = 0;
  uint64_t rounds_ = 0;
  int size_;
  bool insists_ = false;
  const FunctionRef<Index, Work>* run_round_ = nullptr;
};

}  // namespace scarecrow::cpu
