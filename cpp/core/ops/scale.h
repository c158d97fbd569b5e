// x * weight, with a weight for each unit.
#pragma once

#include "core/ops/rows.h"

namespace scarecrow::ops {

struct Scale {
  static constexpr const char* name = "scale";
  static Layout layout(const LayerSpec&, Index inputs) { return {inputs, {0, inputs}}; }

  template <class Lane, class Units>
  static SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units) {
    const float* weights = rows.weights();
    FOR_UNITS (unit, units, rows.width) rows.output.set(unit, rows.input[unit] * weights[unit]);
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    const float* weights = rows.weights();
    FOR_UNITS (unit, units, rows.width) write(unit, deltas[unit] * weights[unit]);
  }
};

}  // namespace scarecrow::ops
