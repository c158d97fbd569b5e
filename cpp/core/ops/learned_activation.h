// x + weight * (f(x) - x), with a weight for each unit. f is the attributes' activation, and
// floats[0] its parameter. It saves f(x) - x, and then the derivatives with respect to x.
#pragma once

#include "core/ops/rows.h"

namespace scarecrow::ops {

struct LearnedActivation {
  static constexpr const char* name = "learned_activation";
  static Layout layout(const LayerSpec&, Index inputs) {
    return {.outputs = inputs, .weights = {0, inputs}, .saved = 2 * inputs};
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units) {
    const bool saves = rows.pass.with_gradient;
    const Features<Lane> saved = saves ? rows.saved() : rows.output;
    const float *weights = rows.weights(), parameter = rows.layer.attributes.floats[0];
    Activations::visit(rows.layer.attributes.activation, [&](auto f) SCARECROW_INLINE_LAMBDA {
      FOR_UNITS (unit, units, rows.width) {
        const Lane x = rows.input[unit], weight = splat<Lane>(weights[unit]);
        const Dual<Lane> y = f.at(x, parameter);
        rows.output.set(unit, multiply_add(y.value - x, weight, x));
        if (!saves) continue;
        saved.set(unit, y.value - x);
        saved.set(rows.width + unit, multiply_add(y.derivative - 1.0f, weight, splat<Lane>(1)));
      }
    });
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> saved = rows.saved(), deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    FOR_UNITS (unit, units, rows.width) write(unit, deltas[unit] * saved[rows.width + unit]);
  }
};

}  // namespace scarecrow::ops
