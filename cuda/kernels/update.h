// What becomes of a parameter's gradient.
#pragma once

#include "job.h"
#include "kernels/threads.h"

namespace scarecrow::cuda {

__device__ inline void update(Job& job, int tensor, Index at, float gradient) {
  math::Coefficients with = job.work.coefficients[tensor];
  with.gradient_scale = job.clipping_scale;
  const Workspace& work = job.work;
  float weight = work.weights[at];
  math::UpdateRules::visit(job.rule.formula, [&](auto rule) {
    using Rule = decltype(rule);
    float state[math::most_moments] = {};
    for (int moment = 0; moment != Rule::moments; ++moment)
      state[moment] = work.moments[moment][at];
    if (job.backs_up) job.backup[at] = weight;
    if (with.regularises()) math::regularise(weight, gradient, with);
    weight = math::updated<Rule>(weight, gradient, state, with);
    work.weights[at] = weight;
    for (int moment = 0; moment != Rule::moments; ++moment)
      work.moments[moment][at] = state[moment];
    if (!(math::absolute(weight + state[0] + state[1]) < INFINITY)) atomicOr(&job.broken, 1);
  });
}

// Takes one tile's share. It is used at once if it completes the batch and nothing is clipped.
__device__ inline void take_gradient(Job& job, int tensor, Index at, float gradient) {
  if (job.tile.position > job.pass.origin) gradient += job.gradient[at];
  if (job.updates && !job.clips()) return update(job, tensor, at, gradient);
  job.gradient[at] = gradient;
}

__device__ inline void layer_norm_gradient(Job& job, const Operation& layer, Threads threads) {
  const Tile tile = job.tile;
  threads.for_each(layer.output.width, [&](Index unit) {
    const float *deltas = tile.at(layer.output.deltas + unit),
                *values = tile.at(layer.normalised + unit);
    float gain = 0, bias = 0;
    for (Index row = 0; row < tile.rows; ++row) {
      gain = math::multiply_add(deltas[row], values[row], gain);
      bias += deltas[row];
    }
    take_gradient(job, layer.weights_tensor, layer.weights + unit, gain);
    take_gradient(job, layer.bias_tensor, layer.bias + unit, bias);
  });
}

template <class Body>
__device__ void for_each_unfrozen(const Job& job, Threads threads, const Body& body) {
  for (int tensor = 0; tensor < job.tensor_count; ++tensor) {
    if (job.states[tensor].frozen) continue;
    const Index offset = job.tensors[tensor].offset;
    threads.for_each(job.tensors[tensor].size(), [&](Index at) { body(tensor, offset + at); });
  }
}

// Clipping has three stages, with barriers between. The second is one block's.
__device__ inline void square_gradient(Job& job, Threads threads) {
  double sum = 0;
  for_each_unfrozen(job, threads, [&](int, Index at) {
    sum += static_cast<double>(job.gradient[at]) * job.gradient[at];
  });
  job.work.squares[threads.index] = sum;
}

__device__ inline void find_clipping_scale(Job& job, Index squares) {
  Threads::of_block().fold(job.work.squares, squares);
  __syncthreads();
  if (threadIdx.x > 0) return;
  const double norm = sqrt(Threads::folded_total(job.work.squares, squares));
  job.clipping_scale = static_cast<float>(clipping_scale(job.rule, norm));
}

__device__ inline void update_clipped(Job& job, Threads threads) {
  for_each_unfrozen(job, threads,
                    [&](int tensor, Index at) { update(job, tensor, at, job.gradient[at]); });
}

__device__ inline void copy_plane(const Job& job, const float* from, float* to, Threads threads) {
  threads.for_each(job.plane_size, [&](Index at) { to[at] = from[at]; });
}

}  // namespace scarecrow::cuda
