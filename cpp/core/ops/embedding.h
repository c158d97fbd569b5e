// An embedding table. The first inputs pass through; each of the last `columns` is a level, and is
// replaced by that row of the table.
#pragma once

#include "core/ops/rows.h"

namespace scarecrow::ops {

// Each of `columns` inputs becomes `width` values, from `count` levels or periodic features.
struct EmbeddingShape {
  int columns, count, width;

  SCARECROW_INLINE EmbeddingShape(const Attributes& from)
      : columns(from.ints[0]), count(from.ints[1]), width(from.ints[2]) {}
  SCARECROW_INLINE Index outputs() const { return Index{columns} * width; }
  bool fits(Index inputs) const {
    return columns > 0 && columns <= inputs && count > 0 && width > 0;
  }
};

struct Embedding {
  static constexpr const char* name = "embedding";
  static Layout layout(const LayerSpec& layer, Index inputs) {
    const EmbeddingShape shape = layer.attributes;
    return {.outputs = shape.fits(inputs) ? inputs - shape.columns + shape.outputs() : 0,
            .weights = {0, Index{shape.count} * shape.width},
            .cost = 0,  // a row reads little of the table
            .looked_up = shape.outputs()};
  }

  // The row of the table that a value names, or -1 if it names none.
  static SCARECROW_INLINE Index level_of(float value, const EmbeddingShape& shape) {
    const bool within = value >= 0 && value < static_cast<float>(shape.count);
    const int level = within ? static_cast<int>(value) : -1;
    return static_cast<float>(level) == value ? level : -1;
  }

  static SCARECROW_INLINE Index passed_inputs(const Operation& layer) {
    return layer.input.width - EmbeddingShape(layer.attributes).columns;
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units) {
    const EmbeddingShape shape = rows.layer.attributes;
    const Index passed = passed_inputs(rows.layer), stride = rows.tile.stride;
    FOR_UNITS (unit, units, passed) rows.output.set(unit, rows.input[unit]);
    FOR_UNITS (unit, units, shape.columns) {
      float* const to = rows.output.start + (passed + unit * shape.width) * stride;
      for (int lane = 0; lane < int{sizeof(Lane) / sizeof(float)}; ++lane) {
        const Index level = level_of(rows.input.start[(passed + unit) * stride + lane], shape);
        const float* const row = rows.weights() + max(level, 0) * shape.width;
        for (Index at = 0; at < shape.width; ++at) to[at * stride + lane] = level < 0 ? 0 : row[at];
      }
    }
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    const Index inputs = rows.layer.input.width, passed = passed_inputs(rows.layer);
    FOR_UNITS (unit, units, inputs) write(unit, unit < passed ? deltas[unit] : Lane{});
  }
};

}  // namespace scarecrow::ops
