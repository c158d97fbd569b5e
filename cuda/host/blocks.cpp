#include "blocks.h"

#include <ucontext.h>

#include <cstring>
#include <deque>
#include <memory>
#include <random>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
thread_local unsigned char* dynamic_shared_memory;

namespace {

// A fiber is made once, and runs a thread of every block from then on. Switching by
// __builtin_longjmp avoids the two system calls that swapcontext would make.
struct Fiber {
  void* place[5];
  const void* stack = nullptr;
  size_t stack_bytes = 0;
  std::unique_ptr<char[]> own_stack;
  bool finished = true;
};

thread_local std::deque<Fiber> fibers;
thread_local Fiber scheduler, *current;
thread_local const std::function<void()>* running_kernel;
thread_local std::minstd_rand coin;

// Not instrumented: the sanitizer would take the jump for an exception, and clear the stack's
// guards.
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
  for (Fiber& self = *current;; self.finished = true) {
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

// Returns false if some threads ended while others waited at a barrier.
bool run_block(unsigned threads) {
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].finished = false;
  bool agreed = true;
  for (unsigned waiting = threads; waiting > 0;) {
    const bool backwards = coin() & 256;
    waiting = 0;
    for (unsigned turn = 0; turn < threads; ++turn) {
      threadIdx.x = backwards ? threads - 1 - turn : turn;
      current = &fibers[threadIdx.x];
      if (!current->finished) switch_fiber(scheduler, *current);
      waiting += !current->finished;
    }
    agreed = agreed && (waiting == 0 || waiting == threads);
  }
  return agreed;
}

}  // namespace

void __syncthreads() { switch_fiber(*current, scheduler); }

bool run_blocks(const cudaLaunchConfig_t& configuration, const std::function<void()>& kernel) {
  gridDim = configuration.gridDim;
  blockDim = configuration.blockDim;
  running_kernel = &kernel;
  while (fibers.size() < blockDim.x) add_fiber();
  const size_t bytes = configuration.dynamicSmemBytes;
  dynamic_shared_memory = static_cast<unsigned char*>(::operator new(bytes, std::align_val_t{64}));
  bool agreed = true;
  // Last block first, since nothing may depend on their order.
  for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) {
    std::memset(dynamic_shared_memory, 0xff, bytes);
    agreed = run_block(blockDim.x) && agreed;
  }
  ::operator delete(dynamic_shared_memory, std::align_val_t{64});
  return agreed;
}
