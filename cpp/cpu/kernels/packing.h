// Writing the copies of values, deltas and weights that the products read. Each is made by whoever
// has just written the original, while that is in L1.
#pragma once

#include "cpu/kernels/products.h"

namespace scarecrow::cpu {
namespace {

// Features 2k and 2k + 1 become feature k. An odd one out gets a zero beside it.
SCARECROW_INLINE void pack_feature_pairs(const Tile& tile, Index from, Index to, Range units) {
  const Index stride = tile.stride;
  const float* values = tile.at(from + units.begin);
  float* packed = tile.at(to + units.begin / 2);
  for (Index unit = units.begin; unit < units.end;
       unit += 2, values += 2 * stride, packed += stride) {
    for (Index row = 0; row < stride; row += lanes) {
      const Lanes second = unit + 1 < units.end ? load(values + stride + row) : Lanes{};
      store(packed + row, Bfloat16::interleaved(load(values + row), second));
    }
  }
}

// The last word may be short of features. Their factors and their weights are zero.
void quantize_values(const Pass& pass, const Buffer& buffer, const Tile& tile, Range units) {
  const float* const factors = pass.packed + buffer.quantizer;
  const float* const zero_points = factors + round_up(buffer.width, tensor_alignment);
  const Index stride = tile.stride;
  for (Index unit = units.begin; unit < units.end; unit += Int8::depth) {
    const float* const values = tile.at(buffer.values + unit);
    float* const packed = tile.at(buffer.packed + unit / Int8::depth);
    Lanes factor[Int8::depth], shift[Int8::depth];
    UNROLLED_FOR (i, Int8::depth) {
      factor[i] = splat(factors[unit + i]);
      shift[i] = splat(zero_points[unit + i]);
    }
    for (Index row = 0; row < stride; row += lanes) {
      store(packed + row, Int8::packed([&](int i) SCARECROW_INLINE_LAMBDA {
              const Index at = min(i, units.end - unit - 1) * stride + row;
              return multiply_add(load(values + at), factor[i], shift[i]);
            }));
    }
  }
}

void pack_bfloat16_values(const Pass& pass, const Buffer& buffer, const Tile& tile, Range units) {
  pack_feature_pairs(tile, buffer.values, buffer.packed, units);
  if (!pass.with_gradient) return;
  const float* const values = tile.at(buffer.values + units.begin);
  float* const packed = tile.at(buffer.packed_rows + units.begin / 2);
  const Index floats = units.size() * tile.stride;
  for (Index at = 0; at < floats; at += 2 * lanes) {
    const Lanes second = at + lanes < floats ? load(values + at + lanes) : Lanes{};
    store(packed + at / 2, Bfloat16::in_order(load(values + at), second));
  }
}

// Call after writing some of a buffer's values.
SCARECROW_INLINE void pack_values(const Pass& pass, const Buffer& buffer, const Tile& tile,
                                  Range units) {
  if (buffer.packing == Precision::bfloat16) pack_bfloat16_values(pass, buffer, tile, units);
  if (buffer.packing == Precision::int8) quantize_values(pass, buffer, tile, units);
}

// One transposition takes two vectors of rows, since a word holds a pair of them.
void pack_bfloat16_deltas(const BufferUse& use, const Tile& tile, Index unit) {
  if (use.packed_deltas >= 0) {
    pack_feature_pairs(tile, use.deltas, use.packed_deltas, {unit, unit + lanes});
  }
  for (Index row = 0; row < tile.stride; row += 2 * lanes) {
    const bool has_second = row + lanes < tile.stride;
    LaneMatrix square;
    UNROLLED_FOR (i, lanes) {
      const float* const deltas = tile.at(use.deltas + unit + i) + row;
      square[i] = Bfloat16::in_order(load(deltas), has_second ? load(deltas + lanes) : Lanes{});
    }
    transpose(square);
    float* const pairs = tile.at(use.deltas_by_row + unit) + row / 2 * lanes;
    UNROLLED_FOR (i, lanes) store(pairs + i * lanes, square[i]);
  }
}

// Call after writing deltas. A dense layer's weight gradient reads them as panels [rows, lanes].
SCARECROW_INLINE void pack_deltas(const BufferUse& use, const Tile& tile, Range units) {
  if (use.deltas_by_row < 0 || !use.completes) return;
  for (Index unit = units.begin; unit + lanes <= units.end; unit += lanes) {
    if (use.packs_deltas) {
      pack_bfloat16_deltas(use, tile, unit);
      continue;
    }
    for (Index row = 0; row < tile.stride; row += lanes) {
      transpose(tile.at(use.deltas + unit) + row, tile.stride,
                tile.at(use.deltas_by_row + unit) + row * lanes, lanes);
    }
  }
}

// The offset of a bfloat16 layer's second copy, which has pairs of neurons.
SCARECROW_INLINE Index backward_weights(const Operation& layer) {
  return layer.packed_weights +
         divide_up(layer.input.width, 2) * round_up(layer.output.width, tensor_alignment);
}

void pack_weights(const Block& block, const float* weights, float* packed) {
  const Operation& layer = *block.operation;
  const Range inputs = block.features;
  for (Index segment = 0; segment < block.segments; ++segment) {
    const float* from = weights + block.offset + segment * block.pitch;
    const Index neuron = block.neuron + segment * lanes;
    Index to = neuron * divide_up(layer.input.width, 2) + inputs.begin / 2 * lanes;
    for (Index input = inputs.begin; input < inputs.end;
         input += 2, from += 2 * lanes, to += lanes) {
      const Lanes first = load(from),
                  second = input + 1 < inputs.end ? load(from + lanes) : Lanes{};
      store(packed + layer.packed_weights + to, Bfloat16::interleaved(first, second));
      if (layer.output.packed_deltas < 0) continue;
      store(packed + backward_weights(layer) + to, Bfloat16::in_order(first, second));
    }
  }
}

}  // namespace
}  // namespace scarecrow::cpu
