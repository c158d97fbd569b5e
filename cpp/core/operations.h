// Forward and backward for the operations that every engine takes row by row.
#pragma once

#include "core/embeddings.h"

namespace scarecrow::rowwise {

// The others are matrix products, or move whole buffers.
SCARECROW_INLINE bool goes_by_row(const Operation& layer) {
  return layer.kind != Kind::dense && layer.kind != Kind::copy && layer.kind != Kind::add;
}

// Leaves the output as it is before its finish.
template <class Lane, class Units = EveryUnit>
SCARECROW_INLINE void forward(const Pass& pass, const Operation& layer, const Tile& tile, Index row,
                              Units units = {}) {
  if (layer.kind == Kind::softmax) softmax_forward<Lane>(layer, tile, row, units);
  if (layer.kind == Kind::layer_norm) layer_norm_forward<Lane>(pass, layer, tile, row, units);
  if (layer.kind == Kind::scale) scale_forward<Lane>(pass, layer, tile, row, units);
  if (layer.kind == Kind::blend) blend_forward<Lane>(pass, layer, tile, row, units);
  if (layer.kind == Kind::periodic) periodic_forward<Lane>(pass, layer, tile, row, units);
  if (layer.kind == Kind::lookup) lookup_forward<Lane>(pass, layer, tile, row, units);
}

template <class Lane, class Units = EveryUnit>
SCARECROW_INLINE void backward(const Pass& pass, const Operation& layer, const Tile& tile,
                               Index row, Units units = {}) {
  if (layer.kind == Kind::softmax) softmax_backward<Lane>(layer, tile, row, units);
  if (layer.kind == Kind::layer_norm) layer_norm_backward<Lane>(pass, layer, tile, row, units);
  if (layer.kind == Kind::scale || layer.kind == Kind::blend) {
    unitwise_backward<Lane>(pass, layer, tile, row, units);
  }
  if (layer.kind == Kind::periodic) periodic_backward<Lane>(pass, layer, tile, row, units);
  if (layer.kind == Kind::lookup) lookup_backward<Lane>(layer, tile, row, units);
}

}  // namespace scarecrow::rowwise
