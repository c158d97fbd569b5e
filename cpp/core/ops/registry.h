// Every operation. To add a row-wise one, write a header like scale.h and list its struct here.
#pragma once

#include "core/ops/batch_norm.h"
#include "core/ops/layer_norm.h"
#include "core/ops/learned_activation.h"
#include "core/ops/periodic.h"
#include "core/ops/scale.h"
#include "core/ops/softmax.h"

namespace scarecrow::ops {

// Each engine has its own kernels for these three, which come first, in the order of `Kind`.
struct Dense {
  static constexpr const char* name = "dense";
  static Layout layout(const LayerSpec& layer, Index inputs) {
    return {layer.width, {inputs, layer.width}};
  }
};
struct Copy {
  static constexpr const char* name = "copy";
  static Layout layout(const LayerSpec&, Index inputs) { return {inputs}; }
};
struct Add : Copy {
  static constexpr const char* name = "add";
};

using Operations = Registry<Dense, Copy, Add, Softmax, LayerNorm, Scale, LearnedActivation,
                            Periodic, Embedding, BatchNorm>;

template <class Op>
constexpr Kind kind_of = static_cast<Kind>(Operations::find(Op::name));

// Leaves the outputs as they are before the epilogue.
template <class Lane, class Units = AllUnits>
SCARECROW_INLINE void forward(const Rows<Lane>& rows, Units units = {}) {
  Operations::visit(static_cast<int>(rows.layer.kind), [&](auto op) SCARECROW_INLINE_LAMBDA {
    if constexpr (kind_of<decltype(op)> > Kind::add) op.forward(rows, units);
  });
}

template <class Lane, class Units = AllUnits>
SCARECROW_INLINE void backward(const Rows<Lane>& rows, Units units = {}) {
  Operations::visit(static_cast<int>(rows.layer.kind), [&](auto op) SCARECROW_INLINE_LAMBDA {
    if constexpr (kind_of<decltype(op)> > Kind::add) op.backward(rows, units);
  });
}

}  // namespace scarecrow::ops
