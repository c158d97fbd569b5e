#include "resident.h"

#include "kernels/control.h"
#include "kernels/products.h"

namespace scarecrow::cuda {
namespace {

// Four warps: enough for a layer of a small network, and few enough for many blocks to share a
// multiprocessor and hide each other's barriers.
constexpr int resident_threads = 128;

SCARECROW_INLINE Workspace carve_shared(Carver& carver, const Job& job) {
  Workspace work;
  work.weights = carver.take<float>(job.plane_size);
  for (int moment = 0; moment < job.rule.moments(); ++moment) {
    work.moments[moment] = carver.take<float>(job.plane_size);
  }
  work.tile = carver.take<float>(job.features * job.tile.stride);
  work.row_sums = carver.take<Sums>(job.capacity);
  work.squares = carver.take<double>(job.clips() ? resident_threads : 0);
  work.coefficients = carver.take<math::Coefficients>(job.tensor_count);
  return work;
}

__device__ void copy_state(const Job& job, const Workspace& from, const Workspace& to) {
  copy_plane(job, from.weights, to.weights, Threads::of_block());
  for (int moment = 0; moment < job.rule.moments(); ++moment) {
    copy_plane(job, from.moments[moment], to.moments[moment], Threads::of_block());
  }
}

__device__ void learn(Job& job) {
  const Threads threads = Threads::of_block();
  const Operation* const layers = job.pass.operations;
  for (int number = job.pass.forward_count - 1; number >= job.pass.backward_until; --number) {
    if (layers[number].kind == Kind::dense) {
      multiply_directly(BackwardProduct{job, layers[number]}, threads);
    } else {
      backward_units(job, layers[number], threads);
    }
    __syncthreads();
  }
  // Each layer starts where the last left off, so that small ones do not all fall to one warp.
  Threads turned = threads;
  for (int number = 0; number < job.pass.forward_count; ++number) {
    const Operation& layer = layers[number];
    if (layer.weights_tensor < 0 || job.states[layer.weights_tensor].frozen) continue;
    if (layer.kind == Kind::dense) {
      multiply_directly(GradientProduct{job, layer}, turned);
    } else {
      layer_norm_gradient(job, layer, turned);
    }
    turned.index = (turned.index + 32) % resident_threads;
  }
  if (!job.updates || !job.clips()) return;
  __syncthreads();
  square_gradient(job, threads);
  __syncthreads();
  find_clipping_scale(job, resident_threads);
  __syncthreads();
  update_clipped(job, threads);
}

__global__ void __launch_bounds__(resident_threads) run_resident(Job* jobs, const Index* numbers) {
  const Threads threads = Threads::of_block();
  Job& home = jobs[numbers[blockIdx.x]];
  Carver carver(shared_memory());
  Job& job = *carver.take<Job>(1);
  const Workspace outside = home.work, inside = carve_shared(carver, home);
  if (threads.index == 0) {
    job = home;
    job.work = inside;
  }
  copy_state(home, outside, inside);

  for (;;) {
    __syncthreads();
    if (threads.index == 0) plan_tile(job);
    __syncthreads();
    if (job.keeps_best) copy_plane(job, job.work.weights, job.best, threads);
    if (job.task == Task::none) break;
    gather(job, threads);
    __syncthreads();
    for (int number = 0; number < job.pass.forward_count; ++number) {
      const Operation& layer = job.pass.operations[number];
      if (layer.kind == Kind::dense) {
        multiply_directly(ForwardProduct{job, layer}, threads);
      } else {
        forward_units(job, layer, threads);
      }
      __syncthreads();
    }
    judge(job, threads);
    __syncthreads();
    weigh_losses(job);
    __syncthreads();
    if (job.differentiates) learn(job);
  }

  copy_state(job, inside, outside);
  if (threads.index == 0) {
    home = job;
    home.work = outside;
  }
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
  // Past 48 KiB, a kernel must ask.
  check(cudaFuncSetAttribute(run_resident, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             most_resident_bytes),
        "asking for shared memory");
  stream.launch(run_resident, count, resident_threads, bytes, jobs, numbers);
}

}  // namespace scarecrow::cuda
