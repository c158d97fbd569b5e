"""The table model for numbers."""

from __future__ import annotations

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.utils import Tags

from scarecrow import checks
from scarecrow.arrays import Doubles, Rows, Table, as_numbers
from scarecrow.estimators.table.committee import Task
from scarecrow.estimators.table.encoding import ColumnWarning
from scarecrow.estimators.table.model import TableModel
from scarecrow.many.jobs import SharedData
from scarecrow.many.training import Workshop

SCORES = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
_STRATA = 10
# Targets further above zero than this many deviations have no use for a logarithm.
_MOST_COUNT_OFFSET = 5


@dataclass(eq=False, repr=False)
class TableRegressor(RegressorMixin, TableModel):
    """Predicts one or several numbers from a table as it comes. See `TableClassifier`.

    Args:
        metric: "rmse" (the default), "r2", which comes to the same, or "mae", which also trains for
            the median.
        clip: Whether predictions stay within the range of the training targets.

    Attributes:
        baseline_: The mean of each target.
        oof_predictions_: For each training row, from the networks that did not learn from it. NaN
            for a row that no fold held out.
        oof_scores_: Their "rmse", "mae" and "r2", each a mean over the targets.
    """

    _: KW_ONLY
    clip: bool = True

    def predict(self, X: Any) -> Doubles:
        """Return [rows] if `y` had that shape, and otherwise [rows, targets]."""
        return self._in_targets_units(self._blend(X) - self._offset)

    def _in_targets_units(self, standard: Doubles) -> Doubles:
        values: Doubles = standard * self._spread + self.baseline_
        if checks.flag("clip", self.clip):
            values = values.clip(self._lowest, self._highest)
        return values[:, 0] if self._flat else values

    def _learn_targets(self, y: NDArray[Any], weights: Doubles) -> tuple[Table, Rows]:
        targets = as_numbers(y, "y").astype(np.float64).reshape(len(y), -1)
        if not (finite := (abs(targets) < 1e150).all(axis=1)).all():
            row = finite.argmin()
            raise ValueError(
                f"y has {y[row]} at row {row:,}, but NaN and infinity cannot be learned."
            )
        counted = targets[weights > 0]
        self._flat, self._lowest, self._highest = (
            y.ndim == 1,
            counted.min(axis=0),
            counted.max(axis=0),
        )
        self.baseline_ = np.average(targets, axis=0, weights=weights)
        self._offset = np.zeros_like(self.baseline_)
        varies = self._lowest < self._highest
        self._spread = varies * np.sqrt(
            np.average((targets - self.baseline_) ** 2, axis=0, weights=weights)
        )
        standard = (targets.clip(self._lowest, self._highest) - self.baseline_) / np.where(
            varies, self._spread, np.inf
        )
        squares = (weights[:, None] * standard**2).max(axis=1) / weights.sum()
        if len(y) >= 50 and squares.max() > 0.9:
            warnings.warn(
                f"y has {y[squares.argmax()]} at row {squares.argmax():,}, which outweighs all the "
                "other rows together. If it is a slip, remove it.",
                ColumnWarning,
                stacklevel=4,
            )
        ranks = standard[:, 0].argsort(kind="stable").argsort()
        return standard, ranks * _STRATA // len(ranks)

    def _task(self, workshop: Workshop, weights: Doubles) -> Task:
        absolute = checks.choice("metric", self.metric or "rmse", SCORES) == "mae"
        data = workshop.shared

        def badness(predictions: Doubles, rows: Rows) -> float:
            errors = abs(predictions - data.y[rows]) ** (1 if absolute else 2)
            return float(np.average(errors.mean(axis=1), weights=weights[rows]))

        task = Task("mae" if absolute else "mse", data.y.shape[1], badness)
        if (
            absolute
            or (self._lowest < 0).any()
            or (self.baseline_ >= _MOST_COUNT_OFFSET * self._spread).any()
        ):
            return task
        offset = self.baseline_ / self._spread
        counts = SharedData(data.x, np.maximum(data.y + offset, 0), data.sample_weight, None)
        return task._replace(counts=self._workshop(counts), offset=offset)

    def _conclude(self, blend: Doubles, held: Rows, targets: Table, weights: Doubles) -> None:
        if counted := sum(recipe["share"] for recipe in self.recipes_ if recipe["counts"]):
            self._offset = counted * self.baseline_ / self._spread
        predicted, actual = self._in_targets_units(blend), self._in_targets_units(targets[held])
        self.oof_predictions_ = np.full((len(targets), *predicted.shape[1:]), np.nan)
        self.oof_predictions_[held] = predicted
        self.oof_scores_ = {
            name: float(score(actual, predicted, sample_weight=weights[held]))
            for name, score in SCORES.items()
        }

    def _describe_targets(self) -> dict[str, Any]:
        return {"flat": self._flat} | {name: getattr(self, f"_{name}").tolist() for name in _ARRAYS}

    def _restore_targets(self, described: dict[str, Any]) -> None:
        self._flat = described["flat"]
        for name in _ARRAYS:
            setattr(self, f"_{name}", np.array(described[name], np.float64))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


_ARRAYS = ("offset", "spread", "lowest", "highest")
