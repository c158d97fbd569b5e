// The stages of a tile that are not matrix products. Activations are feature-major, so neighbouring
// threads take neighbouring rows.
#pragma once

#include "core/judging.h"
#include "job.h"
#include "kernels/threads.h"

namespace scarecrow::cuda {

// A thread reads one 32-byte sector of a row of floats.
constexpr Index gathered_columns = 8;

__device__ inline void gather(const Job& job, Threads threads) {
  const Pass& pass = job.pass;
  const Tile tile = job.tile;
  const auto fetch = [&](const Table& table, const Scaling& scaling, Index source, Index feature,
                         Index row, Range columns) {
    table.visit([&](auto cell) {
      const auto* cells = table.row<decltype(cell)>(source);
      for (Index column = columns.begin; column < least(columns.end, table.columns); ++column) {
        tile.at(feature + column)[row] = cell_value(cells, column, scaling);
      }
    });
  };
  const Data& data = pass.data;
  const Index groups = divide_up(data.inputs.columns, gathered_columns);
  // One more group fetches what the loss will need.
  threads.for_each(groups + (pass.loss >= 0), tile.rows, [&](Index group, Index row) {
    const Index source = pass.selection.shuffled_row(tile.position + row);
    if (group < groups) {
      return fetch(data.inputs, pass.input_scaling, source, pass.operations->input.values, row,
                   {group * gathered_columns, (group + 1) * gathered_columns});
    }
    const Range all{0, pass.judged.width};
    fetch(data.targets, pass.target_scaling, source, pass.features.targets, row, all);
    fetch(data.weights, {}, source, pass.features.weights, row, all);
    if (pass.learning) {
      fetch(pass.given_gradient, {}, tile.position + row - pass.origin, pass.features.weights, row,
            all);
    }
  });
}

// Applies an operation's activation and dropout to one value, and stores the result.
__device__ inline void finish(const Pass& pass, const Operation& operation, const Tile& tile,
                              Index unit, Index row, float value) {
  const Finish& with = operation.finish;
  math::Sloped<float> result{value, 1};
  math::Activations::visit(with.activation,
                           [&](auto activation) { result = activation.at(value, with.parameter); });
  if (rowwise::drops_out(pass, operation)) {
    const uint32_t key =
        math::dropout_row_key(pass.dropout_key, with.dropout_layer,
                              static_cast<uint32_t>(tile.position - pass.origin + row));
    const bool kept = math::dropout_keeps(key, static_cast<uint32_t>(unit), with.dropout);
    const float factor = kept ? 1 / (1 - with.dropout) : 0;
    result = {result.value * factor, result.slope * factor};
  }
  tile.at(operation.output.values + unit)[row] = result.value;
  if (rowwise::keeps_slopes(pass, operation)) {
    tile.at(operation.output.slopes + unit)[row] = result.slope;
  }
}

// Whether an operation needs a whole row in one thread.
SCARECROW_INLINE bool couples_units(const Operation& layer) {
  return layer.kind == Kind::softmax || layer.kind == Kind::layer_norm;
}

// For every kind of operation but dense.
__device__ inline void forward_units(const Job& job, const Operation& layer, Threads threads) {
  const Pass& pass = job.pass;
  const Tile tile = job.tile;
  const Index width = layer.output.width;
  if (!couples_units(layer)) {
    return threads.for_each(width, tile.rows, [&](Index unit, Index row) {
      float value = tile.at(layer.input.values + unit)[row];
      if (layer.kind == Kind::add) value += tile.at(layer.shortcut.values + unit)[row];
      finish(pass, layer, tile, unit, row, value);
    });
  }
  threads.for_each(tile.rows, [&](Index row) {
    if (layer.kind == Kind::softmax) rowwise::softmax_forward<float>(layer, tile, row);
    if (layer.kind == Kind::layer_norm) rowwise::layer_norm_forward<float>(pass, layer, tile, row);
    for (Index unit = 0; unit < width && layer.output.gate != Gate::open; ++unit) {
      finish(pass, layer, tile, unit, row, tile.at(layer.output.values + unit)[row]);
    }
  });
}

__device__ inline void backward_units(const Job& job, const Operation& layer, Threads threads) {
  const Tile tile = job.tile;
  if (!couples_units(layer)) {
    return threads.for_each(layer.output.width, tile.rows, [&](Index unit, Index row) {
      const Index at = unit * tile.stride + row;
      const float delta = tile.at(layer.output.deltas)[at];
      rowwise::Deposit<float>(layer.input, tile)(at, delta);
      if (layer.kind == Kind::add) rowwise::Deposit<float>(layer.shortcut, tile)(at, delta);
    });
  }
  threads.for_each(tile.rows, [&](Index row) {
    if (layer.kind == Kind::softmax) rowwise::softmax_backward<float>(layer, tile, row);
    if (layer.kind == Kind::layer_norm)
      rowwise::layer_norm_backward<float>(job.pass, layer, tile, row);
  });
}

// Each row's loss, metrics and first deltas, and its outputs if the host wants them.
__device__ inline void judge(const Job& job, Threads threads) {
  const Pass& pass = job.pass;
  const Tile tile = job.tile;
  const Index width = job.scorecard.outputs;
  float* outputs = nullptr;
  if (job.task == Task::preview) outputs = job.batch_outputs;
  if (job.task == Task::rescore) outputs = job.training_outputs;
  if (job.task == Task::validate) outputs = job.validation_outputs;
  // A preview is for the caller's own loss, which reads the last layer.
  const Index feature = pass.loss < 0 ? pass.judged.values : pass.features.predictions;
  threads.for_each(tile.rows, [&](Index row) {
    if (pass.loss >= 0) {
      const rowwise::Deposit<float> deposit(pass.judged, tile);
      float loss = 0, correct = 0;
      Sums sums;
      rowwise::judge(rowwise::Judged<float>(pass, tile, row, 1), pass.learning ? &deposit : nullptr,
                     loss, correct, sums, [](float value) { return value; });
      sums.loss = loss;
      sums.correct = correct;
      job.work.row_sums[row] = sums;
    }
    for (Index unit = 0; outputs && unit < width; ++unit) {
      outputs[(tile.position + row - pass.origin) * width + unit] =
          unscaled(tile.at(feature + unit)[row], unit, pass.target_scaling);
    }
  });
}

}  // namespace scarecrow::cuda
