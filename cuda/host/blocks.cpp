// Running a kernel's blocks as fibers.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <random>
#include <span>
#include <utility>
#include <vector>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned warp_size = 32;
constexpr std::align_val_t shared_alignment{128};

enum class State { ready, exchanging, at_barrier, awaiting_kernel, finished };

struct Copy {
  float* to;
  const float* from;
  int bytes, read, group;
};

// A fiber is made once, and runs a thread of every block from then on. Switching by
// __builtin_longjmp avoids the two system calls that swapcontext would make.
struct Fiber {
  void* place[5];
  const void* stack = nullptr;
  size_t stack_bytes = 0;
  std::unique_ptr<char[]> own_stack;
  State state = State::finished;
  double offered = 0, received = 0;  // in an exchange
  int distance = 0;
  std::vector<Copy> copies;
  int copy_groups = 0;
};

struct Block {
  const HostLaunch* launch = nullptr;
  unsigned number = 0;
  bool is_early = false;  // the kernel before its own has not ended
  std::span<char> shared;
  std::deque<Fiber> fibers;
};

// One for the running kernel, and one for the next, which may have started early.
thread_local Block blocks[2], *block;
thread_local bool turn;
thread_local Fiber scheduler, *current;
thread_local std::minstd_rand coin;
thread_local bool faulted;

// Not instrumented: the sanitizer would take the jump for an exception, and unpoison the stack.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(Fiber& to) { __builtin_longjmp(to.place, 1); }

[[gnu::noinline, gnu::no_sanitize_address]] void switch_fiber(
    Fiber& from, Fiber& to, const ucontext_t* first_time = nullptr) {
  [[maybe_unused]] void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  if (__builtin_setjmp(from.place) == 0)
    first_time ? static_cast<void>(setcontext(first_time)) : jump(to);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void fiber_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_bytes);
  for (Fiber& self = *current;; self.state = State::finished) {
    switch_fiber(self, scheduler);
    block->launch->kernel();
  }
}

void add_fiber() {
  Fiber& fiber = *(current = &block->fibers.emplace_back());
  fiber.stack_bytes = 256 << 10;
  fiber.own_stack.reset(new char[fiber.stack_bytes]);
  fiber.stack = fiber.own_stack.get();
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.own_stack.get(), .ss_flags = 0, .ss_size = fiber.stack_bytes};
  makecontext(&context, fiber_main, 0);
  switch_fiber(scheduler, fiber, &context);
}

// Calls `body` with each number below `count`, forwards or backwards.
template <class Body>
void in_any_order(unsigned count, const Body& body) {
  const bool backwards = coin() & 256;
  for (unsigned turn = 0; turn < count; ++turn) body(backwards ? count - 1 - turn : turn);
}

// Runs a warp's threads to the next barrier. All of them must come to each exchange.
void run_warp(unsigned first, unsigned threads) {
  std::deque<Fiber>& fibers = block->fibers;
  for (unsigned exchanging = threads; exchanging > 0;) {
    exchanging = 0;
    in_any_order(threads, [&](unsigned lane) {
      current = &fibers[threadIdx.x = first + lane];
      if (current->state == State::ready) switch_fiber(scheduler, *current);
      exchanging += current->state == State::exchanging;
    });
    faulted |= exchanging > 0 && exchanging < warp_size;
    for (unsigned thread = first; exchanging > 0 && thread < first + threads; ++thread) {
      Fiber& fiber = fibers[thread];
      if (fiber.state != State::exchanging) continue;
      fiber.received = fibers[thread ^ fiber.distance].offered;
      fiber.state = State::ready;
    }
  }
}

// Runs a block to its end or, if it is early, to its wait for the earlier kernel. No thread may get
// there while others wait at a barrier.
void resume(Block& which) {
  block = &which;
  gridDim = which.launch->blocks;
  blockIdx = which.number;
  const unsigned threads = (blockDim = which.launch->threads).x;
  while (which.fibers.size() < threads) add_fiber();
  for (unsigned thread = 0; thread < threads; ++thread) which.fibers[thread].state = State::ready;
  for (unsigned waiting = threads; waiting > 0;) {
    in_any_order((threads + warp_size - 1) / warp_size, [&](unsigned warp) {
      run_warp(warp * warp_size, std::min(warp_size, threads - warp * warp_size));
    });
    waiting = 0;
    for (unsigned thread = 0; thread < threads; ++thread) {
      if (which.fibers[thread].state != State::at_barrier) continue;
      which.fibers[thread].state = State::ready;
      ++waiting;
    }
    faulted |= waiting > 0 && waiting < threads;
  }
  for (unsigned thread = 0; thread < threads; ++thread) {
    Fiber& fiber = which.fibers[thread];
    faulted |= !fiber.copies.empty() || (which.is_early && fiber.state != State::awaiting_kernel);
    fiber.copies.clear();
    fiber.copy_groups = 0;
  }
  if (!which.is_early) ::operator delete(which.shared.data(), shared_alignment);
}

void start(Block& which, const HostLaunch& launch, unsigned number, bool is_early) {
  which.launch = &launch;
  which.number = number;
  which.is_early = is_early;
  const size_t bytes = launch.shared_bytes;
  which.shared = {static_cast<char*>(::operator new(bytes, shared_alignment)), bytes};
  std::memset(which.shared.data(), 0xff, bytes);
  resume(which);
}

void yield(State state) {
  current->state = state;
  switch_fiber(*current, scheduler);
}

}  // namespace

void require(bool holds) { faulted |= !holds; }

void __syncthreads() { yield(State::at_barrier); }

void await_earlier_kernel() {
  if (block->is_early) yield(State::awaiting_kernel);
}

double exchange_in_warp(double value, int distance) {
  current->offered = value;
  current->distance = distance;
  yield(State::exchanging);
  return current->received;
}

char* shared_memory() { return block->shared.data(); }

void assume_shared(const void* address) {
  const std::span<char> shared = block->shared;
  faulted |= address < shared.data() || address > shared.data() + shared.size();
}

void start_copy(float* to, const float* from, int bytes, int read) {
  assume_shared(to);
  faulted |= (reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes != 0;
  std::memset(to, 0xff, bytes);
  current->copies.push_back({to, from, bytes, read, current->copy_groups});
}

void close_copy_group() { ++current->copy_groups; }

void await_copies(int latest) {
  std::erase_if(current->copies, [&](const Copy& copy) {
    if (copy.group >= current->copy_groups - latest) return false;
    std::memset(copy.to, 0, copy.bytes);
    std::memcpy(copy.to, copy.from, copy.read);
    return true;
  });
}

bool run_blocks(const HostLaunch& launch, const HostLaunch* next) {
  faulted = false;
  Block& own = blocks[std::exchange(turn, !turn)];
  if (next && next->overlaps) start(blocks[turn], *next, coin() % next->blocks.x, true);
  unsigned finished = launch.blocks.x;
  if (std::exchange(own.is_early, false)) {
    finished = own.number;
    resume(own);
  }
  // Last block first, since nothing may depend on their order.
  for (unsigned number = launch.blocks.x; number-- > 0;) {
    if (number != finished) start(own, launch, number, false);
  }
  return !faulted;
}
