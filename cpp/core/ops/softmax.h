// Softmax, with the row's maximum subtracted so that no exponential overflows.
#pragma once

#include "core/ops/rows.h"

namespace scarecrow::ops {

template <class Lane>
struct SoftmaxSums {
  Lane largest = splat<Lane>(-INFINITY), total{};

  // Leaves e^(logit - largest) in `powers`.
  template <class Units>
  SCARECROW_INLINE SoftmaxSums(Features<Lane> logits, Features<Lane> powers, Index width,
                               Units units) {
    FOR_UNITS (unit, units, width) largest = maximum(logits[unit], largest);
    largest = units.largest(largest);
    FOR_UNITS (unit, units, width) {
      const Lane power = math::exp(logits[unit] - largest);
      powers.set(unit, power);
      total += power;
    }
    total = units.sum(total);
  }
};

struct Softmax {
  static constexpr const char* name = "softmax";
  static Layout layout(const LayerSpec&, Index inputs) {
    return {.outputs = inputs, .reads_output = true};
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units) {
    const Lane inverse = 1.0f / SoftmaxSums<Lane>(rows.input, rows.output, rows.width, units).total;
    FOR_UNITS (unit, units, rows.width) rows.output.set(unit, rows.output[unit] * inverse);
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    Lane mean{};
    FOR_UNITS (unit, units, rows.width) mean = multiply_add(rows.output[unit], deltas[unit], mean);
    mean = units.sum(mean);
    FOR_UNITS (unit, units, rows.width) write(unit, rows.output[unit] * (deltas[unit] - mean));
  }
};

}  // namespace scarecrow::ops
