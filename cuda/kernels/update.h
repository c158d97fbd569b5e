// The optimizer's step, and gradient clipping.
#pragma once

#include "kernels/context.h"

namespace scarecrow::cuda {

__device__ inline void find_coefficients(const Context& ctx, Threads threads) {
  const RunState& run = ctx.run;
  threads.for_each(run.updates ? run.tensor_count : 0, [&](int tensor) {
    ctx.work.coefficients[tensor] =
        coefficients(run.optimizer, run.current(ctx.work.tensor_states[tensor]),
                     run.loop.update_factors(run.progress), 1);
  });
}

template <int Count>
__device__ void update(const Context& ctx, int tensor, int place, Floats<Count> gradient) {
  const RunState& run = ctx.run;
  const Workspace& work = ctx.work;
  math::Coefficients with = work.coefficients[tensor];
  with.gradient_scale = run.clipping_scale;
  Floats<Count> weights = Floats<Count>::load(work.weights + place);
  math::Optimizers::visit(run.optimizer.kind, [&](auto optimizer) {
    constexpr int planes = math::plane_count<decltype(optimizer)>;
    Floats<Count> stored[math::max_state_planes] = {};
    UNROLLED_FOR (plane, planes) stored[plane] = Floats<Count>::load(work.state[plane] + place);
    if (run.backs_up) weights.store(run.backup + place);
    if (with.regularises()) {
      UNROLLED_FOR (at, Count) math::regularise(weights[at], gradient[at], with);
    }
    bool finite = true;
    UNROLLED_FOR (at, Count) {
      float state[math::max_state_planes] = {};
      UNROLLED_FOR (i, planes) state[i] = stored[i][at];
      float sum = weights[at] = optimizer.step(weights[at], gradient[at], state, with);
      UNROLLED_FOR (i, planes) sum += stored[i][at] = state[i];
      finite &= math::absolute(sum) < INFINITY;
    }
    weights.store(work.weights + place);
    if (run.average) {
      Floats<Count> average = Floats<Count>::load(run.average + place);
      UNROLLED_FOR (at, Count) average[at] = math::moved_average(average[at], weights[at], with);
      average.store(run.average + place);
    }
    UNROLLED_FOR (i, planes) stored[i].store(work.state[i] + place);
    if (!finite) atomicOr(&ctx.original.non_finite_update, 1);
  });
}

// Calls `body(tensor, place)` for each `Count` parameters. The last may reach into the padding.
template <int Count, class Body>
__device__ void for_each_unfrozen(const Context& ctx, Threads threads, const Body& body) {
  const Tensor* const tensors = ctx.work.tensors;
  const int last = ctx.run.tensor_count - 1;
  int tensor = 0;
  threads.for_each(ctx.run.plane_size / Count, [&](int item) {
    const int place = item * Count;
    SCARECROW_ROLLED while (tensor < last &&
                            place >= static_cast<int>(tensors[tensor + 1].offset)) {
      ++tensor;
    }
    if (!ctx.work.tensor_states[tensor].frozen) body(tensor, place);
  });
}

// Updates from the gradient's plane, whose padding is zero.
__device__ inline void update_plane(const Context& ctx, Threads threads) {
  for_each_unfrozen<4>(ctx, threads, [&](int tensor, int place) {
    update(ctx, tensor, place, Quad::load(ctx.work.gradient + place));
  });
}

// Clipping has two stages before the update, with barriers between. The second is one block's.
__device__ inline void square_gradient(const Context& ctx, Threads threads, int parts) {
  threads.for_each(parts, [&](int part) {
    double sum = 0;
    for_each_unfrozen<4>(ctx, {part, parts}, [&](int, int place) {
      for (const double value : Quad::load(ctx.work.gradient + place).values) sum += value * value;
    });
    ctx.work.squares[part] = sum;
  });
}

__device__ inline void find_clipping_scale(const Context& ctx, int parts) {
  Threads::of_block().fold(ctx.work.squares, parts);
  __syncthreads();
  if (threadIdx.x > 0) return;
  const double norm = sqrt(Threads::folded_total(ctx.work.squares, parts));
  ctx.original.clipping_scale = static_cast<float>(clipping_scale(ctx.run.optimizer, norm));
}

__device__ inline void copy_plane(const RunState& run, const float* from, float* to,
                                  Threads threads) {
  threads.for_each(run.plane_size / 4,
                   [&](int quad) { Quad::load(from + 4 * quad).store(to + 4 * quad); });
}

}  // namespace scarecrow::cuda
