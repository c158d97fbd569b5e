// The epilogues that are fused into an operation's forward and backward kernels.
#pragma once

#include "core/ops/rows.h"
#include "kernels/context.h"

namespace scarecrow::cuda {

// Applies an operation's activation and dropout to some neighbouring rows, and stores them.
class ForwardEpilogue {
 public:
  __device__ ForwardEpilogue(const Context& ctx, const Operation& layer)
      : run_(ctx.run),
        with_(layer.epilogue),
        drops_(ops::drops_out(run_.pass, layer)),
        saves_derivatives_(ops::saves_derivatives(run_.pass, layer)),
        stride_(ctx.work.stride),
        values_(ctx.at(layer.output.values)),
        derivatives_(ctx.at(max(layer.output.derivatives, 0))) {}

  template <int Count>
  __device__ void operator()(int unit, int row, Floats<Count> values) const {
    Floats<Count> derivatives{};
    math::Activations::visit(with_.activation, [&](auto activation) {
      UNROLLED_FOR (at, Count) {
        const math::Dual<float> result = activation.at(values[at], with_.parameter);
        values[at] = result.value;
        derivatives[at] = result.derivative;
      }
    });
    if (drops_) {
      const auto first = static_cast<uint32_t>(run_.position - run_.pass.origin + row);
      const float probability = ops::dropout_probability(run_.pass, with_);
      const float gain = 1 / (1 - probability);
      UNROLLED_FOR (at, Count) {
        const uint32_t key =
            math::dropout_row_key(run_.pass.dropout_key, with_.dropout_layer, first + at);
        const float factor = math::dropout_keeps(key, unit, probability) ? gain : 0;
        values[at] *= factor;
        derivatives[at] *= factor;
      }
    }
    values.store(values_ + unit * stride_ + row);
    if (saves_derivatives_) derivatives.store(derivatives_ + unit * stride_ + row);
  }

 private:
  const RunState& run_;
  const Epilogue with_;
  const bool drops_, saves_derivatives_;
  const int stride_;
  float *const values_, *const derivatives_;
};

// Takes the loss gradient with respect to four rows of a buffer's values, and leaves their deltas.
class BackwardEpilogue {
 public:
  __device__ BackwardEpilogue(const Context& ctx, const BufferUse& source)
      : writer_(source, ctx.tile()), stride_(ctx.work.stride) {}

  __device__ void operator()(int unit, int row, Quad gradient) const {
    // The formula works on copies in registers, so that each is one load and one store.
    const int place = unit * stride_ + row;
    Quad saved{}, deltas{};
    if (writer_.gradient_mode != GradientMode::identity) saved = Quad::load(writer_.saved + place);
    if (writer_.adds) deltas = Quad::load(writer_.deltas + place);
    ops::GradientWriter<float> copies = writer_;
    copies.saved = saved.values;
    copies.deltas = deltas.values;
    copies.all([&](auto change) {
      UNROLLED_FOR (at, 4) change(at, gradient[at]);
    });
    deltas.store(writer_.deltas + place);
  }

 private:
  const ops::GradientWriter<float> writer_;
  const int stride_;
};

}  // namespace scarecrow::cuda
