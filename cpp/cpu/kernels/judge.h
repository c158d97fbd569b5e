// The loss and the metrics of a tile, one row to a lane.
#pragma once

#include "cpu/kernels/layers.h"
#include "math/losses.h"

namespace scarecrow::cpu {
namespace {

// What the loss sees of one vector of rows.
struct Judged {
  const Pass& pass;
  const Index width, row, stride;
  const Features outputs, targets, weights, predictions;
  const Lanes present;  // 1 for a real row, 0 for padding

  SCARECROW_INLINE Judged(const Pass& pass, const Tile& tile, Index row)
      : pass(pass),
        width(pass.judged.width),
        row(row),
        stride(tile.stride),
        outputs(tile, pass.judged.values, row),
        targets(tile, pass.features.targets, row),
        weights(tile, pass.features.weights, row),
        predictions(tile, pass.features.predictions, row),
        present(keep_first(splat(1), tile.rows - row)) {}

  SCARECROW_INLINE Lanes target(Index unit) const {
    if (pass.data.targets.columns == width) return targets[unit];
    return targets[0] == static_cast<float>(unit) ? splat(1) : Lanes{};
  }

  SCARECROW_INLINE Lanes weight(Index unit) const {
    const Index columns = pass.data.weights.columns;
    return columns == 0 ? present : present * weights[columns == 1 ? 0 : unit];
  }

  // How many of the user's units make one of the network's.
  SCARECROW_INLINE float spread(Index unit) const {
    return pass.target_scaling.spread ? static_cast<float>(pass.target_scaling.spread[unit]) : 1;
  }
};

// Each `apply_loss` leaves predictions and, when learning, deltas, and returns the rows' losses.
template <class Loss>
SCARECROW_INLINE Lanes apply_loss(Loss, const Judged& rows, const Deposit* deposit) {
  const Pass& pass = rows.pass;
  Lanes total{};
  for (Index unit = 0; unit < rows.width; ++unit) {
    const Lanes weight = rows.weight(unit), output = rows.outputs[unit];
    const auto [value, slope] =
        Loss::at(output, rows.target(unit), pass.loss_parameters[unit * pass.loss_parameter_step]);
    // A select, since a masked target may be so far off that its loss is infinite.
    total += weight == 0.0f ? Lanes{} : value * weight;
    rows.predictions.set(unit, Loss::Link::at(output).value);
    if (deposit) {
      (*deposit)(unit* rows.stride + rows.row,
                 weight == 0.0f ? Lanes{} : slope * (weight * pass.gradient_scale));
    }
  }
  return total;
}

SCARECROW_INLINE Lanes apply_loss(math::CrossEntropy, const Judged& rows, const Deposit* deposit) {
  const float smoothing = rows.pass.loss_parameters[0], classes = static_cast<float>(rows.width);
  const auto target = [&](Index unit) SCARECROW_INLINE_LAMBDA {
    return math::smoothed(rows.target(unit), smoothing, classes) * rows.weight(unit);
  };
  const Softmax softmax(rows.outputs, rows.predictions, rows.width);
  math::CrossEntropy::Row<Lanes> loss;
  for (Index unit = 0; unit < rows.width; ++unit) {
    loss.add(rows.outputs[unit] - softmax.largest, target(unit));
  }
  const Lanes inverse = 1.0f / softmax.total;
  for (Index unit = 0; unit < rows.width; ++unit) {
    const Lanes probability = rows.predictions[unit] * inverse;
    rows.predictions.set(unit, probability);
    if (deposit) {
      (*deposit)(unit* rows.stride + rows.row,
                 loss.slope(probability, target(unit)) * rows.pass.gradient_scale);
    }
  }
  return loss.value(softmax.total);
}

// The gradient was gathered where weights would be.
SCARECROW_INLINE Lanes apply_loss(math::GivenGradient, const Judged& rows, const Deposit* deposit) {
  for (Index unit = 0; unit < rows.width; ++unit) {
    rows.predictions.set(unit, rows.outputs[unit]);
    if (deposit) {
      (*deposit)(unit* rows.stride + rows.row,
                 rows.weights[unit] * rows.present * rows.spread(unit));
    }
  }
  return Lanes{};
}

// The first of equal values wins, as in NumPy's argmax.
SCARECROW_INLINE Lanes largest_unit(const Features& features, Index width) {
  Lanes largest = features[0], position{};
  for (Index unit = 1; unit < width; ++unit) {
    position = features[unit] > largest ? splat(static_cast<float>(unit)) : position;
    largest = math::larger(features[unit], largest);
  }
  return position;
}

SCARECROW_INLINE Lanes count_correct(const Judged& rows) {
  if (rows.pass.multi_label) {
    Lanes correct{};
    for (Index unit = 0; unit < rows.width; ++unit) {
      const Lanes said = rows.predictions[unit] > 0.5f ? splat(1) : Lanes{};
      correct += rows.target(unit) > 0.5f ? said : 1.0f - said;
    }
    return correct * rows.present;
  }
  const bool indices = rows.pass.data.targets.columns < rows.width;
  const Lanes actual = indices ? rows.targets[0] : largest_unit(rows.targets, rows.width);
  return largest_unit(rows.predictions, rows.width) == actual ? rows.present : Lanes{};
}

Sums judge(const Pass& pass, const Tile& tile) {
  const Deposit deposit(pass.learning ? pass.judged : Source{}, tile);
  Lanes loss{}, correct{};
  Sums sums;
  for (Index row = 0; row < tile.stride; row += lanes) {
    const Judged rows(pass, tile, row);
    math::Losses::visit(pass.loss, [&](auto formula) SCARECROW_INLINE_LAMBDA {
      loss += apply_loss(formula, rows, pass.learning ? &deposit : nullptr);
    });
    if (pass.counts_correct) correct += count_correct(rows);
    if (!pass.sums_errors) continue;
    // In the user's units a square may be past float32, so scaled outputs are summed one by one.
    const Index group = pass.target_scaling.spread ? 1 : rows.width;
    for (Index first = 0; first < rows.width; first += group) {
      Lanes absolute{}, squared{};
      for (Index unit = first; unit < first + group; ++unit) {
        const Lanes error = (rows.predictions[unit] - rows.target(unit)) * rows.present;
        absolute += math::absolute(error);
        squared = multiply_add(error, error, squared);
      }
      const double spread = rows.spread(first);
      sums.absolute_error += spread * sum_lanes(absolute);
      sums.squared_error += spread * spread * sum_lanes(squared);
    }
  }
  if (pass.learning) settle(pass.judged, tile, {0, pass.judged.width});
  sums.loss = sum_lanes(loss);
  if (pass.counts_correct) sums.correct = sum_lanes(correct);
  return sums;
}

}  // namespace
}  // namespace scarecrow::cpu
