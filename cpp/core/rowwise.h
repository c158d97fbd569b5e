// The operations that are taken row by row, for every engine. With a row to a lane they are plain
// loops over features: a CPU takes a vector of rows at a time, and a GPU thread one row, or some of
// one row's units.
#pragma once

#include "core/pass.h"

namespace scarecrow::rowwise {

using namespace math;

SCARECROW_INLINE bool keeps_slopes(const Pass& pass, const Operation& operation) {
  return pass.learning && operation.output.gate == Gate::slopes;
}

SCARECROW_INLINE bool drops_out(const Pass& pass, const Operation& operation) {
  return pass.dropout && operation.finish.dropout > 0;
}

SCARECROW_INLINE float dropout_probability(const Pass& pass, const Finish& finish) {
  return finish.dropout * pass.dropout_factor;
}

// Which of a row's units are the caller's, and how it combines a value with those who have the
// rest.
struct EveryUnit {
  static constexpr Index first = 0, step = 1;

  // Makes what the others have stored visible.
  SCARECROW_INLINE void meet() const {}

  template <class Lane>
  SCARECROW_INLINE Lane sum(Lane value) const {
    return value;
  }
  template <class Lane>
  SCARECROW_INLINE Lane largest(Lane value) const {
    return value;
  }
  // The least of the positions that come with the largest value.
  template <class Lane>
  SCARECROW_INLINE Lane position_of_largest(Lane, Lane position) const {
    return position;
  }
};

// Takes the loss gradient with respect to a buffer's values, and leaves its deltas.
template <class Lane>
struct Deposit {
  Gate gate;
  bool adds;
  const float* gates;  // the values or the slopes
  float* deltas;

  SCARECROW_INLINE Deposit(const Source& source, const Tile& tile)
      : gate(source.gate),
        adds(source.adds),
        gates(tile.at(source.gate == Gate::slopes ? source.slopes : source.values)),
        deltas(tile.at(source.deltas)) {}

  // `each(change)` calls `change(at, gradient)` for some vectors, where `at` counts floats from the
  // start of the buffer. Each branch is then taken once for them all.
  template <class Each>
  SCARECROW_INLINE void all(Each&& each) const {
    if (gate == Gate::rectified) {
      each([&](Index at, Lane& sum) { sum = Rectified::backward(load<Lane>(gates + at), sum); });
    } else if (gate == Gate::slopes) {
      each([&](Index at, Lane& sum) { sum *= load<Lane>(gates + at); });
    }
    if (adds) each([&](Index at, Lane& sum) { sum += load<Lane>(deltas + at); });
    each([&](Index at, Lane& sum) { store(deltas + at, sum); });
  }

  SCARECROW_INLINE void operator()(Index at, Lane gradient) const {
    all([&](auto change) SCARECROW_INLINE_LAMBDA { change(at, gradient); });
  }
};

// A buffer, for the rows in one lane type.
template <class Lane>
struct Features {
  float* start;
  Index stride;

  SCARECROW_INLINE Features(const Tile& tile, Index feature, Index row)
      : start(tile.at(feature) + row), stride(tile.stride) {}
  SCARECROW_INLINE Lane operator[](Index unit) const { return load<Lane>(start + unit * stride); }
  SCARECROW_INLINE void set(Index unit, Lane value) const { store(start + unit * stride, value); }
};

template <class Lane>
struct Softmax {
  Lane largest = splat<Lane>(-INFINITY), total{};

