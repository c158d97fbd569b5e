// What becomes of an operation's results, on the way forward and on the way back.
#pragma once

#include "core/rowwise.h"
#include "kernels/stage.h"

namespace scarecrow::cuda {

// Applies an operation's activation and dropout to some neighbouring rows, and stores them.
class Finisher {
 public:
  __device__ Finisher(const Stage& stage, const Operation& layer)
      : job_(stage.job),
        with_(layer.finish),
        drops_(rowwise::drops_out(job_.pass, layer)),
        keeps_slopes_(rowwise::keeps_slopes(job_.pass, layer)),
        stride_(stage.work.stride),
        values_(stage.at(layer.output.values)),
        slopes_(stage.at(most(layer.output.slopes, 0))) {}

  template <int Count>
  __device__ void operator()(int unit, int row, Floats<Count> values) const {
    Floats<Count> slopes{};
    math::Activations::visit(with_.activation, [&](auto activation) {
      SCARECROW_UNROLL for (int at = 0; at < Count; ++at) {
        const math::Sloped<float> result = activation.at(values[at], with_.parameter);
        values[at] = result.value;
        slopes[at] = result.slope;
      }
    });
    if (drops_) {
      const auto first = static_cast<uint32_t>(job_.position - job_.pass.origin + row);
      const float probability = rowwise::dropout_probability(job_.pass, with_);
      const float gain = 1 / (1 - probability);
      SCARECROW_UNROLL for (int at = 0; at < Count; ++at) {
        const uint32_t key =
            math::dropout_row_key(job_.pass.dropout_key, with_.dropout_layer, first + at);
        const float factor = math::dropout_keeps(key, unit, probability) ? gain : 0;
        values[at] *= factor;
        slopes[at] *= factor;
      }
    }
    values.store(values_ + unit * stride_ + row);
    if (keeps_slopes_) slopes.store(slopes_ + unit * stride_ + row);
  }

 private:
  const Job& job_;
  const Finish with_;
  const bool drops_, keeps_slopes_;
  const int stride_;
  float *const values_, *const slopes_;
};

// Takes the loss gradient with respect to four rows of a buffer's values, and leaves their deltas.
class Depositor {
 public:
  __device__ Depositor(const Stage& stage, const Source& source)
      : deposit_(source, stage.tile()), stride_(stage.work.stride) {}

  __device__ void operator()(int unit, int row, Quad gradient) const {
    // The formula works on copies in registers, so that each is one load and one store.
    const int place = unit * stride_ + row;
    Quad gates{}, deltas{};
    if (deposit_.gate != Gate::open) gates = Quad::load(deposit_.gates + place);
    if (deposit_.adds) deltas = Quad::load(deposit_.deltas + place);
    rowwise::Deposit<float> copies = deposit_;
    copies.gates = gates.values;
    copies.deltas = deltas.values;
    copies.all([&](auto change) {
      SCARECROW_UNROLL for (int at = 0; at < 4; ++at) change(at, gradient[at]);
    });
    deltas.store(deposit_.deltas + place);
  }

 private:
  const rowwise::Deposit<float> deposit_;
  const int stride_;
};

}  // namespace scarecrow::cuda
