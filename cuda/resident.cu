#include "resident.h"

#include "kernels/control.h"
#include "kernels/gather.h"
#include "kernels/operations.h"
#include "kernels/shared_gemm.h"
#include "kernels/update.h"
#include "memory.h"

namespace scarecrow::cuda {
namespace {

constexpr int max_threads = 256;
constexpr int square_parts = 64;
static_assert(resident_rows == shared_rows);

SCARECROW_INLINE Workspace place_shared(Arena& arena, const RunState& run) {
  Workspace work;
  work.operations = arena.take<Operation>(run.operation_count);
  work.tensors = arena.take<Tensor>(run.tensor_count);
  work.tensor_states = arena.take<TensorState>(run.tensor_count);
  work.weights = arena.take<float>(run.plane_size);
  for (int plane = 0; plane < math::max_state_planes; ++plane) {
    work.state[plane] = arena.take<float>(plane < run.state_planes ? run.plane_size : 0);
  }
  work.gradient = arena.take<float>(run.plane_size);
  work.features = arena.take<float>(Index{run.features} * shared_stride);
  work.row_sums = arena.take<Sums>(shared_rows);
  work.squares = arena.take<double>(run.clips() ? square_parts : 0);
  work.coefficients = arena.take<math::Coefficients>(run.tensor_count);
  return work;
}

// Made anew for each stage, so that no register holds a pointer for longer than it is needed.
__device__ Context context_of(RunState& run) {
  Workspace work = run.work;
  work.stride = shared_stride;
  [](const auto*... parts) { (assume_shared(parts), ...); }(
      work.operations, work.tensors, work.tensor_states, work.weights, work.gradient, work.features,
      work.row_sums, work.squares, work.coefficients);
  SCARECROW_UNROLL for (const float* plane : work.state) assume_shared(plane);
  return {run, work};
}

template <class Item>
__device__ void copy_items(const Item* from, const Item* to, int count) {
  Threads::of_block().for_each(count, [&](int at) { const_cast<Item*>(to)[at] = from[at]; });
}

__device__ void copy_state(const RunState& run, const Workspace& from, const Workspace& to) {
  const Threads threads = Threads::of_block();
  copy_plane(run, from.weights, to.weights, threads);
  UNROLLED_FOR (plane, math::max_state_planes) {
    if (plane < run.state_planes) copy_plane(run, from.state[plane], to.state[plane], threads);
  }
  // A launch may end in the middle of a batch, or with a gradient that the host will read.
  if ((run.loop.done > 0 && run.pass.with_gradient) || run.loop.settings.gradient_only) {
    copy_plane(run, from.gradient, to.gradient, threads);
  }
}

__device__ void move_in(const RunState& home, RunState& run) {
  Arena arena(&run + 1);
  const Workspace inside = place_shared(arena, home);
  if (threadIdx.x == 0) {
    run = home;
    run.work = inside;
    run.pass.parameters = inside.weights;
  }
  copy_items(home.work.operations, inside.operations, home.operation_count);
  copy_items(home.work.tensors, inside.tensors, home.tensor_count);
  copy_items(home.work.tensor_states, inside.tensor_states, home.tensor_count);
  Threads::of_block().for_each(home.plane_size, [&](int at) { inside.gradient[at] = 0; });
  __syncthreads();
  copy_state(home, home.work, inside);
}

__device__ void move_out(const RunState& run, RunState& home) {
  const Workspace outside = home.work;
  copy_state(run, run.work, outside);
  __syncthreads();
  if (threadIdx.x > 0) return;
  home = run;
  home.work = outside;
}

__device__ auto thread_per_row(const Context& ctx) {
  return [rows = ctx.rows](const auto& body) {
    if (static_cast<int>(threadIdx.x) < rows) body(static_cast<int>(threadIdx.x), ops::AllUnits{});
  };
}

__device__ void go_forward(RunState& run, Threads threads) {
  SCARECROW_ROLLED for (int number = 0; number < run.pass.forward_count; ++number) {
    const Context ctx = context_of(run);
    const Operation& layer = ctx.work.operations[number];
    if (layer.kind == Kind::dense) {
      multiply_shared(ForwardProduct{ctx, layer}, threads);
    } else {
      forward_elementwise(ctx, layer, threads, thread_per_row(ctx));
    }
    __syncthreads();
  }
}

__device__ void go_backward(RunState& run, Threads threads) {
  SCARECROW_ROLLED for (int number = run.pass.forward_count - 1; number >= run.pass.backward_until;
                        --number) {
    const Context ctx = context_of(run);
    const Operation& layer = ctx.work.operations[number];
    if (layer.kind == Kind::dense) {
      multiply_shared(BackwardProduct{ctx, layer}, threads);
    } else {
      backward_elementwise(ctx, layer, threads, thread_per_row(ctx));
    }
    __syncthreads();
  }
  SCARECROW_ROLLED for (int number = 0; number < run.pass.forward_count; ++number) {
    const Context ctx = context_of(run);
    const Operation& layer = ctx.work.operations[number];
    if (layer.weights_tensor < 0 || ctx.work.tensor_states[layer.weights_tensor].frozen) continue;
    add_shared_gradients(ctx, layer, threads);
    threads = threads.reversed();
  }
}

__device__ void take_step(RunState& run, Threads threads) {
  __syncthreads();
  if (run.clips()) {
    square_gradient(context_of(run), threads, square_parts);
    __syncthreads();
    find_clipping_scale(context_of(run), square_parts);
    __syncthreads();
  }
  update_plane(context_of(run), threads);
}

__global__ void __launch_bounds__(max_threads, 2)
    run_resident(RunState* runs, const Index* numbers) {
  const Threads threads = Threads::of_block();
  RunState& run = shared_state();
  move_in(runs[numbers[blockIdx.x]], run);
  for (;;) {
    __syncthreads();
    if (threads.index == 0) plan_tile(run, context_of(run).work.row_sums);
    __syncthreads();
    if (run.keeps_best) copy_plane(run, run.work.weights, run.best, threads);
    if (run.task == Task::none) break;
    {
      const Context ctx = context_of(run);
      gather(ctx, ctx.work.operations->input, threads, shared_rows);
      find_coefficients(ctx, threads.reversed());
    }
    __syncthreads();
    go_forward(run, threads);
    {
      const Context ctx = context_of(run);
      loss_and_metrics(ctx, thread_per_row(ctx));
    }
    __syncthreads();
    fold_losses(run, context_of(run).work.row_sums, threads.reversed());
    if (!run.differentiates()) continue;
    go_backward(run, threads);
    if (run.updates) take_step(run, threads);
  }
  move_out(run, runs[numbers[blockIdx.x]]);
}

}  // namespace

Index resident_bytes(const RunState& run) {
  Arena arena(nullptr);
  arena.take<RunState>(1);
  place_shared(arena, run);
  return arena.used();
}

void launch_resident(const Stream& stream, RunState* runs, const Index* numbers, Index count,
                     Index bytes, Index all_blocks) {
  // A small network's stages are so short that each warp's setup is much of its time. So few warps
  // are best, unless multiprocessors would be idle. The bits are the same.
  const int threads = all_blocks <= 256 ? max_threads : 64;
  stream.launch(run_resident, {count, threads, bytes}, runs, numbers);
}

}  // namespace scarecrow::cuda
