// Applying an operation's activation and dropout, and passing deltas back through them.
#pragma once

#include "core/ops/rows.h"
#include "cpu/kernels/packing.h"

namespace scarecrow::cpu {
namespace {

using GradientWriter = ops::GradientWriter<Lanes>;
using ops::drops_out;
using ops::saves_derivatives;

// Over `count` floats. `derivatives` may be null.
void activate(const Epilogue& epilogue, const float* from, float* values, float* derivatives,
              Index count) {
  const float parameter = epilogue.parameter;
  math::Activations::visit(epilogue.activation, [&]<class Activation>(Activation) {
    if (!derivatives) {
      for (Index at = 0; at < count; at += lanes) {
        store(values + at, Activation::at(load(from + at), parameter).value);
      }
      return;
    }
    for (Index at = 0; at < count; at += lanes) {
      const auto [value, derivative] = Activation::at(load(from + at), parameter);
      store(values + at, value);
      store(derivatives + at, derivative);
    }
  });
}

void drop_out(const Pass& pass, const Operation& operation, const Tile& tile, Range units) {
  const float probability = ops::dropout_probability(pass, operation.epilogue);
  const Lanes scale = splat(1 / (1 - probability));
  const bool saves = saves_derivatives(pass, operation);
  const Index stride = tile.stride;
  for (Index row = 0; row < stride; row += lanes) {
    const LaneBits key = math::dropout_row_key(
        pass.dropout_key, operation.epilogue.dropout_layer,
        lane_numbers() + static_cast<uint32_t>(tile.position - pass.origin + row));
    float* values = tile.at(operation.output.values) + row;
    float* derivatives = saves ? tile.at(operation.output.derivatives) + row : nullptr;
    for (Index unit = units.begin; unit < units.end; ++unit) {
      const Lanes factor =
          math::dropout_keeps(key, static_cast<uint32_t>(unit), probability) ? scale : Lanes{};
      store(values + unit * stride, load(values + unit * stride) * factor);
      if (saves) store(derivatives + unit * stride, load(derivatives + unit * stride) * factor);
    }
  }
}

// Reads the features that start at `from`, and writes some units of the operation's output.
void apply_epilogue(const Pass& pass, const Operation& operation, const Tile& tile, Index from,
                    Range units) {
  const Buffer& output = operation.output;
  if (output.gradient_mode == GradientMode::identity && from == output.values) return;
  activate(operation.epilogue, tile.at(from + units.begin), tile.at(output.values + units.begin),
           saves_derivatives(pass, operation) ? tile.at(output.derivatives + units.begin) : nullptr,
           units.size() * tile.stride);
  if (drops_out(pass, operation)) drop_out(pass, operation, tile, units);
}

}  // namespace
}  // namespace scarecrow::cpu
