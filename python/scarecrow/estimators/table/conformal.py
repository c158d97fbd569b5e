"""Fitting a regressor's intervals to its out-of-fold errors."""

from collections.abc import Callable

import numpy as np

from scarecrow._base.arrays import Doubles, Floats, Rows
from scarecrow.data.folds import group_numbers
from scarecrow.estimators.table.base import TrainingSet
from scarecrow.estimators.table.recipes import Recipe
from scarecrow.estimators.table.regression_scores import mean_loss, weighted_quantiles
from scarecrow.estimators.table.selection import out_of_fold
from scarecrow.estimators.table.stopping import train_together
from scarecrow.model.losses import TweedieLoss
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.table_model.intervals import Intervals, size_inputs, sizes
from scarecrow.training.shared_data import SharedData

_SIZES = Recipe("sizes", 32, 1, 7, 4, (0.05, 0.5), dropout=0.1, decay=0.03)
_LOSS = TweedieLoss(1.5)  # between Poisson's and the gamma loss, which errors of zero would break
_MAX_SCORES, _MAX_ROWS = 999, 20_000
_MIN_ROWS_TO_LEARN = 50


def fit_intervals(
    blend: Doubles,
    errors: Doubles,
    held: Rows,
    data: TrainingSet,
    executor_for: Callable[[SharedData], Executor] | None,
) -> Intervals:
    """Return intervals from the blend and its errors on the held rows, for a unit of exposure.

    A network learns the errors' size on half of the rows and scales the other half's, and a second
    does the opposite, so that no score comes from a size that was fitted to it. With no executor,
    as past a time limit, all sizes are the same.
    """
    random = np.random.default_rng(0)
    kept = random.permutation(np.flatnonzero(data.weights[held]))[:_MAX_ROWS]
    rows, x = held[kept], size_inputs(blend[kept], data.x[held[kept]])
    weights = data.weights[rows] / data.exposures[rows]
    errors = errors[kept] * np.sqrt(data.exposures[rows, None])
    mean = np.average(abs(errors), axis=0, weights=weights)
    relative = abs(errors) / np.where(mean > 0, mean, 1)

    layout, targets = data.schema.layout, errors.shape[1]
    layout = layout._replace(inputs=layout.inputs + targets, periodic=layout.periodic + targets)
    networks = [_SIZES.network(layout, targets, seed) for seed in range(2)]
    logarithms: Doubles | Floats = np.zeros_like(errors)
    owners = rows if data.groups is None else group_numbers(data.groups, len(data.x))[rows]
    _, owners = np.unique(owners, return_inverse=True)
    sides = random.permutation(owners.max() + 1)[owners] % 2
    halves = [np.flatnonzero(sides == side) for side in range(2)]
    if executor_for and min(map(len, halves)) >= _MIN_ROWS_TO_LEARN:
        executor = executor_for(SharedData(x, relative, weights, None))
        predict = out_of_fold(executor, [(halves[0], halves[1]), (halves[1], halves[0])], targets)
        trainer = _SIZES.trainer(len(x), _SIZES.epochs_for(len(x), layout), _LOSS, 0)
        train_together(
            executor,
            [Job(net, trainer, half) for net, half in zip(networks, halves, strict=True)],
            lambda: mean_loss(_LOSS, relative, sizes(predict(networks)[0]), weights),
            lambda _: None,
        )
        logarithms = predict(networks)[0]
    count = min(len(rows), _MAX_SCORES)
    levels = np.arange(1, count + 1) / (count + 1)
    scores = [weighted_quantiles(each, weights, levels) for each in (errors / sizes(logarithms)).T]
    nonnegative = data.y.reshape(len(data.y), -1)[data.weights > 0].astype(float).min(axis=0) >= 0
    return Intervals(networks[0], np.column_stack(scores), np.where(nonnegative, 0, -np.inf))
