// SOAP (Vyas and others, 2024): Adam in the eigenbasis of each weight matrix's gradient statistics.
//
// A layer's gradient G has its bias as one more row. The left side keeps a running sum of G G', and
// the right side of G' G. One step of orthogonal iteration now and then keeps their eigenvectors up
// to date, so no eigensolver is needed.
#pragma once

#include "cpu/network.h"
#include "cpu/team.h"

namespace scarecrow::cpu {

// Whether SOAP takes over a layer's weights and bias. Other tensors get Adam.
bool is_preconditioned(const Plan& plan, const Operation& layer);
// The floats of `Network::preconditioners`.
Index preconditioner_size(const Plan& plan);

class Soap {
 public:
  Soap(Network& network, const Plan& plan);

  // Replaces the preconditioned tensors' parts of a gradient plane by their directions, after
  // adding penalties. `with` has each tensor's coefficients. Call before counting the update.
  void precondition(Team& team, float* gradient, const OptimizerConfig& config,
                    std::span<const math::Coefficients> with);

 private:
  struct Layer {
    const Operation* operation;
    Index state, scratch;  // offsets
    bool is_large;         // enough for a team to share each of its products
  };

  void precondition(Team* team, const Layer& layer, float* gradient, const OptimizerConfig& config,
                    std::span<const math::Coefficients> with) const;

  Network& network_;
  std::vector<Layer> layers_;
  Floats scratch_;
};

}  // namespace scarecrow::cpu
