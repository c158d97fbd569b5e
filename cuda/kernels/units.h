// The operations that are not matrix products, and the loss.
//
// Those that go row by row take `each_row(body)`, which calls `body(row, units)` for every
// row of the tile: with a thread to a row, or a squad.
#pragma once

#include "core/judging.h"
#include "core/operations.h"
#include "kernels/results.h"

namespace scarecrow::cuda {

// Calls `body(unit, row, load)` for every fourth row, where `load(feature)` reads the same place of
// another buffer.
template <class Body>
__device__ void for_each_quad(const Stage& stage, Index width, Threads threads, const Body& body) {
  threads.for_each(static_cast<int>(width), parts_of(stage.rows, 4), [&](int unit, int quad) {
    body(unit, 4 * quad,
         [&](Index feature) { return Quad::load(stage.at(feature + unit) + 4 * quad); });
  });
}

template <class EachRow>
__device__ void forward_units(const Stage& stage, const Operation& layer, Threads threads,
                              const EachRow& each_row) {
  const Finisher finish(stage, layer);
  const Index width = layer.output.width;
  if (!rowwise::goes_by_row(layer)) {
    return for_each_quad(stage, width, threads, [&](int unit, int row, auto load) {
      Quad values = load(layer.input.values);
      if (layer.kind == Kind::add) values += load(layer.shortcut.values);
      finish(unit, row, values);
    });
  }
  const Tile tile = stage.tile();
  each_row([&](int row, auto units) {
    rowwise::forward<float>(stage.job.pass, layer, tile, row, units);
    if (layer.output.gate == Gate::open) return;
    units.meet();
    SCARECROW_ROLLED for (int unit = units.first; unit < width; unit += units.step) {
      finish(unit, row, Floats<1>::load(stage.at(layer.output.values + unit) + row));
    }
  });
}

template <class EachRow>
__device__ void backward_units(const Stage& stage, const Operation& layer, Threads threads,
                               const EachRow& each_row) {
  if (!rowwise::goes_by_row(layer)) {
    return for_each_quad(stage, layer.output.width, threads, [&](int unit, int row, auto load) {
      const Quad deltas = load(layer.output.deltas);
      Depositor(stage, layer.input)(unit, row, deltas);
      if (layer.kind == Kind::add) Depositor(stage, layer.shortcut)(unit, row, deltas);
    });
  }
  const Tile tile = stage.tile();
  each_row([&](int row, auto units) {
    rowwise::backward<float>(stage.job.pass, layer, tile, row, units);
  });
}

// A row's share of the penalty that the tile's rows report between them.
template <class Units>
__device__ double penalty_share(const Stage& stage, int row, Units units) {
  const Job& job = stage.job;
  float sum = 0;
  SCARECROW_ROLLED for (int tensor = 0; tensor < job.tensor_count; ++tensor) {
    const float* const weights = stage.work.weights + stage.work.tensors[tensor].offset;
    const int size = static_cast<int>(stage.work.tensors[tensor].size()),
              step = static_cast<int>(units.step);
    float squares = 0;
    for (int at = row * step + static_cast<int>(units.first); at < size; at += stage.rows * step) {
      squares = math::multiply_add(weights[at], weights[at], squares);
    }
    sum += squares * static_cast<float>(stage.work.states[tensor].decay_factor);
  }
  return job.rule.reported_penalty * job.step_factors.decay * stage.rows * units.sum(sum);
}

// Each row's loss, metrics and first deltas, and its outputs if the host wants them.
template <class EachRow>
__device__ void judge(const Stage& stage, const EachRow& each_row) {
  const Job& job = stage.job;
  const Pass& pass = job.pass;
  const Tile tile = stage.tile();
  each_row([&](int row, auto units) {
    const bool real = row < stage.rows;
    if (pass.loss >= 0) {
      const rowwise::Deposit<float> deposit(pass.judged, tile);
      float loss = 0, correct = 0;
      Sums errors;
      rowwise::judge(rowwise::Judged<float, decltype(units)>(pass, tile, row, 1, units), deposit,
                     loss, correct, errors, [](float value) { return value; });
      if (pass.sums_errors) {
        errors.absolute_error = units.sum(errors.absolute_error);
        errors.squared_error = units.sum(errors.squared_error);
      }
      double total = pass.learning ? loss * job.step_factors.loss : loss;
      if (pass.learning && job.rule.reported_penalty > 0) total += penalty_share(stage, row, units);
      if (real && units.first == 0) {
        stage.work.row_sums[row] = {total, correct, errors.absolute_error, errors.squared_error};
        if (pass.learning && !(fabs(total) < INFINITY)) atomicOr(&stage.original.bad_loss, 1);
      }
    }
    if (job.task == Task::learn || !real) return;
    float* const outputs = job.task == Task::preview   ? job.batch_outputs
                           : job.task == Task::rescore ? job.training_outputs
                                                       : job.validation_outputs;
    // A preview is for the caller's own loss, which reads the last layer.
    const Index feature = pass.loss < 0 ? pass.judged.values : pass.features.predictions;
    const Index width = job.scorecard.outputs;
    SCARECROW_ROLLED for (Index unit = units.first; outputs && unit < width; unit += units.step) {
      outputs[(tile.position + row - pass.origin) * width + unit] =
          unscaled(tile.at(feature + unit)[row], unit, pass.target_scaling);
    }
  });
}

}  // namespace scarecrow::cuda
