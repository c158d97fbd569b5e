// Learned periodic embeddings of numbers (after Gorishniy, Rubachev and Babenko, 2022). The outputs
// are the first `columns` inputs' embeddings, and then all the inputs as they are.
#pragma once

#include "core/ops/embedding.h"

namespace scarecrow::ops {

// cos(2 pi (frequency * x + phase)). Its parameters are the frequency, the phase, and a weight for
// each of its column's outputs.
struct PeriodicFeature {
  const float* parameters;
  Index column, width;

  static SCARECROW_INLINE Index size(const EmbeddingShape& shape) { return 2 + shape.width; }

  SCARECROW_INLINE PeriodicFeature(const float* weights, EmbeddingShape shape, Index column,
                                   Index number)
      : parameters(weights + (column * shape.count + number) * size(shape)),
        column(column),
        width(shape.width) {}

  // The derivative is with respect to the phase.
  template <class Lane>
  SCARECROW_INLINE Dual<Lane> at(Lane x) const {
    return cosine_of_turns(multiply_add(x, splat<Lane>(parameters[0]), splat<Lane>(parameters[1])));
  }

  // Calls `take(number, gradient)` for each parameter, with these rows' terms of its gradient.
  template <class Lane, class Take>
  SCARECROW_INLINE void differentiate(Lane x, Features<Lane> deltas, Take&& take) const {
    const Dual<Lane> cosine = at(x);
    Lane upstream{};
    SCARECROW_ROLLED for (Index output = 0; output < width; ++output) {
      const Lane delta = deltas[column * width + output];
      upstream = multiply_add(delta, splat<Lane>(parameters[2 + output]), upstream);
      take(2 + output, delta * cosine.value);
    }
    take(0, upstream * cosine.derivative * x);
    take(1, upstream * cosine.derivative);
  }
};

struct Periodic {
  static constexpr const char* name = "periodic";
  static constexpr int max_width = 64;
  static Layout layout(const LayerSpec& layer, Index inputs) {
    const EmbeddingShape shape = layer.attributes;
    return {
        .outputs = shape.fits(inputs) && shape.width <= max_width ? inputs + shape.outputs() : 0,
        .weights = {0, PeriodicFeature::size(shape) * shape.columns * shape.count},
        .cost = 4};  // most of which is the cosine
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units) {
    const EmbeddingShape shape = rows.layer.attributes;
    const Index inputs = rows.layer.input.width;
    FOR_UNITS (unit, units, inputs) {
      const Lane x = rows.input[unit];
      rows.output.set(shape.outputs() + unit, x);
      if (unit >= shape.columns) continue;
      // Four outputs at a time, so that their sums stay in registers.
      SCARECROW_ROLLED for (Index first = 0; first < shape.width; first += 4) {
        const Index count = shape.width - first;
        Lane sums[4] = {};
        SCARECROW_ROLLED for (Index number = 0; number < shape.count; ++number) {
          const PeriodicFeature feature(rows.weights(), shape, unit, number);
          const Lane y = feature.at(x).value;
          UNROLLED_FOR (at, 4) {
            if (at >= count) break;
            sums[at] = multiply_add(y, splat<Lane>(feature.parameters[2 + first + at]), sums[at]);
          }
        }
        UNROLLED_FOR (at, 4) {
          if (at < count) rows.output.set(unit * shape.width + first + at, sums[at]);
        }
      }
    }
  }

  template <class Lane, class Units>
  static SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units) {
    const Features<Lane> deltas = rows.deltas();
    const auto write = rows.gradient_writer();
    const EmbeddingShape shape = rows.layer.attributes;
    const Index inputs = rows.layer.input.width;
    FOR_UNITS (unit, units, inputs) {
      Lane sum = deltas[shape.outputs() + unit];
      const Index features = unit < shape.columns ? shape.count : 0;
      SCARECROW_ROLLED for (Index number = 0; number < features; ++number) {
        const PeriodicFeature feature(rows.weights(), shape, unit, number);
        const auto add_phase = [&](Index at, Lane gradient) SCARECROW_INLINE_LAMBDA {
          if (at == 1) sum = multiply_add(gradient, splat<Lane>(feature.parameters[0]), sum);
        };
        feature.differentiate(rows.input[unit], deltas, add_phase);
      }
      write(unit, sum);
    }
  }
};

}  // namespace scarecrow::ops
