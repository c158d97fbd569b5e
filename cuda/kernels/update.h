// The optimizer's step, and gradient clipping.
#pragma once

#include "kernels/context.h"

namespace scarecrow::cuda {

__device__ inline void find_coefficients(const Context& context, Threads threads) {
  const RunState& run = context.run;
  threads.for_each(run.updates ? run.tensor_count : 0, [&](int tensor) {
    context.work.coefficients[tensor] =
        coefficients(run.optimizer, run.current(context.work.tensor_states[tensor]),
                     run.loop.update_factors(run.progress), 1);
  });
}

template <int Count>
__device__ void update(const Context& context, int tensor, int place, Floats<Count> gradient) {
  const RunState& run = context.run;
  const Workspace& work = context.work;
  math::Coefficients with = work.coefficients[tensor];
  with.gradient_scale = run.clipping_scale;
  Floats<Count> weights = Floats<Count>::load(work.weights + place);
  math::Optimizers::visit(run.optimizer.kind, [&](auto optimizer) {
    constexpr int planes = math::plane_count<decltype(optimizer)>;
    Floats<Count> stored[math::max_state_planes] = {};
    SCARECROW_UNROLL for (int plane = 0; plane != planes; ++plane) {
      stored[plane] = Floats<Count>::load(work.state[plane] + place);
    }
    if (run.backs_up) weights.store(run.backup + place);
    if (with.regularises()) {
      SCARECROW_UNROLL for (int at = 0; at < Count; ++at) {
        math::regularise(weights[at], gradient[at], with);
      }
    }
    bool finite = true;
    SCARECROW_UNROLL for (int at = 0; at < Count; ++at) {
      float state[math::max_state_planes] = {};
      SCARECROW_UNROLL for (int i = 0; i != planes; ++i) state[i] = stored[i][at];
      float sum = weights[at] = optimizer.step(weights[at], gradient[at], state, with);
      SCARECROW_UNROLL for (int i = 0; i != planes; ++i) sum += stored[i][at] = state[i];
      finite &= math::absolute(sum) < INFINITY;
    }
    weights.store(work.weights + place);
    SCARECROW_UNROLL for (int i = 0; i != planes; ++i) stored[i].store(work.state[i] + place);
    if (!finite) atomicOr(&context.original.non_finite_update, 1);
  });
}

// Calls `body(tensor, place)` for each `Count` parameters. The last may reach into the padding.
template <int Count, class Body>
__device__ void for_each_unfrozen(const Context& context, Threads threads, const Body& body) {
  const Tensor* const tensors = context.work.tensors;
  const int last = context.run.tensor_count - 1;
  int tensor = 0;
  threads.for_each(context.run.plane_size / Count, [&](int item) {
    const int place = item * Count;
    SCARECROW_ROLLED while (tensor < last &&
                            place >= static_cast<int>(tensors[tensor + 1].offset)) {
      ++tensor;
    }
    if (!context.work.tensor_states[tensor].frozen) body(tensor, place);
  });
}

// Updates from the gradient's plane, whose padding is zero.
__device__ inline void update_plane(const Context& context, Threads threads) {
  for_each_unfrozen<4>(context, threads, [&](int tensor, int place) {
    update(context, tensor, place, Quad::load(context.work.gradient + place));
  });
}

// Clipping has two stages before the update, with barriers between. The second is one block's.
__device__ inline void square_gradient(const Context& context, Threads threads, int parts) {
  threads.for_each(parts, [&](int part) {
    double sum = 0;
    for_each_unfrozen<4>(context, {part, parts}, [&](int, int place) {
      for (const double value : Quad::load(context.work.gradient + place).values)
        sum += value * value;
    });
    context.work.squares[part] = sum;
  });
}

__device__ inline void find_clipping_scale(const Context& context, int parts) {
  Threads::of_block().fold(context.work.squares, parts);
  __syncthreads();
  if (threadIdx.x > 0) return;
  const double norm = sqrt(Threads::folded_total(context.work.squares, parts));
  context.original.clipping_scale = static_cast<float>(clipping_scale(context.run.optimizer, norm));
}

__device__ inline void copy_plane(const RunState& run, const float* from, float* to,
                                  Threads threads) {
  threads.for_each(run.plane_size / 4,
                   [&](int quad) { Quad::load(from + 4 * quad).store(to + 4 * quad); });
}

}  // namespace scarecrow::cuda
