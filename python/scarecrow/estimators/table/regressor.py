"""The table model for numbers."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.utils import Tags

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Matrix, Rows, as_numbers
from scarecrow.estimators.table.model import TableModel
from scarecrow.estimators.table.selection import Task
from scarecrow.parallel.executor import Executor
from scarecrow.tabular.reader import ColumnWarning
from scarecrow.training.shared_data import SharedData

SCORES = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
_STRATA = 10
# Targets further above zero than this many deviations have no use for a logarithm.
_MAX_COUNT_OFFSET = 5


class TargetScaling(NamedTuple):
    """A prediction is `(blend - offset) * spread + baseline_`, clipped to the last two."""

    flat: bool  # whether `y` was 1-D
    offset: Doubles
    spread: Doubles
    lowest: Doubles
    highest: Doubles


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

    _POSTPROCESSING = TargetScaling

    def predict(self, X: Any) -> Doubles:
        """Return [rows] if `y` had that shape, and otherwise [rows, targets]."""
        return self._in_targets_units(self._blend(X) - self.postprocessing_.offset)

    def _in_targets_units(self, standard: Doubles) -> Doubles:
        flat, _, spread, lowest, highest = self.postprocessing_
        values: Doubles = standard * spread + self.baseline_
        if checks.flag("clip", self.clip):
            values = values.clip(lowest, highest)
        return values[:, 0] if flat else values

    def _learn_targets(self, y: NDArray[Any], weights: Doubles) -> tuple[Matrix, Rows]:
        targets = as_numbers(y, "y").astype(np.float64).reshape(len(y), -1)
        if not (finite := (abs(targets) < 1e150).all(axis=1)).all():
            row = finite.argmin()
            raise ValueError(
                f"y has {y[row]} at row {row:,}, but NaN and infinity cannot be learned."
            )
        counted = targets[weights > 0]
        lowest, highest = counted.min(axis=0), counted.max(axis=0)
        self.baseline_ = np.average(targets, axis=0, weights=weights)
        variance = np.average((targets - self.baseline_) ** 2, axis=0, weights=weights)
        spread = (lowest < highest) * np.sqrt(variance)
        self.postprocessing_ = TargetScaling(y.ndim == 1, 0 * spread, spread, lowest, highest)
        offsets = targets.clip(lowest, highest) - self.baseline_
        standard = offsets / np.where(lowest < highest, spread, np.inf)
        squares = (weights[:, None] * standard**2).max(axis=1) / weights.sum()
        if len(y) >= 50 and squares.max() > 0.9:
            warnings.warn(
                f"y has {y[squares.argmax()]} at row {squares.argmax():,}, which outweighs all the "
                "other rows together. If it is a mistake, remove it.",
                ColumnWarning,
                stacklevel=4,
            )
        ranks = standard[:, 0].argsort(kind="stable").argsort()
        return standard, ranks * _STRATA // len(ranks)

    def _task(self, executor: Executor, weights: Doubles) -> Task:
        absolute = checks.choice("metric", self.metric or "rmse", SCORES) == "mae"
        data = executor.shared

        def validation_loss(predictions: Doubles, rows: Rows) -> float:
            errors = abs(predictions - data.y[rows]) ** (1 if absolute else 2)
            return float(np.average(errors.mean(axis=1), weights=weights[rows]))

        task = Task("mae" if absolute else "mse", data.y.shape[1], validation_loss)
        _, _, spread, lowest, _ = self.postprocessing_
        if absolute or (lowest < 0).any() or (self.baseline_ >= _MAX_COUNT_OFFSET * spread).any():
            return task
        offset = self.baseline_ / spread
        counts = SharedData(data.x, np.maximum(data.y + offset, 0), data.sample_weight, None)
        return task._replace(counts=self._executor(counts), offset=offset)

    def _conclude(self, blend: Doubles, held: Rows, targets: Matrix, weights: Doubles) -> None:
        if counted := sum(recipe["share"] for recipe in self.recipes_ if recipe["counts"]):
            offset = counted * self.baseline_ / self.postprocessing_.spread
            self.postprocessing_ = self.postprocessing_._replace(offset=offset)
        predicted, actual = self._in_targets_units(blend), self._in_targets_units(targets[held])
        self.oof_predictions_ = np.full((len(targets), *predicted.shape[1:]), np.nan)
        self.oof_predictions_[held] = predicted
        self.oof_scores_ = {
            name: float(score(actual, predicted, sample_weight=weights[held]))
            for name, score in SCORES.items()
        }

    def _describe_targets(self) -> dict[str, Any]:
        fields = self.postprocessing_._asdict()
        return {name: np.asarray(value).tolist() for name, value in fields.items()}

    def _restore_targets(self, described: dict[str, Any]) -> None:
        arrays = (np.array(described[name], np.float64) for name in TargetScaling._fields[1:])
        self.postprocessing_ = TargetScaling(described["flat"], *arrays)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
