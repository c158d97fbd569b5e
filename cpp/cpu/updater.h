// One step's change to the parameters, applied part by part.
#pragma once

#include "cpu/network.h"
#include "cpu/soap.h"
#include "cpu/sparse_gradient.h"
#include "cpu/team.h"

namespace scarecrow::cpu {

// Planes of a gradient that is their sum, in order.
struct Partials {
  const float* first = nullptr;
  Index count = 1, pitch = 0;

  // Completes a range of a plane that holds the first one.
  void add_rest_to(float* sum, Range range) const {
    for (Index partial = 1; partial < count; ++partial) {
      for (Index at = range.begin; at < range.end; ++at) sum[at] += first[partial * pitch + at];
    }
  }
};

class Updater {
 public:
  // `plan` is the network's, or one of its twins.
  Updater(Network& network, const Plan& plan);

  // One for each tensor with sparse updates. The caller fills them, and no plane has their part.
  std::vector<SparseGradient> sparse_gradients;

  // Starts a step. With `backs_up`, the weights are copied to the backup plane on the way.
  void begin(const OptimizerConfig& optimizer, const StepFactors& factors, bool backs_up,
             double gradient_scale = 1);
  // Updates a range of the plane. `gradient` starts at the range. Any thread may call this.
  void apply(Range range, Partials gradient);
  // Applies the sparse gradients, which must be sorted. Returns whether every weight and its state
  // is still finite.
  bool end(Team& team);

  // All three at once, with clipping, for a gradient of the whole plane.
  bool update(Team& team, const OptimizerConfig& optimizer, const StepFactors& factors,
              bool backs_up, Partials gradient);

 private:
  // Neighbouring tensors with the same coefficients. Most networks are a single group.
  struct Group {
    Range range;
    math::Coefficients coefficients;
    int optimizer;
  };

  // Some of the floats in the tensors without sparse updates, in parts of even size.
  template <class Body>
  void for_each_span(Index parts, Index number, const Body& body) const;
  double norm(Team& team, Partials gradient);
  // Returns a plane with SOAP's directions, and the other tensors' gradients.
  Partials preconditioned(Team& team, const OptimizerConfig& optimizer, const StepFactors& factors,
                          double gradient_scale, Partials gradient);

  Network& network_;
  const Plan& plan_;
  std::vector<Range> dense_spans_;                       // of the plane, between sparse tensors
  std::vector<math::Coefficients> sparse_coefficients_;  // for each sparse gradient
  std::vector<double> squares_;                          // one for each part of the plane
  std::vector<Group> groups_;                            // in order; frozen tensors are in none
  Index group_count_ = 0;
  Update planes_;
  std::optional<Soap> soap_;  // these three are made at SOAP's first step
  Floats directions_;
  std::vector<bool> has_direction_;  // by tensor
  alignas(128) std::atomic<bool> non_finite_{false};
};

}  // namespace scarecrow::cpu
