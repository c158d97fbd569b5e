"""The arguments that all the estimators take, from scikit-learn's conventions to the library's."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Rows, as_weights
from scarecrow.data import weighting

RandomState: TypeAlias = int | np.random.RandomState | None
ClassWeight: TypeAlias = Mapping[Any, float] | str | None


def draw_seed(random: np.random.RandomState) -> int:
    """Return a seed for the library."""
    return int(random.randint(2**62, dtype=np.int64))


class RandomSource:
    """A `random_state`, whose generator is made only if it is needed.

    Seeding one takes longer than a small `partial_fit`, which needs only its first number.
    """

    def __init__(self, setting: RandomState) -> None:
        self._setting = setting

    @cached_property
    def state(self) -> np.random.RandomState:
        """The generator."""
        state: np.random.RandomState = check_random_state(self._setting)
        return state

    def seed(self) -> int:
        """Return `draw_seed(self.state)`."""
        if type(self._setting) is int and "state" not in vars(self):
            return _first_seed(self._setting)
        return draw_seed(self.state)


@lru_cache
def _first_seed(setting: int) -> int:
    return draw_seed(np.random.RandomState(setting))


def row_weights(values: ArrayLike | None, rows: int, name: str = "sample_weight") -> Doubles | None:
    """Return checked weights [rows]. One number stands for every row's."""
    if values is None:
        return None
    given = np.full(rows, values) if np.isscalar(values) else values
    weights = as_weights(given, rows, name=name)[:, 0].astype(np.float64)
    if not weights.any():
        raise ValueError(f"Every {name} is zero, which leaves nothing to learn from.")
    return weights


def with_class_weights(
    weights: Doubles | None, setting: ClassWeight, classes: NDArray[Any], labels: Rows
) -> Doubles | None:
    """Return the rows' weights times their classes'. `labels` are positions among `classes`."""
    if setting is None:
        return weights
    factors = weights_of_classes(setting, classes, labels)[labels]
    return row_weights(factors if weights is None else factors * weights, len(labels), "weight")


def weights_of_classes(setting: ClassWeight, classes: NDArray[Any], labels: Rows) -> Doubles:
    """Return the weight that a `class_weight` gives each class."""
    by_position: weighting.ClassWeight
    if isinstance(setting, Mapping):
        positions = {label: position for position, label in enumerate(classes.tolist())}
        if unknown := [label for label in setting if label not in positions]:
            raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {classes}.")
        by_position = {positions[label]: weight for label, weight in setting.items()}
    else:
        by_position = checks.choice("class_weight, if it is no dict,", setting, ["balanced"])
    return weighting.class_weights(by_position, np.bincount(labels, minlength=len(classes)))
