"""The folds that a table model's networks are trained on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import repeat
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow import checks
from scarecrow.arrays import Doubles, Floats, Rows
from scarecrow.many.folds import Folds, group_numbers

Split: TypeAlias = list[tuple[Rows, Rows]]  # the training and the validation rows of each fold


def copies(columns: Iterable[NDArray[Any]], numbers: int) -> Rows | None:
    """Return a number a row that only its copies share, if many rows have been copied.

    A copy on the other side of a split would make memorising look like learning. Rows may also be
    equal by chance, but hardly so in two columns of many different values.

    Args:
        numbers: How many of the columns, from the first, hold numbers.
    """
    keys, counts = np.zeros(1, np.int64), []
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        kinds, keys = np.unique(keys * len(values) + codes, return_inverse=True)
        if len(kinds) > 0.98 * len(keys):
            return None
        counts.append(len(values))
    rich = sum(count > max(len(kinds) / 2, 20) for count in counts[:numbers])
    return keys if rich >= 2 else None


def splits(
    cv: Any,
    x: Floats,
    y: NDArray[Any],
    strata: Rows,
    weights: Doubles,
    groups: ArrayLike | None,
    seed: int,
) -> Iterator[Split]:
    """Return endless splits, which all hold out the same rows. Rows of no weight are in none.

    A number of folds is dealt afresh each time. A row's prediction out of fold then comes from
    networks that between them saw nearly all other rows, as a new row's will.
    """
    if not isinstance(cv, Integral):
        pairs = Folds(x, y, cv, True, groups, seed).holding_out(0)
        folds = [(rows[weights[rows] > 0], held[weights[held] > 0]) for rows, _, held in pairs]
        if not (usable := [fold for fold in folds if all(map(len, fold))]):
            raise ValueError("No fold has a row of some weight on both of its sides.")
        return repeat(usable)
    kept = np.flatnonzero(weights)
    labels = None if groups is None else group_numbers(groups, len(x))[kept]
    units = len(kept if labels is None else np.unique(labels))
    count = min(checks.whole("cv", cv, 2), max(units, 2))

    def deal(seed: int) -> Split:
        folds = Folds(kept[:, None], strata[kept], count, True, labels, seed).holding_out(0)
        return [(kept[rows], kept[held]) for rows, _, held in folds]

    return map(deal, range(seed, seed + checks.MOST_COUNT))
