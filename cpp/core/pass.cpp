#include "core/pass.h"

#include <stdexcept>

namespace scarecrow {

Pass forward_pass(const Plan& plan, const Data& data) {
  Pass pass;
  pass.selection.count = data.inputs.rows;
  pass.operations = plan.operations.data();
  pass.forward_count = static_cast<int>(plan.operations.size());
  pass.data = data;
  return pass;
}

void add_objective(Pass& pass, const Plan& plan, const Objective& objective) {
  if (!objective.fits(plan, pass.data)) {
    throw std::invalid_argument("The shapes of the data do not fit the network.");
  }
  pass.loss = objective.loss;
  pass.loss_parameters = objective.parameters.data();
  pass.loss_parameter_step = objective.parameters.size() > 1;
  pass.loss_parameter_offset = objective.head_floats();
  // A plan with no operations is given the logits themselves.
  const bool skips = objective.skips_last_layer && !plan.operations.empty();
  pass.loss_input = skips ? plan.operations.back().input : BufferUse{plan.output()};
  pass.forward_count -= skips;
  pass.features = plan.loss;
  pass.counts_correct = objective.measures(Metric::accuracy);
  pass.multi_label = objective.multi_label;
  pass.sums_errors = objective.measures(Metric::mae) || objective.measures(Metric::rmse);
}

void check_trainable(const Plan& plan) {
  if (!plan.is_quantized) return;
  throw std::invalid_argument(
      "A quantized network has no gradients. Train the original, and quantize that again.");
}

int backward_until(const Plan& plan, const std::vector<TensorState>& tensors) {
  const auto trains = [&](const Operation& operation) {
    return operation.weights_tensor >= 0 && !tensors[operation.weights_tensor].frozen;
  };
  const auto first = std::ranges::find_if(plan.operations, trains);
  return 1 + static_cast<int>(first - plan.operations.begin());
}

}  // namespace scarecrow
