// Running a kernel's blocks as fibers.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <random>
#include <span>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned warp_size = 32;

enum class State { ready, exchanging, at_barrier, finished };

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

thread_local std::deque<Fiber> fibers;
thread_local Fiber scheduler, *current;
thread_local const std::function<void()>* running_kernel;
thread_local std::minstd_rand coin;
thread_local std::span<char> shared;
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
    (*running_kernel)();
  }
}

void add_fiber() {
  Fiber& fiber = *(current = &fibers.emplace_back());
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

// No thread may end while others wait at a barrier.
void run_block(unsigned threads) {
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].state = State::ready;
  for (unsigned waiting = threads; waiting > 0;) {
    in_any_order((threads + warp_size - 1) / warp_size, [&](unsigned warp) {
      run_warp(warp * warp_size, std::min(warp_size, threads - warp * warp_size));
    });
    waiting = 0;
    for (unsigned thread = 0; thread < threads; ++thread) {
      if (fibers[thread].state != State::at_barrier) continue;
      fibers[thread].state = State::ready;
      ++waiting;
    }
    faulted |= waiting > 0 && waiting < threads;
  }
}

void yield(State state) {
  current->state = state;
  switch_fiber(*current, scheduler);
}

}  // namespace

void __syncthreads() { yield(State::at_barrier); }

double exchange_in_warp(double value, int distance) {
  current->offered = value;
  current->distance = distance;
  yield(State::exchanging);
  return current->received;
}

char* shared_memory() { return shared.data(); }

void assume_shared(const void* address) {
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

bool run_blocks(const cudaLaunchConfig_t& configuration, const std::function<void()>& kernel) {
  gridDim = configuration.gridDim;
  blockDim = configuration.blockDim;
  running_kernel = &kernel;
  while (fibers.size() < blockDim.x) add_fiber();
  const size_t bytes = configuration.dynamicSmemBytes;
  constexpr std::align_val_t alignment{128};
  shared = {static_cast<char*>(::operator new(bytes, alignment)), bytes};
  faulted = false;
  // Last block first, since nothing may depend on their order.
  for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) {
    std::memset(shared.data(), 0xff, bytes);
    run_block(blockDim.x);
    for (Fiber& fiber : fibers) {
      faulted |= !fiber.copies.empty();
      fiber.copies.clear();
      fiber.copy_groups = 0;
    }
  }
  ::operator delete(shared.data(), alignment);
  return !faulted;
}
