// The loss and the metrics of some rows, for every engine. See core/ops/rows.h.
#pragma once

#include "core/ops/softmax.h"
#include "math/losses.h"

namespace scarecrow::ops {

// What the loss sees of the rows in one lane type.
template <class Lane, class Units = AllUnits>
struct LossRows {
  const Pass& pass;
  const Tile& tile;
  const GradientWriter<Lane>& writer;
  const Index row;
  const Lane mask;  // 1 for a real row, 0 for padding
  const Units units{};
  // The outputs that the loss applies to, and what it is multiplied by.
  const Index first = 0, width = pass.loss_input.width;
  const float factor = 1;
  const Features<Lane> outputs{tile, pass.loss_input.values + first, row},
      targets{tile, pass.features.targets + first, row}, weights{tile, pass.features.weights, row},
      predictions{tile, pass.features.predictions + first, row};

  SCARECROW_INLINE void write(Index unit, Lane g) const {
    writer((first + unit) * outputs.stride + row, g);
  }

  SCARECROW_INLINE Lane target(Index unit) const {
    if (pass.data.targets.columns == pass.loss_input.width) return targets[unit];
    return targets[0] == static_cast<float>(unit) ? splat<Lane>(1) : Lane{};
  }

  SCARECROW_INLINE Lane weight(Index unit) const {
    const Index columns = pass.data.weights.columns;
    return factor * (columns == 0 ? mask : mask * weights[columns == 1 ? 0 : first + unit]);
  }

  SCARECROW_INLINE float parameter(Index unit) const {
    return pass
        .loss_parameters[pass.loss_parameter_offset + (first + unit) * pass.loss_parameter_step];
  }

