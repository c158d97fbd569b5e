// The operations that are not matrix products, and the loss.
//
// Those that go row by row take `each_row(body)`, which calls `body(row, units)` for every
// row of the tile: with a thread to a row, or a subwarp.
#pragma once

#include "core/loss.h"
#include "core/ops/registry.h"
#include "kernels/epilogues.h"

namespace scarecrow::cuda {

// Calls `body(unit, row, load)` for every fourth row. `load(feature)` reads that quad of a buffer.
template <class Body>
__device__ void for_each_quad(const Context& ctx, Index width, Threads threads, const Body& body) {
  threads.for_each(static_cast<int>(width), parts_of(ctx.rows, 4), [&](int unit, int quad) {
    body(unit, 4 * quad,
         [&](Index feature) { return Quad::load(ctx.at(feature + unit) + 4 * quad); });
  });
}

template <class EachRow>
__device__ void forward_elementwise(const Context& ctx, const Operation& layer, Threads threads,
                                    const EachRow& each_row) {
  const ForwardEpilogue epilogue(ctx, layer);
  const Index width = layer.output.width;
  if (!layer.is_rowwise()) {
    return for_each_quad(ctx, width, threads, [&](int unit, int row, auto load) {
      Quad values = load(layer.input.values);
      if (layer.kind == Kind::add) values += load(layer.shortcut.values);
      epilogue(unit, row, values);
    });
  }
  const Tile tile = ctx.tile();
  each_row([&](int row, auto units) {
    ops::forward<float>({ctx.run.pass, layer, tile, row}, units);
    if (layer.output.gradient_mode == GradientMode::identity) return;
    units.sync();
    SCARECROW_ROLLED for (int unit = units.first; unit < width; unit += units.step) {
      epilogue(unit, row, Floats<1>::load(ctx.at(layer.output.values + unit) + row));
    }
  });
}

template <class EachRow>
__device__ void backward_elementwise(const Context& ctx, const Operation& layer, Threads threads,
                                     const EachRow& each_row) {
  if (!layer.is_rowwise()) {
    return for_each_quad(ctx, layer.output.width, threads, [&](int unit, int row, auto load) {
      const Quad deltas = load(layer.output.deltas);
      BackwardEpilogue(ctx, layer.input)(unit, row, deltas);
      if (layer.kind == Kind::add) BackwardEpilogue(ctx, layer.shortcut)(unit, row, deltas);
    });
  }
  const Tile tile = ctx.tile();
  each_row(
      [&](int row, auto units) { ops::backward<float>({ctx.run.pass, layer, tile, row}, units); });
}

// The reported penalty, whose sum over the weights is divided among the tile's rows.
template <class Units>
__device__ double penalty_share(const Context& ctx, int row, Units units) {
  const RunState& run = ctx.run;
  float sum = 0;
  SCARECROW_ROLLED for (int tensor = 0; tensor < run.tensor_count; ++tensor) {
    const float* const weights = ctx.work.weights + ctx.work.tensors[tensor].offset;
    const int size = static_cast<int>(ctx.work.tensors[tensor].size()),
              step = static_cast<int>(units.step);
    float squares = 0;
    for (int at = row * step + static_cast<int>(units.first); at < size; at += ctx.rows * step) {
      squares = math::multiply_add(weights[at], weights[at], squares);
    }
    sum += squares * static_cast<float>(ctx.work.tensor_states[tensor].decay_factor);
  }
  return run.optimizer.reported_penalty * run.loop.step_factors.decay * ctx.rows * units.sum(sum);
}

// Each row's loss, metrics and first deltas, and its outputs if the host wants them.
template <class EachRow>
__device__ void loss_and_metrics(const Context& ctx, const EachRow& each_row) {
  const RunState& run = ctx.run;
  const Pass& pass = run.pass;
  const Tile tile = ctx.tile();
  each_row([&](int row, auto units) {
    const bool real = row < ctx.rows;
    if (pass.loss >= 0) {
      const ops::GradientWriter<float> writer(pass.loss_input, tile);
      float loss = 0, correct = 0;
      Sums errors;
      const ops::LossRows<float, decltype(units)> rows{pass, tile, writer, row, 1, units};
      ops::loss_and_metrics(rows, loss, correct, errors, [](float value) { return value; });
      if (pass.sums_errors) {
        errors.absolute_error = units.sum(errors.absolute_error);
        errors.squared_error = units.sum(errors.squared_error);
      }
      double total = pass.with_gradient ? loss * run.loop.step_factors.loss : loss;
      if (pass.with_gradient && run.optimizer.reported_penalty > 0)
        total += penalty_share(ctx, row, units);
      if (real && units.first == 0) {
        ctx.work.row_sums[row] = {total, correct, errors.absolute_error, errors.squared_error};
        if (pass.with_gradient && !(fabs(total) < INFINITY))
          atomicOr(&ctx.original.non_finite_loss, 1);
      }
    }
    if (run.task == Task::train || !real) return;
    float* const outputs = run.task == Task::preview   ? run.batch_outputs
                           : run.task == Task::rescore ? run.training_outputs
                                                       : run.validation_outputs;
    // Without a loss, the outputs are the last layer's.
    const Index feature = pass.loss < 0 ? pass.loss_input.values : pass.features.predictions;
    const Index width = run.loop.reduction.outputs;
    SCARECROW_ROLLED for (Index unit = units.first; outputs && unit < width; unit += units.step) {
      outputs[(tile.position + row - pass.origin) * width + unit] =
          unscaled(tile.at(feature + unit)[row], unit, pass.target_scaling);
    }
  });
}

}  // namespace scarecrow::cuda
