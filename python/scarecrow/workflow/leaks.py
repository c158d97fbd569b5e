"""Finding a column that gives the target away."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from scarecrow._base.arrays import Doubles
from scarecrow.tabular.cells import is_missing
from scarecrow.workflow.dataset import Dataset

_MAX_ROWS = 4000
# The share of a constant guess's error that such a column removes.
_MIN_EXPLAINED = 0.9
_MIN_CORRELATION = 0.95


def leaking_columns(data: Dataset) -> list[str]:
    """Return the inputs that almost determine the target on their own."""
    rows = np.random.default_rng(0).permutation(len(data.y))[:_MAX_ROWS]
    y = np.unique(data.y[rows], return_inverse=True)[1] if data.classifies else data.y[rows]
    return [
        name
        for name, values in data.inputs.take(rows).items()
        if name not in (data.time, data.inputs.schema.exposure)
        and _predicts_target(_ordered(values, y), y, data.classifies)
    ]


def _ordered(values: NDArray[Any], y: NDArray[Any]) -> Doubles:
    """Return ranks, missing values first. Levels go by their mean target in the first half."""
    absent = is_missing(values)
    if values.dtype == object:
        levels = np.unique(values.astype(str), return_inverse=True)[1]
        half, count = len(y) // 2, levels.max() + 1
        seen = np.bincount(levels[:half], minlength=count)
        means = np.bincount(levels[:half], y[:half], count) / np.maximum(seen, 1)
        values = np.where(seen, means, y[:half].mean())[levels]
    return np.asarray(rankdata(np.where(absent, -np.inf, values.astype(np.float64))))


def _roughness(y: NDArray[Any], classifies: bool) -> float:
    steps = np.diff(y)
    return float((steps != 0).sum() if classifies else abs(steps).sum())


def _predicts_target(ranks: Doubles, y: NDArray[Any], classifies: bool) -> bool:
    """Return whether a small tree, grown on half of the rows, gets the rest nearly right."""
    # Most columns need no tree: sorting by them leaves neighbouring targets as unlike as before.
    order = ranks.argsort(kind="stable")
    if all(
        _roughness(each[order], classifies) > 0.7 * _roughness(each, classifies)
        for each in ([y] if classifies else [y, y.argsort().argsort()])
    ):
        return False
    half = len(y) // 2
    kind = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    scaled = y if classifies else (y - y.mean()) / (y.std() or 1)
    tree = kind(max_leaf_nodes=64 + classifies * int(y.max()), random_state=0)
    predicted = tree.fit(ranks[:half, None], scaled[:half]).predict(ranks[half:, None])
    if classifies:
        missed_by_constant = len(y) - half - np.bincount(y[half:]).max()
        return bool(
            missed_by_constant >= 3
            and (predicted != y[half:]).sum() <= (1 - _MIN_EXPLAINED) * missed_by_constant
        )
    if np.mean((predicted - scaled[half:]) ** 2) < (1 - _MIN_EXPLAINED) / 2 * scaled[half:].var():
        return True
    # A tree misses a skewed target's few largest values.
    return bool(
        np.ptp(ranks)
        and np.ptp(y)
        and abs(np.corrcoef(ranks, rankdata(y))[0, 1]) > _MIN_CORRELATION
    )
