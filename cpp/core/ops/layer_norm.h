// Layer normalisation (Ba, Kiros and Hinton, 2016). floats[0] is epsilon. It saves the normalised
// values, and then 1 / the standard deviation.
#pragma once

#include "core/ops/rows.h"

namespace scarecrow::ops {

struct LayerNorm {
  static constexpr const char* name = "layer_norm";
  static Layout layout(const LayerSpec&, Index inputs) {
    return {.outputs = inputs, .weights = {0, inputs}, .saved = inputs + 1};
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units) {
    const auto count = static_cast<float>(rows.width);
    Lane mean{}, squares{};
    FOR_UNITS (unit, units, rows.width) mean += rows.input[unit];
    mean = units.sum(mean) / count;
    FOR_UNITS (unit, units, rows.width) {
      squares = multiply_add(rows.input[unit] - mean, rows.input[unit] - mean, squares);
    }
    const Lane inverse =
        1.0f / square_root(units.sum(squares) / count + rows.layer.attributes.floats[0]);
    if (rows.pass.with_gradient && units.first == 0) rows.saved().set(rows.width, inverse);
    const auto write = rows.normalised_writer();
    FOR_UNITS (unit, units, rows.width) write(unit, (rows.input[unit] - mean) * inverse);
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> saved = rows.saved(), deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    const float* gain = rows.weights();
    Lane mean{}, projection{};
    FOR_UNITS (unit, units, rows.width) {
      mean += deltas[unit] * gain[unit];
      projection = multiply_add(deltas[unit] * gain[unit], saved[unit], projection);
    }
    mean = units.sum(mean) / static_cast<float>(rows.width);
    projection = units.sum(projection) / static_cast<float>(rows.width);
    FOR_UNITS (unit, units, rows.width) {
      write(unit,
            saved[rows.width] * (deltas[unit] * gain[unit] - mean - saved[unit] * projection));
    }
  }
};

}  // namespace scarecrow::ops
