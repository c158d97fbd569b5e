// Everything that a network keeps between calls, in the layout that its kernels want.
#pragma once

#include <optional>

#include "core/device.h"
#include "cpu/kernels.h"
#include "cpu/memory.h"

namespace scarecrow::cpu {

struct ColumnScaling {
  std::vector<double> centre, spread, inverse;  // empty for none

  ColumnScaling() = default;
  ColumnScaling(std::vector<double> centre, std::vector<double> spread);
  Scaling view() const;
};

// Of a dense layer or an embedding.
WeightRows weight_rows(const Kernels& kernels, const Operation& layer);

// The earlier weights of the rows that sparse updates have changed. A whole plane would cost what
// the table does, at every epoch or manual step.
struct RowBackup {
  std::vector<uint32_t> rows;
  std::vector<float> weights;  // [rows, width], or longer
  std::vector<bool> has_row;

  // Returns a new slot for the row, or -1 if it has one.
  int32_t add(uint32_t row);
  void clear();
};

class Network {
 public:
  Network(Index inputs, std::vector<LayerSpec> layers);

  const Kernels& kernels;
  const std::vector<LayerSpec> layers;
  const Plan plan;
  std::vector<TensorState> tensors;
  ColumnScaling input_scaling, target_scaling;
  Progress progress;
  std::vector<double> history;         // [epochs, columns] of the latest run
  std::vector<RowBackup> row_backups;  // by tensor, in place of the plane if updates are sparse
  Floats preconditioners;              // SOAP's state beside the planes

  // `plan`, or a twin: one that reads sparse rows where they are, unless centring would fill in
  // their zeros; and one in bfloat16, if that is allowed and this processor and some layer gain
  // from it.
  const Plan& plan_for(const Matrix& inputs, bool bfloat16 = false) const {
    const bool sparse = inputs.sparsity && twins_[true][false] && input_scaling.centre.empty();
    const std::optional<Plan>& twin = twins_[sparse][bfloat16 && twins_[sparse][true]];
    return twin ? *twin : plan;
  }
  // Likewise, for training on batches of so many rows.
  const Plan& training_plan(const Matrix& inputs, bool bfloat16, Index rows) const {
    return plan_for(inputs, bfloat16 && rows >= tuning::min_bfloat16_batch);
  }

  // Returns the words that one of those plans reads, after packing them if they are out of date. Of
  // threads that share the network, only one at a time may find them so.
  const float* packed_weights(const Plan& reader) const;
  // An update writes them as it goes: it forgets them, repacks each block, and marks them current.
  void forget_packed() {
    if (packed_for_) packed_for_ = nullptr;
  }
  void repack(const Block& block) const;
  void mark_packed(const Plan& reader) const { packed_for_ = &reader; }
  // Fills an int8 layer. `weights` is [inputs, neurons].
  void set_quantized(const Operation& layer, const int8_t* weights, const float* scales,
                     const float* biases, const float* factors, const float* zero_points);

  // These take a Plane. It is null if it does not exist.
  float* plane(int which) const { return planes_[which].data(); }
  float* create(int which);
  void discard(int which) { planes_[which] = {}; }
  void copy(int from, int to);
  // Puts back an earlier plane of weights, and clears the optimizer's state, which is newer.
  void restore(int from);

  // The optimizer that the state planes belong to; -1 before the first.
  int optimizer_kind() const { return optimizer_kind_; }
  // Keeps the state if it is this optimizer's, and otherwise starts it afresh.
  void use_optimizer(int kind);
  // Likewise, and starts an average of the weights if one is asked for and there is none.
  void use_optimizer(const OptimizerConfig& optimizer) {
    if (optimizer.kind != optimizer_kind_) use_optimizer(optimizer.kind);
    if (optimizer.ema > 0 && !plane(Plane::average)) copy(Plane::weights, Plane::average);
  }
  void clear_optimizer();
  // The plane that validation scores and early stopping keeps.
  int scored_plane() const { return plane(Plane::average) ? Plane::average : Plane::weights; }
  // Adds an epoch's row to the history, and keeps the weights if they are the best so far.
  void record_epoch(std::span<const double> scores, bool is_best) {
    history.insert(history.end(), scores.begin(), scores.end());
    if (is_best) copy(scored_plane(), Plane::best);
  }
  void swap_average();

  // To and from another device. A snapshot borrows the scaling, and has only the weights' plane
  // unless it is `for_training`.
  StateSnapshot snapshot(bool for_training) const;
  void load(const StateSnapshot& snapshot);

  // Between a plane and the public order: tensor after tensor, row-major, with no padding.
  Range all_tensors() const { return {0, plan.parameter_tensors}; }
  Index count_parameters(Range tensors) const;
  void unpack(const float* plane, Range tensors, float* flat) const;
  void pack(const float* flat, Range tensors, float* plane) const;
  // Zeroes a flat gradient's frozen tensors, and adds the optimizer's penalties to the others.
  void finish_gradient(float* flat, const OptimizerConfig& optimizer = {},
                       const StepFactors& factors = {}) const;

 private:
  std::optional<Plan> twins_[2][2];  // by whether they are sparse, and in bfloat16
  mutable Floats packed_;
  mutable const Plan* packed_for_ = nullptr;
  Floats planes_[Plane::count];
  int optimizer_kind_ = -1;
};

}  // namespace scarecrow::cpu
