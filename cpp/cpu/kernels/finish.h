// Applying an operation's activation and dropout, and passing deltas back through them.
#pragma once

#include "core/rowwise.h"
#include "cpu/kernels/vectors.h"

namespace scarecrow::cpu {
namespace {

using Deposit = rowwise::Deposit<Lanes>;
using rowwise::drops_out;
using rowwise::keeps_slopes;

// Over `count` floats. `slopes` may be null.
void activate(const Finish& finish, const float* from, float* values, float* slopes, Index count) {
  const float parameter = finish.parameter;
  math::Activations::visit(finish.activation, [&]<class Activation>(Activation) {
    if (!slopes) {
      for (Index at = 0; at < count; at += lanes) {
        store(values + at, Activation::at(load(from + at), parameter).value);
      }
      return;
    }
    for (Index at = 0; at < count; at += lanes) {
      const auto [value, slope] = Activation::at(load(from + at), parameter);
      store(values + at, value);
      store(slopes + at, slope);
    }
  });
}

void drop_out(const Pass& pass, const Operation& operation, const Tile& tile, Range units) {
  const float probability = rowwise::dropout_probability(pass, operation.finish);
  const Lanes boost = splat(1 / (1 - probability));
  const bool sloped = keeps_slopes(pass, operation);
  const Index stride = tile.stride;
  for (Index row = 0; row < stride; row += lanes) {
    const LaneBits key = math::dropout_row_key(
        pass.dropout_key, operation.finish.dropout_layer,
        lane_numbers() + static_cast<uint32_t>(tile.position - pass.origin + row));
    float* values = tile.at(operation.output.values) + row;
    float* slopes = sloped ? tile.at(operation.output.slopes) + row : nullptr;
    for (Index unit = units.begin; unit < units.end; ++unit) {
      const Lanes factor =
          math::dropout_keeps(key, static_cast<uint32_t>(unit), probability) ? boost : Lanes{};
      store(values + unit * stride, load(values + unit * stride) * factor);
      if (sloped) store(slopes + unit * stride, load(slopes + unit * stride) * factor);
    }
  }
}

// Turns the features from `from` on into some units of the operation's output.
void finish(const Pass& pass, const Operation& operation, const Tile& tile, Index from,
            Range units) {
  const Buffer& output = operation.output;
  if (output.gate == Gate::open && from == output.values) return;
  activate(operation.finish, tile.at(from + units.begin), tile.at(output.values + units.begin),
           keeps_slopes(pass, operation) ? tile.at(output.slopes + units.begin) : nullptr,
           units.size() * tile.stride);
  if (drops_out(pass, operation)) drop_out(pass, operation, tile, units);
}

// Follows a deposit. A dense layer's weight gradient wants its deltas as panels [rows, lanes];
// they are made now, while in L1.
SCARECROW_INLINE void settle(const Source& source, const Tile& tile, Range units) {
  if (source.deltas_by_row < 0 || !source.completes) return;
  for (Index unit = units.begin; unit + lanes <= units.end; unit += lanes) {
    for (Index row = 0; row < tile.stride; row += lanes) {
      transpose(tile.at(source.deltas + unit) + row, tile.stride,
                tile.at(source.deltas_by_row + unit) + row * lanes, lanes);
    }
  }
}

}  // namespace
}  // namespace scarecrow::cpu
