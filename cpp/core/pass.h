// A forward and perhaps backward pass over some rows, as plain data that any engine can read.
#pragma once

#include "core/optimizer.h"
#include "core/progress.h"

namespace scarecrow {

// Some consecutive rows of a pass.
struct Tile {
  float* memory;   // [features, stride]
  Index position;  // of its first row in the selection
  Index rows;
  Index stride;  // at least `rows`

  SCARECROW_INLINE float* at(Index feature) const { return memory + feature * stride; }
};

// Features that a pass copies out to the caller.
struct Readout {
  Index feature = 0, width = 0;
  float* destination = nullptr;  // [rows, width], from the pass's origin
  Scaling scaling;               // to undo
};

struct Pass {
  // What changes from step to step shares a cache line, since every thread must fetch it again.
  alignas(64) Index origin = 0;  // position of the batch's first row
  float gradient_scale = 1;
  uint32_t dropout_key = 0;
  float dropout_factor = 1;
  Selection selection;

  alignas(64) const Operation* operations = nullptr;
  int forward_count = 0;
  bool skips_forward = false;  // the tiles already hold it
  int backward_until = 0;      // the earliest operation that must pass a delta back
  bool with_gradient = false;  // save what the backward pass needs, and run it
  bool dropout = false;
  const float* parameters = nullptr;
  const float* packed = nullptr;  // the weights of the layers that are not in float32
  // In training, what each batch norm takes in place of its running statistics. See BatchNorm.
  float* batch_statistics = nullptr;
  Data data;
  bool* saw_non_finite = nullptr;  // if not null, set once a dense row of inputs is not finite
  Index lookahead = 0;             // if not 0, rows this many positions on are prefetched
  Scaling input_scaling, target_scaling;

  int loss = -1;  // in math::Losses; -1 when only predicting
  const float* loss_parameters = nullptr;
  Index loss_parameter_step = 0;    // 1 when each output has its own
  Index loss_parameter_offset = 0;  // past the heads of a combined loss
  BufferUse loss_input;             // the buffer that the loss reads
  LossFeatures features;
  Matrix external_gradient;  // [rows, outputs], from the origin
  bool counts_correct = false, multi_label = false, sums_errors = false;

  std::span<const Readout> readouts;
};

// A forward pass over all of `data` in order, still without parameters or scaling.
Pass forward_pass(const Plan& plan, const Data& data);

// Adds the loss and the metrics. The objective must outlive the pass.
void add_objective(Pass& pass, const Plan& plan, const Objective& objective);

// Turns on the dropout that the network's next step will have.
SCARECROW_INLINE void add_dropout(Pass& pass, uint64_t seed, Index lifetime_steps) {
  pass.dropout = true;
  pass.dropout_key = math::derive_key(seed, math::Stream::dropout, lifetime_steps);
}

// Throws std::invalid_argument for a quantized plan.
void check_trainable(const Plan& plan);

// The earliest operation that must pass a delta back, for every unfrozen tensor to get a gradient.
int backward_until(const Plan& plan, const std::vector<TensorState>& tensors);

}  // namespace scarecrow
