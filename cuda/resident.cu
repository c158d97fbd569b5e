#include "resident.h"

#include "kernels/control.h"
#include "kernels/direct.h"
#include "kernels/gather.h"
#include "kernels/units.h"
#include "kernels/update.h"

namespace scarecrow::cuda {
namespace {

constexpr int most_threads = 256;
constexpr int square_parts = 64;
static_assert(resident_rows == direct_rows);

SCARECROW_INLINE Workspace carve_shared(Carver& carver, const Job& job) {
  Workspace work;
  work.operations = carver.take<Operation>(job.operation_count);
  work.tensors = carver.take<Tensor>(job.tensor_count);
  work.states = carver.take<TensorState>(job.tensor_count);
  work.weights = carver.take<float>(job.plane_size);
  for (int moment = 0; moment < math::most_moments; ++moment) {
    work.moments[moment] = carver.take<float>(moment < job.rule.moments() ? job.plane_size : 0);
  }
  work.gradient = carver.take<float>(job.plane_size);
  work.features = carver.take<float>(Index{job.features} * direct_stride);
  work.row_sums = carver.take<Sums>(direct_rows);
  work.squares = carver.take<double>(job.clips() ? square_parts : 0);
  work.coefficients = carver.take<math::Coefficients>(job.tensor_count);
  return work;
}

// Made anew for each stage, so that no register holds a pointer for longer than it is needed.
__device__ Stage stage_of(Job& job) {
  Workspace work = job.work;
  work.stride = direct_stride;
  [](const auto*... parts) { (assume_shared(parts), ...); }(
      work.operations, work.tensors, work.states, work.weights, work.moments[0], work.moments[1],
      work.gradient, work.features, work.row_sums, work.squares, work.coefficients);
  return {job, work};
}

template <class Item>
__device__ void copy_items(const Item* from, const Item* to, int count) {
  Threads::of_block().for_each(count, [&](int at) { const_cast<Item*>(to)[at] = from[at]; });
}

__device__ void copy_state(const Job& job, const Workspace& from, const Workspace& to) {
  const Threads threads = Threads::of_block();
  copy_plane(job, from.weights, to.weights, threads);
  SCARECROW_UNROLL for (int moment = 0; moment < math::most_moments; ++moment) {
    if (moment < job.rule.moments())
      copy_plane(job, from.moments[moment], to.moments[moment], threads);
  }
  // A launch may end in the middle of a batch.
  if (job.done > 0 && job.pass.learning) copy_plane(job, from.gradient, to.gradient, threads);
}

__device__ void move_in(const Job& home, Job& job) {
  Carver carver(&job + 1);
  const Workspace inside = carve_shared(carver, home);
  if (threadIdx.x == 0) {
    job = home;
    job.work = inside;
    job.pass.parameters = inside.weights;
  }
  copy_items(home.work.operations, inside.operations, home.operation_count);
  copy_items(home.work.tensors, inside.tensors, home.tensor_count);
  copy_items(home.work.states, inside.states, home.tensor_count);
  Threads::of_block().for_each(home.plane_size, [&](int at) { inside.gradient[at] = 0; });
  __syncthreads();
  copy_state(home, home.work, inside);
}

__device__ void move_out(const Job& job, Job& home) {
  const Workspace outside = home.work;
  copy_state(job, job.work, outside);
  __syncthreads();
  if (threadIdx.x > 0) return;
  home = job;
  home.work = outside;
}

__device__ auto thread_to_a_row(const Stage& stage) {
  return [rows = stage.rows](const auto& body) {
    if (static_cast<int>(threadIdx.x) < rows)
      body(static_cast<int>(threadIdx.x), rowwise::EveryUnit{});
  };
}

__device__ void go_forward(Job& job, Threads threads) {
  SCARECROW_ROLLED for (int number = 0; number < job.pass.forward_count; ++number) {
    const Stage stage = stage_of(job);
    const Operation& layer = stage.work.operations[number];
    if (layer.kind == Kind::dense) {
      multiply_directly(ForwardProduct{stage, layer}, threads);
    } else {
      forward_units(stage, layer, threads, thread_to_a_row(stage));
    }
    __syncthreads();
  }
}

__device__ void go_backward(Job& job, Threads threads) {
  SCARECROW_ROLLED for (int number = job.pass.forward_count - 1; number >= job.pass.backward_until;
                        --number) {
    const Stage stage = stage_of(job);
    const Operation& layer = stage.work.operations[number];
    if (layer.kind == Kind::dense) {
      multiply_directly(BackwardProduct{stage, layer}, threads);
    } else {
      backward_units(stage, layer, threads, thread_to_a_row(stage));
    }
    __syncthreads();
  }
  SCARECROW_ROLLED for (int number = 0; number < job.pass.forward_count; ++number) {
    const Stage stage = stage_of(job);
    const Operation& layer = stage.work.operations[number];
    if (layer.weights_tensor < 0 || stage.work.states[layer.weights_tensor].frozen) continue;
    add_gradients_directly(stage, layer, threads);
    threads = threads.reversed();
  }
}

__device__ void take_step(Job& job, Threads threads) {
  __syncthreads();
  if (job.clips()) {
    square_gradient(stage_of(job), threads, square_parts);
    __syncthreads();
    find_clipping_scale(stage_of(job), square_parts);
    __syncthreads();
  }
  update_plane(stage_of(job), threads);
}

__global__ void __launch_bounds__(most_threads, 2) run_resident(Job* jobs, const Index* numbers) {
  const Threads threads = Threads::of_block();
  Job& job = shared_job();
  move_in(jobs[numbers[blockIdx.x]], job);
  for (;;) {
    __syncthreads();
    if (threads.index == 0) plan_tile(job, stage_of(job).work.row_sums);
    __syncthreads();
    if (job.keeps_best) copy_plane(job, job.work.weights, job.best, threads);
    if (job.task == Task::none) break;
    {
      const Stage stage = stage_of(job);
      gather(stage, stage.work.operations->input, threads, direct_rows);
      find_coefficients(stage, threads.reversed());
    }
    __syncthreads();
    go_forward(job, threads);
    {
      const Stage stage = stage_of(job);
      judge(stage, thread_to_a_row(stage));
    }
    __syncthreads();
    fold_losses(job, stage_of(job).work.row_sums, threads.reversed());
    if (!job.differentiates()) continue;
    go_backward(job, threads);
    if (job.updates) take_step(job, threads);
  }
  move_out(job, jobs[numbers[blockIdx.x]]);
}

}  // namespace

Index resident_bytes(const Job& job) {
  Carver carver(nullptr);
  carver.take<Job>(1);
  carve_shared(carver, job);
  return carver.used();
}

void launch_resident(const Stream& stream, Job* jobs, const Index* numbers, Index count,
                     Index bytes) {
  // A network's stages are short, so each warp spends much of its time getting ready. Few warps are
  // best, unless the multiprocessors would otherwise be idle. The bits are the same.
  const int threads = count <= 256 ? most_threads : 64;
  stream.launch(run_resident, {count, threads, bytes}, jobs, numbers);
}

}  // namespace scarecrow::cuda