  // How many of the user's units make one of the network's.
  SCARECROW_INLINE float spread(Index unit) const {
    return pass.target_scaling.spread ? static_cast<float>(pass.target_scaling.spread[unit]) : 1;
  }
};

// Each `apply_loss` writes predictions, and gradients if the pass has them. It returns the losses.
template <class Loss, class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(Loss, const LossRows<Lane, Units>& rows) {
  const Pass& pass = rows.pass;
  Lane total{};
  FOR_UNITS (unit, rows.units, rows.width) {
    const Lane weight = rows.weight(unit), output = rows.outputs[unit];
    const auto [value, derivative] = Loss::at(output, rows.target(unit), rows.parameter(unit));
    // Select rather than multiply by zero: a masked target's loss may be infinite.
    total += weight == 0.0f ? Lane{} : value * weight;
    rows.predictions.set(unit, Loss::Link::at(output).value);
    if (!rows.pass.with_gradient) continue;
    rows.write(unit, weight == 0.0f ? Lane{} : derivative * (weight * pass.gradient_scale));
  }
  return rows.units.sum(total);
}

template <class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(CrossEntropy, const LossRows<Lane, Units>& rows) {
  const float smoothing = rows.parameter(0), classes = static_cast<float>(rows.width);
  const auto target = [&](Index unit) SCARECROW_INLINE_LAMBDA {
    return smoothed(rows.target(unit), smoothing, classes) * rows.weight(unit);
  };
  const SoftmaxSums<Lane> softmax(rows.outputs, rows.predictions, rows.width, rows.units);
  CrossEntropy::Row<Lane> loss;
  FOR_UNITS (unit, rows.units, rows.width) {
    loss.add(rows.outputs[unit] - softmax.largest, target(unit));
  }
  loss = {rows.units.sum(loss.target_sum), rows.units.sum(loss.logit_sum)};
  const Lane inverse = 1.0f / softmax.total;
  FOR_UNITS (unit, rows.units, rows.width) {
    const Lane probability = rows.predictions[unit] * inverse;
    rows.predictions.set(unit, probability);
    if (!rows.pass.with_gradient) continue;
    rows.write(unit, loss.derivative(probability, target(unit)) * rows.pass.gradient_scale);
  }
  return loss.value(softmax.total);
}

template <class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(Focal, const LossRows<Lane, Units>& rows) {
  const SoftmaxSums<Lane> softmax(rows.outputs, rows.predictions, rows.width, rows.units);
  const Lane log_total = log(softmax.total);
  const auto term = [&](Index unit) SCARECROW_INLINE_LAMBDA {
    const Lane target = rows.target(unit) * rows.weight(unit);
    const auto found = focal(rows.outputs[unit] - softmax.largest - log_total, rows.parameter(0));
    return Dual<Lane>{target * found.value, target * found.derivative};
  };
  Lane total{}, derivatives{};
  FOR_UNITS (unit, rows.units, rows.width) {
    const Dual<Lane> each = term(unit);
    total += each.value;
    derivatives += each.derivative;
  }
  derivatives = rows.units.sum(derivatives);
  FOR_UNITS (unit, rows.units, rows.width) {
    const Lane probability = rows.predictions[unit] / softmax.total;
    rows.predictions.set(unit, probability);
    if (!rows.pass.with_gradient) continue;
    rows.write(unit,
               (term(unit).derivative - probability * derivatives) * rows.pass.gradient_scale);
  }
  return rows.units.sum(total);
}

// The first half of the outputs are means, and the second the logarithms of their variances. Each
// pair gives twice its negative log-likelihood, since the sum is divided by all the outputs.
template <class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(Gaussian, const LossRows<Lane, Units>& rows) {
  const Index count = rows.width / 2;
  Lane total{};
  FOR_UNITS (unit, rows.units, count) {
    const Lane weight = rows.weight(unit), log_variance = rows.outputs[count + unit];
    const Lane error = rows.outputs[unit] - rows.target(unit), scaled = error * exp(-log_variance);
    const auto weighted = [&](Lane value) SCARECROW_INLINE_LAMBDA {
      return weight == 0.0f ? Lane{} : value * weight;
    };
    total += weighted(log_variance + error * scaled);
    rows.predictions.set(unit, rows.outputs[unit]);
    rows.predictions.set(count + unit, log_variance);
    if (!rows.pass.with_gradient) continue;
    rows.write(unit, weighted(scaled + scaled) * rows.pass.gradient_scale);
    rows.write(count + unit, weighted(1.0f - error * scaled) * rows.pass.gradient_scale);
  }
  return rows.units.sum(total);
}

// Never reached: `loss_and_metrics` applies each head's loss, and no head is itself combined.
template <class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(Combined, const LossRows<Lane, Units>&) {
  return Lane{};
}

// The caller's gradient has been gathered into the features for sample weights.
template <class Lane, class Units>
SCARECROW_INLINE Lane apply_loss(ExternalLoss, const LossRows<Lane, Units>& rows) {
  FOR_UNITS (unit, rows.units, rows.width) {
    rows.predictions.set(unit, rows.outputs[unit]);
    if (!rows.pass.with_gradient) continue;
    rows.write(unit, rows.weights[unit] * rows.mask * rows.spread(unit));
  }
  return Lane{};
}

// The first of equal values wins, as in NumPy's argmax.
template <class Lane, class Units>
SCARECROW_INLINE Lane argmax(const Features<Lane>& features, Index width, Units units) {
  Lane largest = splat<Lane>(-INFINITY), position{};
  FOR_UNITS (unit, units, width) {
    position = features[unit] > largest ? splat<Lane>(static_cast<float>(unit)) : position;
    largest = maximum(features[unit], largest);
  }
  return units.argmax(largest, position);
}

template <class Lane, class Units>
SCARECROW_INLINE Lane count_correct(const LossRows<Lane, Units>& rows) {
  if (rows.pass.multi_label) {
    Lane correct{};
    FOR_UNITS (unit, rows.units, rows.width) {
      const Lane predicted = rows.predictions[unit] > 0.5f ? splat<Lane>(1) : Lane{};
      correct += rows.target(unit) > 0.5f ? predicted : 1.0f - predicted;
    }
    return rows.units.sum(correct) * rows.mask;
  }
  const bool indices = rows.pass.data.targets.columns < rows.width;
  const Lane actual = indices ? rows.targets[0] : argmax(rows.targets, rows.width, rows.units);
  return argmax(rows.predictions, rows.width, rows.units) == actual ? rows.mask : Lane{};
}

// Adds the rows to `loss`, `correct` and the errors in `sums`. `total` sums a lane type's lanes.
// The errors cover only this thread's units.
template <class Lane, class Units, class Total>
SCARECROW_INLINE void loss_and_metrics(const LossRows<Lane, Units>& rows, Lane& loss, Lane& correct,
                                       Sums& sums, Total total) {
  const Pass& pass = rows.pass;
  const bool combined = pass.loss == combined_loss;
  const int heads = combined ? static_cast<int>(pass.loss_parameters[0]) : 1;
  SCARECROW_ROLLED for (int number = 0; number < heads; ++number) {
    const float* const head = pass.loss_parameters + 1 + number * Combined::head_size;
    const LossRows<Lane, Units> part{pass,
                                     rows.tile,
                                     rows.writer,
                                     rows.row,
                                     rows.mask,
                                     rows.units,
                                     combined ? static_cast<int>(head[1]) : 0,
                                     combined ? static_cast<int>(head[2]) : rows.width,
                                     combined ? head[3] : 1};
    Losses::visit(combined ? static_cast<int>(head[0]) : pass.loss,
                  [&](auto entry) SCARECROW_INLINE_LAMBDA { loss += apply_loss(entry, part); });
  }
  if (pass.counts_correct) correct += count_correct(rows);
  if (!pass.sums_errors) return;
  // In the user's units a square may be past float32, so scaled outputs are summed one by one.
  const Index group = pass.target_scaling.spread ? rows.units.step : rows.width;
  SCARECROW_ROLLED for (Index first = rows.units.first; first < rows.width; first += group) {
    Lane absolutes{}, squares{};
    SCARECROW_ROLLED for (Index unit = first; unit < min(first + group, rows.width);
                          unit += rows.units.step) {
      const Lane error = (rows.predictions[unit] - rows.target(unit)) * rows.mask;
      absolutes += absolute(error);
      squares = multiply_add(error, error, squares);
    }
    const double spread = rows.spread(first);
    sums.absolute_error += spread * total(absolutes);
    sums.squared_error += spread * spread * total(squares);
  }
}

}  // namespace scarecrow::ops
