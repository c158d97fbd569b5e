"""Adding the inputs that are learned from the targets: scores of text, and target encodings."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows
from scarecrow._base.errors import DivergenceError
from scarecrow.data.folds import group_numbers
from scarecrow.data.repeated_folds import Partition, repeated_folds
from scarecrow.estimators.table.base import TrainingSet
from scarecrow.estimators.table.recipes import Recipe
from scarecrow.estimators.table.selection import Task, out_of_fold
from scarecrow.estimators.table.stopping import train_together
from scarecrow.estimators.table.target_statistics import target_encoded
from scarecrow.estimators.table.text_scores import learn_text
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.tabular.text import Text

_MAX_ENCODED_OUTPUTS = 10
_PROBE = Recipe("probe", width=64, epochs=7)
_INNER_FOLDS, _STAGES = 3, 20


def with_text_scores(
    data: TrainingSet,
    task: Task,
    executor_for: Callable[[Any], Executor],
    groups: ArrayLike | None,
    on_progress: Callable[[float], None],
) -> TrainingSet:
    """Return the data with the scores of each column of text."""
    encoders, scores, folds = dict(data.schema.encoders), [], None
    for name, encoder in data.schema.encoders.items():
        if isinstance(encoder, Text) and len(encoder.idf):
            folds = folds or _holding_out_every_row(data, groups)
            encoders[name], found = learn_text(
                encoder, data.columns[name], task, executor_for, folds, on_progress
            )
            scores.append(found)
    if not scores:
        return data
    schema = dataclasses.replace(data.schema, encoders=encoders)
    return data._replace(schema=schema, x=_inserted(np.hstack(scores), data))


def with_target_encoding(
    data: TrainingSet, task: Task, targets: Matrix, groups: ArrayLike | None, seed: int | None
) -> TrainingSet:
    """Return the data with target encodings, if it has categories of many levels.

    Args:
        seed: For the order of the rows. None if the folds are the user's, which then set the order.
    """
    if task.outputs > _MAX_ENCODED_OUTPUTS:
        return data
    standard = _standardised(
        targets == np.arange(task.outputs == 2, task.outputs) if task.classifies else targets,
        data.weights,
    )
    stages = _stages(data.folds, groups, len(data.x), seed)
    encoded = target_encoded(
        data.schema, data.columns, standard, data.weights, stages, data.is_forward
    )
    if encoded:
        return data._replace(schema=encoded[0], x=_inserted(encoded[1], data))
    return data


def is_better(
    candidate: TrainingSet,
    baseline: TrainingSet,
    task: Task,
    executor_for: Callable[[Any], Executor],
    on_progress: Callable[[float], None],
) -> bool:
    """Return whether a small network does better on the candidate's inputs, in the largest fold."""
    fold = max(baseline.folds, key=lambda fold: len(fold[0]))

    def loss(data: TrainingSet) -> float:
        executor, layout, rows = executor_for(data.x), data.schema.layout, len(data.x)
        net = _PROBE.network(layout, task.outputs, 0)
        trainer = _PROBE.trainer(rows, _PROBE.epochs_for(rows, layout), task.loss, 0)
        predict = out_of_fold(executor, [fold], task.outputs)

        jobs = [Job(net, trainer, fold[0])]
        _, lowest = train_together(
            executor, jobs, lambda: task.validation_loss(*predict([net])), on_progress
        )
        return lowest

    try:
        return loss(candidate) < loss(baseline)
    except (TimeoutError, DivergenceError):
        return False


def _inserted(inputs: Floats, data: TrainingSet) -> Floats:
    """Return the matrix with more learned inputs after those that it has."""
    end, embedded = data.schema.learned_positions.stop, data.schema.layout.embedded
    return np.hstack([data.x[:, :end], inputs, data.x[:, end : end + embedded]])


def _standardised(targets: Matrix, weights: Doubles) -> Doubles:
    centred = targets - np.average(targets, axis=0, weights=weights)
    return np.asarray(
        centred / (math.sqrt(np.average(centred**2, axis=0, weights=weights).max()) or 1)
    )


def _stages(folds: Partition, groups: ArrayLike | None, rows: int, seed: int | None) -> Rows:
    """Return a stage for each row, which the rows of its group share."""
    if seed is not None:
        order = np.random.default_rng(seed).permutation(rows) % _STAGES
        return order if groups is None else order[group_numbers(groups, rows)]
    stages = np.zeros(rows, np.int64)
    # Folds that go forward in time have ever more training rows.
    for stage, (_, held) in enumerate(sorted(folds, key=lambda fold: len(fold[0])), 1):
        stages[held] = stage
    return stages


def _holding_out_every_row(data: TrainingSet, groups: ArrayLike | None) -> Partition:
    """Return the folds, and more within any rows that they never hold out, such as the earliest."""
    weights = data.weights.copy()
    for _, held in data.folds:
        weights[held] = 0
    rows = np.flatnonzero(weights)
    if len(np.unique(rows if groups is None else group_numbers(groups, len(weights))[rows])) < 2:
        return data.folds
    strata = np.zeros(len(weights), np.int64)
    return data.folds + next(
        repeated_folds(_INNER_FOLDS, data.x, strata, strata, weights, groups, 0)
    )
