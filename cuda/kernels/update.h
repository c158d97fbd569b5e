// What becomes of a parameter's gradient.
#pragma once

#include "kernels/stage.h"

namespace scarecrow::cuda {

__device__ inline void find_coefficients(const Stage& stage, Threads threads) {
  const Job& job = stage.job;
  threads.for_each(job.updates ? job.tensor_count : 0, [&](int tensor) {
    StepFactors factors = job.step_factors;
    factors.rate *= job.progress.rate_factor;
    stage.work.coefficients[tensor] =
        coefficients(job.rule, job.present(stage.work.states[tensor]), factors, 1);
  });
}

template <int Count>
__device__ void update(const Stage& stage, int tensor, int place, Floats<Count> gradient) {
  const Job& job = stage.job;
  const Workspace& work = stage.work;
  math::Coefficients with = work.coefficients[tensor];
  with.gradient_scale = job.clipping_scale;
  Floats<Count> weights = Floats<Count>::load(work.weights + place);
  math::UpdateRules::visit(job.rule.formula, [&](auto rule) {
    using Rule = decltype(rule);
    Floats<Count> moments[math::most_moments] = {};
    for (int moment = 0; moment != Rule::moments; ++moment) {
      moments[moment] = Floats<Count>::load(work.moments[moment] + place);
    }
    if (job.backs_up) weights.store(job.backup + place);
    if (with.regularises()) {
      SCARECROW_UNROLL for (int at = 0; at < Count; ++at) {
        math::regularise(weights[at], gradient[at], with);
      }
    }
    bool finite = true;
    SCARECROW_UNROLL for (int at = 0; at < Count; ++at) {
      float state[] = {moments[0][at], moments[1][at]};
      weights[at] = math::updated<Rule>(weights[at], gradient[at], state, with);
      moments[0][at] = state[0];
      moments[1][at] = state[1];
      finite &= math::absolute(weights[at] + state[0] + state[1]) < INFINITY;
    }
    weights.store(work.weights + place);
    for (int moment = 0; moment != Rule::moments; ++moment) {
      moments[moment].store(work.moments[moment] + place);
    }
    if (!finite) atomicOr(&stage.original.bad_update, 1);
  });
}

// Calls `body(tensor, place)` for each `Count` parameters. The last may reach into the padding.
template <int Count, class Body>
__device__ void for_each_unfrozen(const Stage& stage, Threads threads, const Body& body) {
  const Tensor* const tensors = stage.work.tensors;
  const int last = stage.job.tensor_count - 1;
  int tensor = 0;
  threads.for_each(stage.job.plane_size / Count, [&](int item) {
    const int place = item * Count;
    SCARECROW_ROLLED while (tensor < last &&
                            place >= static_cast<int>(tensors[tensor + 1].offset)) {
      ++tensor;
    }
    if (!stage.work.states[tensor].frozen) body(tensor, place);
  });
}

// Updates from the gradient's plane, whose padding is zero.
__device__ inline void update_plane(const Stage& stage, Threads threads) {
  for_each_unfrozen<4>(stage, threads, [&](int tensor, int place) {
    update(stage, tensor, place, Quad::load(stage.work.gradient + place));
  });
}

// Clipping has two stages before the update, with barriers between. The second is one block's.
__device__ inline void square_gradient(const Stage& stage, Threads threads, int parts) {
  threads.for_each(parts, [&](int part) {
    double sum = 0;
    for_each_unfrozen<4>(stage, {part, parts}, [&](int, int place) {
      for (const double value : Quad::load(stage.work.gradient + place).values)
        sum += value * value;
    });
    stage.work.squares[part] = sum;
  });
}

__device__ inline void find_clipping_scale(const Stage& stage, int parts) {
  Threads::of_block().fold(stage.work.squares, parts);
  __syncthreads();
  if (threadIdx.x > 0) return;
  const double norm = sqrt(Threads::folded_total(stage.work.squares, parts));
  stage.original.clipping_scale = static_cast<float>(clipping_scale(stage.job.rule, norm));
}

__device__ inline void copy_plane(const Job& job, const float* from, float* to, Threads threads) {
  threads.for_each(job.plane_size / 4,
                   [&](int quad) { Quad::load(from + 4 * quad).store(to + 4 * quad); });
}

}  // namespace scarecrow::cuda
