// The operations that turn one column of a table into several values. See core/rowwise.h.
#pragma once

#include "core/rowwise.h"

namespace scarecrow::rowwise {

template <class Lane>
constexpr int rows_in = sizeof(Lane) / sizeof(float);

// One of a periodic operation's waves. Its parameters are a frequency, a phase, and a weight for
// each of its column's outputs.
struct Wave {
  const float* parameters;
  Index column, width;

  static SCARECROW_INLINE Index size(const Embedding& shape) { return 2 + shape.width; }

  SCARECROW_INLINE Wave(const float* plane, const Operation& layer, Index column, Index number)
      : parameters(plane + layer.weights +
                   (column * layer.embedding.count + number) * size(layer.embedding)),
        column(column),
        width(layer.embedding.width) {}

  // The slope is with respect to the phase.
  template <class Lane>
  SCARECROW_INLINE Sloped<Lane> at(Lane x) const {
    return cosine_of_turns(multiply_add(x, splat<Lane>(parameters[0]), splat<Lane>(parameters[1])));
  }

  // Calls `take(number, gradient)` for each parameter, with these rows' shares of its gradient.
  template <class Lane, class Take>
  SCARECROW_INLINE void differentiate(Lane x, Features<Lane> deltas, Take&& take) const {
    const Sloped<Lane> wave = at(x);
    Lane pull{};
    SCARECROW_ROLLED for (Index output = 0; output < width; ++output) {
      const Lane delta = deltas[column * width + output];
      pull = multiply_add(delta, splat<Lane>(parameters[2 + output]), pull);
      take(2 + output, delta * wave.value);
    }
    take(0, pull * wave.slope * x);
    take(1, pull * wave.slope);
  }
};

// The first columns' embeddings, and then all the inputs as they are.
template <class Lane, class Units>
SCARECROW_INLINE void periodic_forward(const Pass& pass, const Operation& layer, const Tile& tile,
                                       Index row, Units units) {
  const Features<Lane> input(tile, layer.input.values, row), output(tile, layer.output.values, row);
  const Embedding shape = layer.embedding;
  SCARECROW_ROLLED for (Index column = units.first; column < layer.input.width;
                        column += units.step) {
    const Lane x = input[column];
    output.set(shape.outputs() + column, x);
    // Four outputs at a time, so that their sums stay in registers.
    SCARECROW_ROLLED for (Index first = 0; column < shape.columns && first < shape.width;
                          first += 4) {
      const Index count = shape.width - first;
      Lane sums[4] = {};
      SCARECROW_ROLLED for (Index number = 0; number < shape.count; ++number) {
        const Wave wave(pass.parameters, layer, column, number);
        const Lane value = wave.at(x).value;
        SCARECROW_UNROLL for (int at = 0; at < 4; ++at) {
          if (at >= count) break;
          sums[at] = multiply_add(value, splat<Lane>(wave.parameters[2 + first + at]), sums[at]);
        }
      }
      SCARECROW_UNROLL for (int at = 0; at < 4; ++at) {
        if (at < count) output.set(column * shape.width + first + at, sums[at]);
      }
    }
  }
}

template <class Lane, class Units>
SCARECROW_INLINE void periodic_backward(const Pass& pass, const Operation& layer, const Tile& tile,
                                        Index row, Units units) {
  const Features<Lane> input(tile, layer.input.values, row), deltas(tile, layer.output.deltas, row);
  const Deposit<Lane> deposit(layer.input, tile);
  const Embedding shape = layer.embedding;
  SCARECROW_ROLLED for (Index column = units.first; column < layer.input.width;
                        column += units.step) {
    Lane sum = deltas[shape.outputs() + column];
    SCARECROW_ROLLED for (Index number = 0; column < shape.columns && number < shape.count;
                          ++number) {
      const Wave wave(pass.parameters, layer, column, number);
      wave.differentiate(input[column], deltas,
                         [&](Index parameter, Lane gradient) SCARECROW_INLINE_LAMBDA {
                           if (parameter == 1)
                             sum = multiply_add(gradient, splat<Lane>(wave.parameters[0]), sum);
                         });
    }
    deposit(column * tile.stride + row, sum);
  }
}

// The line of the table that a value names, or -1 if it names none.
SCARECROW_INLINE Index level_of(float value, const Embedding& shape) {
  const bool within = value >= 0 && value < static_cast<float>(shape.count);
  const int level = within ? static_cast<int>(value) : -1;
  return static_cast<float>(level) == value ? level : -1;
}

// The inputs before the levels.
SCARECROW_INLINE Index passed_inputs(const Operation& lookup) {
  return lookup.input.width - lookup.embedding.columns;
}

// The first inputs as they are, and then a line of the table for each of the others.
template <class Lane, class Units>
SCARECROW_INLINE void lookup_forward(const Pass& pass, const Operation& layer, const Tile& tile,
                                     Index row, Units units) {
  const Features<Lane> input(tile, layer.input.values, row), output(tile, layer.output.values, row);
  const Embedding shape = layer.embedding;
  const Index passed = passed_inputs(layer), stride = tile.stride;
  SCARECROW_ROLLED for (Index unit = units.first; unit < passed; unit += units.step) {
    output.set(unit, input[unit]);
  }
  SCARECROW_ROLLED for (Index column = units.first; column < shape.columns; column += units.step) {
    float* const to = output.start + (passed + column * shape.width) * stride;
    for (int lane = 0; lane < rows_in<Lane>; ++lane) {
      const Index level = level_of(input.start[(passed + column) * stride + lane], shape);
      const float* const line = pass.parameters + layer.weights + most(level, 0) * shape.width;
      for (Index at = 0; at < shape.width; ++at) to[at * stride + lane] = level < 0 ? 0 : line[at];
    }
  }
}

template <class Lane, class Units>
SCARECROW_INLINE void lookup_backward(const Operation& layer, const Tile& tile, Index row,
                                      Units units) {
  const Features<Lane> deltas(tile, layer.output.deltas, row);
  const Deposit<Lane> deposit(layer.input, tile);
  SCARECROW_ROLLED for (Index unit = units.first; unit < layer.input.width; unit += units.step) {
    deposit(unit * tile.stride + row, unit < passed_inputs(layer) ? deltas[unit] : Lane{});
  }
}

}  // namespace scarecrow::rowwise
