"""The table model for numbers."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.utils import Tags

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows, as_numbers
from scarecrow.estimators.table.base import TrainingSet
from scarecrow.estimators.table.model import TableModel
from scarecrow.estimators.table.outliers import find_outliers
from scarecrow.estimators.table.reading import read_amounts
from scarecrow.estimators.table.selection import Task
from scarecrow.estimators.table.trend import find_trend
from scarecrow.table_model.amounts import FittedRegressor, TargetScaling, Trend
from scarecrow.table_model.fitted import MAX_TARGET
from scarecrow.tabular.schema import Columns

SCORES = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
_STRATA = 10
# Targets further above zero than this many deviations have no use for a logarithm.
_MAX_COUNT_OFFSET = 5


@dataclass(eq=False, repr=False)
class TableRegressor(RegressorMixin, TableModel, FittedRegressor):
    """Predicts one or several numbers from a table as it comes. See `TableClassifier`.

    Args:
        metric: "rmse" (the default), "r2", which comes to the same, or "mae", which also trains for
            the median.
        clip: Whether predictions stay within the range of the training targets, or with a trend
            within the range of what it leaves of them.
        trend: Whether a steady trend over time goes on past the training rows.
        outliers: What becomes of a few wild targets, or of a code such as -999 among them:
            "refuse" names their rows in an error, "drop" leaves those out, and "keep" learns them.

    Attributes:
        baseline_: The mean of each target.
        trend_: None, or the trend that was found, with its `column`.
        oof_predictions_: For each training row, from the networks that did not learn from it. NaN
            for a row that no fold held out.
        oof_scores_: Their "rmse", "mae" and "r2", each a mean over the targets.
    """

    _: KW_ONLY
    clip: bool = True
    trend: bool = True
    outliers: str = "refuse"

    def predict(self, X: Any) -> Doubles:
        """Return [rows] if `y` had that shape, and otherwise [rows, targets]."""
        values = self.outputs_of(self._read(X))
        return values[:, 0] if self.postprocessing_.flat else values

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R². Targets may be written as in `fit`, such as "$1,200"."""
        predicted = self.predict(X)
        actual = read_amounts(np.asarray(y), self.schema_)
        return float(r2_score(actual, predicted, sample_weight=sample_weight))

    def _learn_targets(self, y: NDArray[Any], weights: Doubles) -> tuple[Matrix, Rows]:
        targets = _as_targets(y)
        self.baseline_ = np.average(targets, axis=0, weights=weights)
        self.trend_ = None
        standard = self._standardised(targets, weights, y.ndim == 1)
        ranks = standard[:, 0].argsort(kind="stable").argsort()
        return standard, ranks * _STRATA // len(ranks)

    def _standardised(self, targets: Doubles, weights: Doubles, flat: bool) -> Doubles:
        counted = targets[weights > 0]
        lowest, highest = counted.min(axis=0), counted.max(axis=0)
        variance = np.average((targets - self.baseline_) ** 2, axis=0, weights=weights)
        spread = (lowest < highest) * np.sqrt(variance)
        self.postprocessing_ = TargetScaling(flat, 0 * spread, spread, lowest, highest)
        offsets = targets.clip(lowest, highest) - self.baseline_
        return np.asarray(offsets / np.where(lowest < highest, spread, np.inf))

    def _dropped_rows(self, y: NDArray[Any], weights: Doubles, columns: Columns, x: Floats) -> Rows:
        action = checks.choice("outliers", self.outliers, ("refuse", "drop", "keep"))
        dropped = [np.zeros(0, np.int64)]
        for number, target in enumerate(() if action == "keep" else _as_targets(y).T):
            if found := find_outliers(target, np.flatnonzero(weights), lambda: x):
                if action == "refuse":
                    raise ValueError(
                        found.describe("y" if y.ndim == 1 else f"Column {number} of y", columns)
                        + ' Pass outliers="drop" to leave those rows out, or outliers="keep" if '
                        "the values are real."
                    )
                dropped.append(found.rows)
        return np.concatenate(dropped)

    def _detrended(self, targets: Matrix, data: TrainingSet) -> Matrix:
        if checks.flag("trend", self.trend):
            y = _as_targets(data.y)
            self.trend_ = find_trend(data.columns, data.schema, data.x, y, data.weights, data.folds)
        return self._standardised(self._less_trend(data), data.weights, data.y.ndim == 1)

    def _less_trend(self, data: TrainingSet) -> Doubles:
        return _as_targets(data.y) - (self.trend_.at(data.x) if self.trend_ else 0)

    def _task(self, targets: Matrix, data: TrainingSet) -> Task:
        absolute = checks.choice("metric", self.metric or "rmse", SCORES) == "mae"

        def loss(power: int, predictions: Doubles, rows: Rows) -> float:
            errors = abs(predictions - targets[rows]) ** power
            return float(np.average(errors.mean(axis=1), weights=data.weights[rows]))

        task = Task(
            "mae" if absolute else "mse",
            targets.shape[1],
            partial(loss, 1 if absolute else 2),
            partial(loss, 2),
        )
        mean, spread = self._above_zero(), self.postprocessing_.spread
        signed = not all(
            self.trend_.nonnegative if self.trend_ else self.postprocessing_.lowest >= 0
        )
        if absolute or signed or (mean >= _MAX_COUNT_OFFSET * spread).any():
            return task
        return task._replace(counts=True, offset=mean / spread)

    def _whitened(self, deviations: Doubles, blend: Doubles) -> Doubles:
        return np.asarray(deviations / np.sqrt(blend.shape[1]))

    def _above_zero(self) -> Doubles:
        """Return the mean count. What a trend leaves of one is measured from its minimum."""
        return np.asarray(self.baseline_ - np.minimum(self.postprocessing_.lowest, 0))

    def _conclude(self, blend: Doubles, held: Rows, targets: Matrix, data: TrainingSet) -> None:
        self._standardised(self._less_trend(data), data.weights, data.y.ndim == 1)
        if counted := sum(recipe["share"] for recipe in self.recipes_ if recipe["counts"]):
            offset = counted * self._above_zero() / self.postprocessing_.spread
            self.postprocessing_ = self.postprocessing_._replace(offset=offset)
        blend = blend + self.postprocessing_.offset  # as the networks give it
        if self.metric != "mae":
            # Not out of fold: single networks are noisier, so clipping raises their mean more.
            self._balance(self._blend(data.x), _as_targets(data.y), data.x, data.weights)
        predicted, actual = self._in_targets_units(blend, data.x[held]), _as_targets(data.y)[held]
        everywhere = data.by_given_row(predicted, held)
        self.oof_predictions_ = everywhere[:, 0] if self.postprocessing_.flat else everywhere
        self.oof_scores_ = {
            name: float(score(actual, predicted, sample_weight=data.weights[held]))
            for name, score in SCORES.items()
        }

    def _balance(self, blend: Doubles, y: Doubles, x: Floats, weights: Doubles) -> None:
        """Make the mean prediction the mean target (the balance property).

        Adam damps the rare, huge gradients of a heavy tail, which leaves predictions too low.
        Amounts are corrected by a factor, so that zero stays zero, and other targets by a shift.
        """
        _, offset, spread, lowest, _ = self.postprocessing_
        predicted, actual = (
            np.average(each, axis=0, weights=weights)
            for each in (self._in_targets_units(blend, x), y)
        )
        scales = (lowest >= 0) & (actual > 0) & (actual < 2 * predicted) & (not self.trend_)
        factor = np.where(scales, actual, 1) / np.where(scales, predicted, 1)
        shift = np.where(scales, (factor - 1) * self.baseline_, actual - predicted)
        offset = offset - shift / np.where(spread > 0, factor * spread, np.inf)
        self.postprocessing_ = self.postprocessing_._replace(offset=offset, spread=factor * spread)

    def _to_pickle(self) -> dict[str, Any]:
        state = super()._to_pickle()
        return state | {"trend_": tuple(state["trend_"])} if state.get("trend_") else state

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        super()._from_pickle(state, version)
        if self.__sklearn_is_fitted__():
            self.trend_ = Trend(*state["trend_"]) if state.get("trend_") else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _as_targets(y: NDArray[Any]) -> Doubles:
    targets = as_numbers(y, "y").astype(np.float64).reshape(len(y), -1)
    if not (finite := (abs(targets) < MAX_TARGET).all(axis=1)).all():
        row = finite.argmin()
        raise ValueError(f"y has {y[row]} at row {row:,}, but NaN and infinity cannot be learned.")
    return targets
