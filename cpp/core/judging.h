// The loss and the metrics of some rows, for every engine. See core/rowwise.h.
#pragma once

#include "core/rowwise.h"
#include "math/losses.h"

namespace scarecrow::rowwise {

// What the loss sees of the rows in one lane type.
template <class Lane, class Units = EveryUnit>
struct Judged {
  const Pass& pass;
  const Index width, row, stride;
  const Features<Lane> outputs, targets, weights, predictions;
  const Lane present;  // 1 for a real row, 0 for padding
  const Units units;

  SCARECROW_INLINE Judged(const Pass& pass, const Tile& tile, Index row, Lane present,
                          Units units = {})
      : pass(pass),
        width(pass.judged.width),
        row(row),
        stride(tile.stride),
        outputs(tile, pass.judged.values, row),
        targets(tile, pass.features.targets, row),
        weights(tile, pass.features.weights, row),
        predictions(tile, pass.features.predictions, row),
        present(present),
        units(units) {}

  SCARECROW_INLINE Lane target(Index unit) const {
    if (pass.data.targets.columns == width) return targets[unit];
    return targets[0] == static_cast<float>(unit) ? splat<Lane>(1) : Lane{};
  }

  SCARECROW_INLINE Lane weight(Index unit) const {
    const Index columns = pass.data.weights.columns;
    return columns == 0 ? present : present * weights[columns == 1 ? 0 : unit];
  }

  // How many of the user's units make one of the network's.
  SCARECROW_INLINE float spread(Index unit) const {
    return pass.target_scaling.spread ? static_cast<float>(pass.target_scaling.spread[unit]) : 1;
  }
};

// Each `apply_loss` leaves predictions and, when learning, deltas, and returns the rows' losses.
template <class Loss, class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(Loss, const Judged<Lane, Units>& rows,
                                 const Deposit<Lane>& deposit) {
  const Pass& pass = rows.pass;
  Lane total{};
  SCARECROW_ROLLED for (Index unit = rows.units.first; unit < rows.width; unit += rows.units.step) {
    const Lane weight = rows.weight(unit), output = rows.outputs[unit];
    const auto [value, slope] =
        Loss::at(output, rows.target(unit), pass.loss_parameters[unit * pass.loss_parameter_step]);
    // A select, since a masked target may be so far off that its loss is infinite.
    total += weight == 0.0f ? Lane{} : value * weight;
    rows.predictions.set(unit, Loss::Link::at(output).value);
    if (rows.pass.learning) {
      deposit(unit * rows.stride + rows.row,
              weight == 0.0f ? Lane{} : slope * (weight * pass.gradient_scale));
    }
  }
  return rows.units.sum(total);
}

template <class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(CrossEntropy, const Judged<Lane, Units>& rows,
                                 const Deposit<Lane>& deposit) {
  const float smoothing = rows.pass.loss_parameters[0], classes = static_cast<float>(rows.width);
  const auto target = [&](Index unit) SCARECROW_INLINE_LAMBDA {
    return smoothed(rows.target(unit), smoothing, classes) * rows.weight(unit);
  };
  const Softmax<Lane> softmax(rows.outputs, rows.predictions, rows.width, rows.units);
  CrossEntropy::Row<Lane> loss;
  SCARECROW_ROLLED for (Index unit = rows.units.first; unit < rows.width; unit += rows.units.step) {
    loss.add(rows.outputs[unit] - softmax.largest, target(unit));
  }
  loss = {rows.units.sum(loss.mass), rows.units.sum(loss.agreement)};
  const Lane inverse = 1.0f / softmax.total;
  SCARECROW_ROLLED for (Index unit = rows.units.first; unit < rows.width; unit += rows.units.step) {
    const Lane probability = rows.predictions[unit] * inverse;
    rows.predictions.set(unit, probability);
    if (rows.pass.learning) {
      deposit(unit * rows.stride + rows.row,
              loss.slope(probability, target(unit)) * rows.pass.gradient_scale);
    }
  }
  return loss.value(softmax.total);
}

// The gradient was gathered where weights would be.
template <class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(GivenGradient, const Judged<Lane, Units>& rows,
                                 const Deposit<Lane>& deposit) {
  SCARECROW_ROLLED for (Index unit = rows.units.first; unit < rows.width; unit += rows.units.step) {
    rows.predictions.set(unit, rows.outputs[unit]);
    if (rows.pass.learning) {
      deposit(unit * rows.stride + rows.row, rows.weights[unit] * rows.present * rows.spread(unit));
    }
  }
  return Lane{};
}

// The first of equal values wins, as in NumPy's argmax.
template <class Lane, class Units>
SCARECROW_INLINE Lane largest_unit(const Features<Lane>& features, Index width, Units units) {
  Lane largest = splat<Lane>(-INFINITY), position{};
  SCARECROW_ROLLED for (Index unit = units.first; unit < width; unit += units.step) {
    position = features[unit] > largest ? splat<Lane>(static_cast<float>(unit)) : position;
    largest = larger(features[unit], largest);
  }
  return units.position_of_largest(largest, position);
}

template <class Lane, class Units>
SCARECROW_INLINE Lane count_correct(const Judged<Lane, Units>& rows) {
  if (rows.pass.multi_label) {
    Lane correct{};
    SCARECROW_ROLLED for (Index unit = rows.units.first; unit < rows.width;
                          unit += rows.units.step) {
      const Lane said = rows.predictions[unit] > 0.5f ? splat<Lane>(1) : Lane{};
      correct += rows.target(unit) > 0.5f ? said : 1.0f - said;
    }
    return rows.units.sum(correct) * rows.present;
  }
  const bool indices = rows.pass.data.targets.columns < rows.width;
  const Lane actual =
      indices ? rows.targets[0] : largest_unit(rows.targets, rows.width, rows.units);
  return largest_unit(rows.predictions, rows.width, rows.units) == actual ? rows.present : Lane{};
}

// Adds the rows to `loss`, `correct` and the errors in `sums`. `total` sums a lane type's lanes.
// The errors are those of the caller's units alone.
template <class Lane, class Units, class Total>
SCARECROW_INLINE void judge(const Judged<Lane, Units>& rows, const Deposit<Lane>& deposit,
                            Lane& loss, Lane& correct, Sums& sums, Total total) {
  const Pass& pass = rows.pass;
  Losses::visit(pass.loss, [&](auto formula) SCARECROW_INLINE_LAMBDA {
    loss += apply_loss(formula, rows, deposit);
  });
  if (pass.counts_correct) correct += count_correct(rows);
  if (!pass.sums_errors) return;
  // In the user's units a square may be past float32, so scaled outputs are summed one by one.
  const Index group = pass.target_scaling.spread ? rows.units.step : rows.width;
  SCARECROW_ROLLED for (Index first = rows.units.first; first < rows.width; first += group) {
    Lane sizes{}, squares{};
    SCARECROW_ROLLED for (Index unit = first; unit < least(first + group, rows.width);
                          unit += rows.units.step) {
      const Lane error = (rows.predictions[unit] - rows.target(unit)) * rows.present;
      sizes += absolute(error);
      squares = multiply_add(error, error, squares);
    }
    const double spread = rows.spread(first);
    sums.absolute_error += spread * total(sizes);
    sums.squared_error += spread * spread * total(squares);
  }
}

}  // namespace scarecrow::rowwise
