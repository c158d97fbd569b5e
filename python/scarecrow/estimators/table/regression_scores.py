"""How far predicted numbers are from the truth."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import boxcox
from sklearn import metrics

from scarecrow._base.arrays import Doubles
from scarecrow.model.losses import Loss, MeanAbsoluteLoss, TweedieLoss
from scarecrow.table_model.losses import quantiles_of

SCORES: dict[str, Callable[..., Any]] = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}


def mean_loss(
    loss: Loss, y: Doubles, predicted: Doubles, sample_weight: Doubles | None = None
) -> float:
    """Return the mean of a loss over [rows, targets]. For a Tweedie loss it is the deviance."""
    y = y.reshape(len(y), -1)
    if isinstance(loss, TweedieLoss):
        losses = _deviances(y, np.maximum(predicted, 1e-9 * (y.mean() or 1)), loss.power)
    elif quantiles := quantiles_of(loss):
        losses = (y - predicted) * (np.array(quantiles) - (y < predicted))
    else:
        losses = abs(y - predicted) ** (1 if isinstance(loss, MeanAbsoluteLoss) else 2)
    return float(np.average(losses.mean(axis=1), weights=sample_weight))


def _deviances(y: Doubles, mean: Doubles, power: float) -> Doubles:
    # The first term tends to zero with the target.
    ratios = np.where(y > 0, y / mean, 1)
    scaled = y / mean * boxcox(ratios, 1 - power) - boxcox(y / mean, 2 - power)
    return np.asarray(2 * mean ** (2 - power) * scaled)


def weighted_quantiles(values: Doubles, weights: Doubles, levels: ArrayLike) -> Doubles:
    """Return the first values, in order, at which these shares of the weight are reached."""
    order = values.argsort()
    positions = weights[order].cumsum().searchsorted(np.multiply(levels, weights.sum()))
    return np.asarray(values[order][positions])


def d2_pinball(loss: Loss, y: Doubles, predicted: Doubles, weights: Doubles | None) -> float:
    """Return the share of the best constant's pinball loss that the predictions save."""
    quantiles = quantiles_of(loss)
    if weights is None:
        best = np.quantile(y, quantiles, axis=0)
    else:
        best = np.array([weighted_quantiles(target, weights, quantiles) for target in y.T])
    ours, constant = (mean_loss(loss, y, each, weights) for each in (predicted, best.ravel()))
    return 1 - ours / constant if constant else float(ours == 0)


def scores_for(loss: Loss) -> dict[str, Callable[..., Any]]:
    """Return the scores to report, as functions of the truth and the predictions."""
    if quantiles := quantiles_of(loss):
        return {"pinball": partial(mean_loss, loss)} | (SCORES if len(quantiles) == 1 else {})
    return (
        {"deviance": partial(mean_loss, loss)} | SCORES if isinstance(loss, TweedieLoss) else SCORES
    )