  // Leaves e^(logit - largest) in `powers`.
  template <class Units>
  SCARECROW_INLINE Softmax(Features<Lane> logits, Features<Lane> powers, Index width, Units units) {
    SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
      largest = larger(logits[unit], largest);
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

template <class Lane, class Units>
SCARECROW_INLINE void softmax_forward(const Operation& layer, const Tile& tile, Index row,
                                      Units units) {
  const Features<Lane> output(tile, layer.output.values, row);
  const Index width = layer.output.width;
  const Lane inverse =
      1.0f / Softmax<Lane>({tile, layer.input.values, row}, output, width, units).total;
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    output.set(unit, output[unit] * inverse);
  }
}

template <class Lane, class Units>
SCARECROW_INLINE void softmax_backward(const Operation& layer, const Tile& tile, Index row,
                                       Units units) {
  const Features<Lane> output(tile, layer.output.values, row),
      deltas(tile, layer.output.deltas, row);
  const Deposit<Lane> deposit(layer.input, tile);
  Lane mean{};
  SCARECROW_ROLLED for (Index unit = units.first; unit < layer.output.width; unit += units.step) {
    mean = multiply_add(output[unit], deltas[unit], mean);
  }
  mean = units.sum(mean);
  SCARECROW_ROLLED for (Index unit = units.first; unit < layer.output.width; unit += units.step) {
    deposit(unit * tile.stride + row, output[unit] * (deltas[unit] - mean));
  }
}

template <class Lane, class Units>
SCARECROW_INLINE void layer_norm_forward(const Pass& pass, const Operation& layer, const Tile& tile,
                                         Index row, Units units) {
  const Features<Lane> input(tile, layer.input.values, row), output(tile, layer.output.values, row);
  const Index width = layer.output.width;
  Lane mean{}, squares{};
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) mean +=
      input[unit];
  mean = units.sum(mean) / static_cast<float>(width);
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    squares = multiply_add(input[unit] - mean, input[unit] - mean, squares);
  }
  const Lane inverse =
      1.0f / square_root(units.sum(squares) / static_cast<float>(width) + layer.epsilon);
  const Features<Lane> kept = pass.learning ? Features<Lane>(tile, layer.weighed, row) : output;
  if (pass.learning && units.first == 0) kept.set(width, inverse);
  const float *gain = pass.parameters + layer.weights, *bias = pass.parameters + layer.bias;
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    const Lane normalised = (input[unit] - mean) * inverse;
    kept.set(unit, normalised);
    output.set(unit, multiply_add(normalised, splat<Lane>(gain[unit]), splat<Lane>(bias[unit])));
  }
}

template <class Lane, class Units>
SCARECROW_INLINE void layer_norm_backward(const Pass& pass, const Operation& layer,
                                          const Tile& tile, Index row, Units units) {
  const Features<Lane> normalised(tile, layer.weighed, row), deltas(tile, layer.output.deltas, row);
  const Deposit<Lane> deposit(layer.input, tile);
  const Index width = layer.output.width;
  const float* gain = pass.parameters + layer.weights;
  Lane mean{}, slope{};
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    mean += deltas[unit] * gain[unit];
    slope = multiply_add(deltas[unit] * gain[unit], normalised[unit], slope);
  }
  mean = units.sum(mean) / static_cast<float>(width);
  slope = units.sum(slope) / static_cast<float>(width);
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    deposit(unit * tile.stride + row,
            normalised[width] * (deltas[unit] * gain[unit] - mean - normalised[unit] * slope));
  }
}

template <class Lane, class Units>
SCARECROW_INLINE void scale_forward(const Pass& pass, const Operation& layer, const Tile& tile,
                                    Index row, Units units) {
  const Features<Lane> input(tile, layer.input.values, row), output(tile, layer.output.values, row);
  const float* gain = pass.parameters + layer.weights;
  const Index width = layer.output.width;
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    output.set(unit, input[unit] * gain[unit]);
  }
}

// x + share * (f(x) - x), with a share for each unit.
template <class Lane, class Units>
SCARECROW_INLINE void blend_forward(const Pass& pass, const Operation& layer, const Tile& tile,
                                    Index row, Units units) {
  const Features<Lane> input(tile, layer.input.values, row), output(tile, layer.output.values, row);
  const bool learning = pass.learning;
  const Features<Lane> kept = learning ? Features<Lane>(tile, layer.weighed, row) : output;
  const float *shares = pass.parameters + layer.weights, parameter = layer.blended.parameter;
  const Index width = layer.output.width;
  Activations::visit(layer.blended.activation, [&](auto activation) SCARECROW_INLINE_LAMBDA {
    SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
      const Lane x = input[unit], share = splat<Lane>(shares[unit]);
      const Sloped<Lane> bent = activation.at(x, parameter);
      output.set(unit, multiply_add(bent.value - x, share, x));
      if (!learning) continue;
      kept.set(unit, bent.value - x);
      kept.set(width + unit, multiply_add(bent.slope - 1.0f, share, splat<Lane>(1)));
    }
  });
}

// For scale and blend.
template <class Lane, class Units>
SCARECROW_INLINE void unitwise_backward(const Pass& pass, const Operation& layer, const Tile& tile,
                                        Index row, Units units) {
  const Features<Lane> kept(tile, layer.weighed, row), deltas(tile, layer.output.deltas, row);
  const Deposit<Lane> deposit(layer.input, tile);
  const float* gain = pass.parameters + layer.weights;
  const Index width = layer.output.width, stride = tile.stride;
  const bool blends = layer.kind == Kind::blend;
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    deposit(unit * stride + row,
            deltas[unit] * (blends ? kept[width + unit] : splat<Lane>(gain[unit])));
  }
}

}  // namespace scarecrow::rowwise
