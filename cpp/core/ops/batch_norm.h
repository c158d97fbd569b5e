// Batch normalisation (Ioffe and Szegedy, 2015). floats[0] is epsilon and floats[1] the momentum.
// It saves the normalised values.
//
// The sums over a batch are an engine's own work, between operations. This part is row-wise, and
// takes them from `Pass::batch_statistics`; without those, it uses the running statistics.
#pragma once

#include "core/ops/rows.h"

namespace scarecrow::ops {

struct BatchNorm {
  static constexpr const char* name = "batch_norm";
  static Layout layout(const LayerSpec&, Index inputs) {
    return {.outputs = inputs, .weights = {0, inputs}, .saved = inputs};
  }

  // One unit's. The last two are the batch's means of its deltas, and of their products with the
  // normalised values.
  struct Statistics {
    float mean, inverse_deviation, variance, mean_delta = 0, projection = 0;
  };

  static SCARECROW_INLINE Statistics* of_batch(const Pass& pass, const Operation& layer) {
    return reinterpret_cast<Statistics*>(pass.batch_statistics) + layer.normalised_before;
  }
  static SCARECROW_INLINE Statistics from(const Operation& layer, float mean, float variance) {
    return {mean, 1 / sqrtf(variance + layer.attributes.floats[0]), variance};
  }
  static SCARECROW_INLINE Statistics running(const Pass& pass, const Operation& layer, Index unit) {
    const float* const means = pass.parameters + layer.running;
    return from(layer, means[unit], means[layer.output.width + unit]);
  }
  static SCARECROW_INLINE Statistics of_unit(const Pass& pass, const Operation& layer, Index unit) {
    return pass.batch_statistics ? of_batch(pass, layer)[unit] : running(pass, layer, unit);
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units) {
    const auto write = rows.normalised_writer();
    FOR_UNITS (unit, units, rows.width) {
      const Statistics of = of_unit(rows.pass, rows.layer, unit);
      write(unit, (rows.input[unit] - of.mean) * of.inverse_deviation);
    }
  }

  // The means give a tile's padding rows nonzero deltas, which the engine must clear.
  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> saved = rows.saved(), deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    const float* gain = rows.weights();
    FOR_UNITS (unit, units, rows.width) {
      const Statistics of = of_unit(rows.pass, rows.layer, unit);
      write(unit, (deltas[unit] - of.mean_delta - saved[unit] * of.projection) *
                      (gain[unit] * of.inverse_deviation));
    }
  }
};

}  // namespace scarecrow::ops
