"""Repeated k-fold splits, one for each recipe of a table model."""

from collections.abc import Iterator
from itertools import repeat
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, Rows
from scarecrow.data.folds import Folds, group_numbers

Partition: TypeAlias = list[tuple[Rows, Rows]]  # the training and the validation rows of each fold


def repeated_folds(
    cv: Any,
    x: Floats,
    y: NDArray[Any],
    strata: Rows,
    weights: Doubles,
    groups: ArrayLike | None,
    seed: int,
) -> Iterator[Partition]:
    """Return endless partitions, which all hold out the same rows, and no row of zero weight.

    If `cv` is a number, each partition is shuffled afresh. A row's out-of-fold prediction then
    comes from networks that together saw nearly all the other rows, as a new row's will.
    """
    if not isinstance(cv, Integral):
        pairs = Folds(x, y, cv, True, groups, seed).with_validation(0)
        folds = [(rows[weights[rows] > 0], held[weights[held] > 0]) for rows, _, held in pairs]
        if not (usable := [fold for fold in folds if all(map(len, fold))]):
            raise ValueError("No fold has a row of some weight on both of its sides.")
        return repeat(usable)
    kept = np.flatnonzero(weights)
    labels = None if groups is None else group_numbers(groups, len(x))[kept]
    units = len(kept if labels is None else np.unique(labels))
    count = min(checks.integer("cv", cv, 2), max(units, 2))

    def partition(seed: int) -> Partition:
        folds = Folds(kept[:, None], strata[kept], count, True, labels, seed).with_validation(0)
        return [(kept[rows], kept[held]) for rows, _, held in folds]

    return map(partition, range(seed, seed + checks.MAX_COUNT))


def trains_on_every_row(folds: Partition, weights: Doubles) -> bool:
    """Return whether each row of some weight is in some fold's training rows."""
    untrained = weights > 0
    for training, _ in folds:
        untrained[training] = False
    return not untrained.any()
