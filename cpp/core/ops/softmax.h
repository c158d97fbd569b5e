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
    SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
      largest = maximum(logits[unit], largest);
    }
    largest = units.largest(largest);
    SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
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
    SCARECROW_ROLLED for (Index unit = units.first; unit < rows.width; unit += units.step) {
      rows.output.set(unit, rows.output[unit] * inverse);
    }
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    Lane mean{};
    SCARECROW_ROLLED for (Index unit = units.first; unit < rows.width; unit += units.step) {
      mean = multiply_add(rows.output[unit], deltas[unit], mean);
    }
    mean = units.sum(mean);
    SCARECROW_ROLLED for (Index unit = units.first; unit < rows.width; unit += units.step) {
      write(unit, rows.output[unit] * (deltas[unit] - mean));
    }
  }
};

}  // namespace scarecrow::ops
