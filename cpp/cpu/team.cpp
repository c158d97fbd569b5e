#include "cpu/team.h"

#include <dlfcn.h>
#include <pthread.h>

#include <climits>
#include <cstdlib>
#include <exception>
#include <memory>
#include <thread>

#if defined(_OPENMP)
#include <omp.h>
#endif

namespace scarecrow::cpu {
namespace {

std::atomic<int> quota{INT_MAX};
std::atomic<Index> follower_items{0};
std::atomic<bool> leaders_insist{false};
// In a forked child whose OpenMP runtime still counts on the parent's threads.
[[maybe_unused]] bool threads_lost = false;

// The moments of a dead unit decay into denormals, which are up to a hundred times slower. The mode
// belongs to the thread, so it is put back for whatever else runs there.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read()) { write(saved_ | flush_bits); }
  ~FlushDenormals() { write(saved_); }

 private:
#if defined(__SSE2__)
  static constexpr uint64_t flush_bits = 0x8040;  // flush results, and read inputs as zero
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t flush_bits = 1 << 24;
  static uint64_t read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr uint64_t flush_bits = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t) {}
#endif

  const uint64_t saved_;
};

// Yields after a while, since the thread that we are waiting for may need our core.
template <class Condition>
void wait_until(const Condition& condition) {
  for (int spins = 0; !condition();) {
    if (spins == tuning::spins_before_yield) {
      std::this_thread::yield();
      continue;
    }
    ++spins;
#if defined(__SSE2__)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
}

// In a forked child, GNU OpenMP waits for ever for threads that were not copied. Letting them go
// before the fork cures that.
#if defined(_OPENMP) && defined(_LIBGOMP_OMP_LOCK_DEFINED)
// The runtime that serves us may be another library's copy, loaded earlier, and before GCC 9 it
// cannot let its threads go. So the function is sought in that copy, and not linked.
auto find_pause() {
  Dl_info found;
  void* runtime = nullptr;
  if (dladdr(reinterpret_cast<void*>(&omp_get_max_threads), &found)) {
    runtime = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  void* const pause = runtime ? dlsym(runtime, "omp_pause_resource_all") : nullptr;
  return reinterpret_cast<int (*)(omp_pause_resource_t)>(pause);
}

const auto pause_runtime = find_pause();
thread_local bool threads_released = false;
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { threads_released = pause_runtime && pause_runtime(omp_pause_soft) == 0; },
                   nullptr, [] { threads_lost = threads_lost || !threads_released; });
#elif defined(_OPENMP)
// LLVM's runtime recovers by itself, unless this turns that off, as scikit-learn and joblib do.
[[maybe_unused]] const int fork_handler = pthread_atfork(
    nullptr, nullptr, [] { threads_lost = threads_lost || std::getenv("KMP_INIT_AT_FORK"); });
#endif

}  // namespace

#if defined(_OPENMP)
bool has_openmp() { return true; }
int default_threads() {
  return threads_lost ? 1 : static_cast<int>(min(omp_get_max_threads(), quota));
}
#else
bool has_openmp() { return false; }
int default_threads() { return 1; }
#endif

void set_thread_quota(int threads) { quota = threads; }

Index count_follower_items(bool insist) {
  leaders_insist = insist;
  return follower_items.exchange(0);
}

void Team::open_region([[maybe_unused]] int threads, [[maybe_unused]] std::span<const int> sizes,
                       FunctionRef<Team&, int> lead) {
#if defined(_OPENMP)
  if (!threads_lost && (sizes.size() > 1 || sizes[0] > 1)) {
    // If OpenMP grants fewer threads, an absent worker's share is taken by its team, and a team
    // without a leader does nothing.
    std::vector<std::unique_ptr<Team>> teams;
    for (const int size : sizes) teams.emplace_back(new Team(size));
    std::vector<std::exception_ptr> failures(sizes.size());
#pragma omp parallel num_threads(threads)
    {
      const FlushDenormals flush;
      size_t number = 0;
      int worker = omp_get_thread_num();
      while (number < sizes.size() && worker >= sizes[number]) worker -= sizes[number++];
      if (number < sizes.size() && worker > 0) teams[number]->follow(worker);
      if (number < sizes.size() && worker == 0) {
        teams[number]->insists_ = leaders_insist && omp_get_num_threads() == threads;
        try {
          lead(*teams[number], static_cast<int>(number));
        } catch (...) {
          failures[number] = std::current_exception();
        }
        teams[number]->round_.store(stopped, std::memory_order_release);
      }
    }
    for (const auto& team : teams) follower_items += team->followers_finished_;
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
    return;
  }
#endif
  const FlushDenormals flush;
  Team alone(1);
  lead(alone, 0);
}

// Works through what is left of one worker's share, and returns how many items that was.
Index Team::drain(uint64_t round, int owner, int worker) {
  const Range items = partition(static_cast<Index>(round & count_mask), size_in(round), owner);
  const uint64_t untouched = round & ~count_mask, exhausted = untouched + items.size();
  std::atomic<uint64_t>& cursor = cursors_[owner].taken;
  Index finished = 0;
  for (uint64_t seen = cursor.load(std::memory_order_relaxed);;) {
    const uint64_t next = seen < untouched ? untouched : seen;
    if (next >= exhausted) return finished;
    if (!cursor.compare_exchange_weak(seen, next + 1, std::memory_order_relaxed)) continue;
    work_(items.begin + static_cast<Index>(next - untouched), worker);
    ++finished;
    seen = next + 1;
  }
}

// Its own share, and those 1, 2, 4 and so on places further. If each worker tried every share, a
// round would move a number of cache lines that grows with the square of the team.
Index Team::drain_neighbours(uint64_t round, int worker) {
  const int size = size_in(round);
  Index finished = 0;
  for (int offset = 0; worker < size && offset < size; offset = max(2 * offset, 1)) {
    finished += drain(round, (worker + offset) % size, worker);
  }
  return finished;
}

void Team::follow(int worker) {
  for (uint64_t round = 0;;) {
    const uint64_t previous = round;
    wait_until([&] { return (round = round_.load(std::memory_order_acquire)) != previous; });
    if (round == stopped) return;
    const Index finished = drain_neighbours(round, worker);
    if (finished) followers_finished_.fetch_add(finished, std::memory_order_release);
  }
}

void Team::distribute(Index count, Work work) {
  if (run_round_) return (*run_round_)(count, work);
  const uint64_t round = ((++rounds_ << size_bits | size_) << count_bits) | count;
  work_ = work;
  round_.store(round, std::memory_order_release);
  if (insists_ && rounds_ == 1) wait_until([&] { return followers_finished_ > 0; });
  followers_owed_ += count - drain_neighbours(round, 0);
  // If the wait grows long, a share's owner and its helpers may all be asleep.
  int spins = 0;
  wait_until([&] {
    if (spins <= tuning::spins_before_sweep && spins++ == tuning::spins_before_sweep) {
      for (int owner = 0; owner < size_; ++owner) followers_owed_ -= drain(round, owner, 0);
    }
    return followers_finished_.load(std::memory_order_acquire) == followers_owed_;
  });
}

void Team::simulate(int size, FunctionRef<Index, Work> run_round, FunctionRef<Team&> lead) {
  const FlushDenormals flush;
  Team team(size);
  team.run_round_ = &run_round;
  lead(team);
}

}  // namespace scarecrow::cpu
