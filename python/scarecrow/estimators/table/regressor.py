"""The table model for numbers."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from threading import Event
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows, as_numbers
from scarecrow.estimators.options import row_weights
from scarecrow.estimators.table.base import Given, TrainingSet
from scarecrow.estimators.table.conformal import fit_intervals
from scarecrow.estimators.table.model import TableModel
from scarecrow.estimators.table.outliers import find_wild_totals
from scarecrow.estimators.table.reading import read_amounts
from scarecrow.estimators.table.regression_scores import SCORES, d2_pinball, mean_loss, scores_for
from scarecrow.estimators.table.scorers import as_score
from scarecrow.estimators.table.selection import Task
from scarecrow.estimators.table.trend import find_trend
from scarecrow.model.losses import Loss, MeanAbsoluteLoss, MeanSquaredLoss, TweedieLoss
from scarecrow.table_model.amounts import (
    MAX_LOGARITHM,
    FittedRegressor,
    TargetScaling,
    Trend,
    per_exposure,
)
from scarecrow.table_model.fitted import MAX_TARGET
from scarecrow.table_model.intervals import Intervals
from scarecrow.table_model.losses import name_of, quantiles_of, table_loss
from scarecrow.table_model.shapley import Explanation
from scarecrow.tabular.schema import Columns

_STRATA = 10
# Targets further above zero than this many deviations have no use for a logarithm.
_MAX_COUNT_OFFSET = 5


@dataclass(eq=False, repr=False)
class TableRegressor(RegressorMixin, TableModel, FittedRegressor):
    """Predicts one or several numbers from a table as it comes. See `TableClassifier`.

    Args:
        loss: "squared_error", "absolute_error", "poisson" for counts, "gamma" for positive amounts,
            "tweedie" for amounts that are often zero, or "quantile". The last two take numbers, as
            in "tweedie:1.3" and "quantile:0.1,0.9", or may be a `TweedieLoss` or a `QuantileLoss`.
            By default the squared error, or with `metric="mae"` the absolute error.
        metric: "rmse", "r2", "mae", or a scikit-learn scorer or its name. By default, the loss.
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
        oof_scores_: Their "rmse", "mae" and "r2", each a mean over the targets, and the
            "deviance" or the "pinball" loss if that was the loss.
    """

    _: KW_ONLY
    loss: str | Loss | None = None
    clip: bool = True
    trend: bool = True
    outliers: str = "refuse"

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        exposure: ArrayLike | str | None = None,
    ) -> Self:
        """Fit as `TableClassifier` does.

        Args:
            exposure: What each row's target is in proportion to, such as a policy's years: numbers,
                or the name of a column of `X`, which later tables must then have too.
        """
        for _ in self._stages(Given(X, y, sample_weight, groups, exposure), None, staged=False):
            pass
        return self

    def fit_in_stages(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        exposure: ArrayLike | str | None = None,
        stop: Event | None = None,
    ) -> Iterator[Self]:
        """Fit in stages, as `TableClassifier` does."""
        return self._stages(Given(X, y, sample_weight, groups, exposure), stop, staged=True)

    def predict(self, X: Any, *, exposure: ArrayLike | None = None) -> Doubles:
        """Return [rows] if `y` had that shape, and otherwise [rows, targets] or [rows, quantiles].

        Args:
            exposure: Multiplies the predictions. By default, the column that `fit` was told, or 1.
        """
        values = self.outputs_of(self._read(X), exposure)
        return values[:, 0] if self.postprocessing_.flat else values

    def predict_interval(
        self, X: Any, level: float = 0.9, *, exposure: ArrayLike | None = None
    ) -> Doubles:
        """Return lower and upper bounds [rows, 2], or [rows, targets, 2] if `y` had columns.

        About `level` of new rows like the training rows have their targets within them.
        """
        ends = self.intervals_of(self._read(X), level, exposure)
        return ends[:, 0] if self.postprocessing_.flat else ends

    def explain(self, X: Any, *, exposure: ArrayLike | None = None) -> Explanation:
        """Return Shapley values as `TableClassifier` does, in the targets' units."""
        found = self.explanation_of(self._read(X), exposure)
        if len(self.baseline_) > 1:
            return found
        return replace(found, values=found.values[..., 0], base_values=found.base_values[:, 0])

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
    ) -> float:
        """Return the R², or for quantiles the share of a constant's pinball loss that is saved.

        Targets may be written as in `fit`, such as "$1,200".
        """
        predicted = self.predict(X, exposure=exposure)
        actual = read_amounts(np.asarray(y), self.schema_)
        if not (quantiles := quantiles_of(self.loss_)):
            return float(r2_score(actual, predicted, sample_weight=sample_weight))
        targets, predicted = _as_targets(actual), predicted.reshape(len(predicted), -1)
        expected = len(predicted), 1 if len(quantiles) > 1 else predicted.shape[1]
        if targets.shape != expected:
            raise ValueError(f"y has shape {actual.shape}, but X and the model need {expected}.")
        return d2_pinball(self.loss_, targets, predicted, row_weights(sample_weight, len(targets)))

    def _per_unit(self, y: NDArray[Any], exposures: Doubles, columns: Columns) -> NDArray[Any]:
        default = "absolute_error" if self.metric == "mae" else "squared_error"
        self.loss_ = loss = table_loss(default if self.loss is None else self.loss)
        totals = _as_targets(y)

        def refuse(wrong: NDArray[np.bool_], why: str) -> None:
            for row in np.flatnonzero(wrong.any(axis=1))[:1]:
                value = totals[row][wrong[row]][0]
                raise ValueError(
                    f"The target is {value:g} on {columns.place(columns.lines[row])}, {why}."
                )

        refuse((totals != 0) & (exposures[:, None] == 0), "whose exposure is zero")
        if isinstance(loss, TweedieLoss):
            refuse(totals < 0, f"but the loss {name_of(loss)!r} takes no negative one")
            is_gamma = (loss.power == 2) & (exposures[:, None] > 0)
            why = "but the loss 'gamma' takes only positive ones. Use 'tweedie'"
            refuse((totals == 0) & is_gamma, why)
        rates = per_exposure(totals, exposures[:, None])
        if (count := len(quantiles_of(loss))) < 2:
            return rates.reshape(y.shape)
        if rates.shape[1] > 1:
            raise ValueError(f"Several quantiles need one target, but y has {rates.shape[1]}.")
        return rates.repeat(count, axis=1)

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
        if isinstance(self.loss_, TweedieLoss):  # in multiples of the mean
            ones = np.ones_like(lowest)
            self.postprocessing_ = TargetScaling(flat, ones, self.baseline_, lowest, highest)
            return np.asarray(
                targets.clip(lowest, highest) / np.where(highest > 0, self.baseline_, 1)
            )
        variance = np.average((targets - self.baseline_) ** 2, axis=0, weights=weights)
        spread = (lowest < highest) * np.sqrt(variance)
        self.postprocessing_ = TargetScaling(flat, 0 * spread, spread, lowest, highest)
        offsets = targets.clip(lowest, highest) - self.baseline_
        return np.asarray(offsets / np.where(lowest < highest, spread, np.inf))

    def _dropped_rows(
        self, y: NDArray[Any], exposures: Doubles, weights: Doubles, columns: Columns, x: Floats
    ) -> Rows:
        action = checks.choice("outliers", self.outliers, ("refuse", "drop", "keep"))
        dropped = [np.zeros(0, np.int64)]
        for number, target in enumerate(() if action == "keep" else _as_targets(y).T):
            if found := find_wild_totals(target, exposures, np.flatnonzero(weights), lambda: x):
                if action == "refuse":
                    raise ValueError(
                        found.describe("y" if y.ndim == 1 else f"Column {number} of y", columns)
                        + ' Pass outliers="drop" to leave those rows out, or outliers="keep" if '
                        "the values are real."
                    )
                dropped.append(found.rows)
        return np.concatenate(dropped)

    def _detrended(self, targets: Matrix, data: TrainingSet) -> Matrix:
        # A trend is added to the prediction, where a Tweedie loss's effects multiply.
        if checks.flag("trend", self.trend) and not isinstance(self.loss_, TweedieLoss):
            y = _as_targets(data.y)
            self.trend_ = find_trend(data.columns, data.schema, data.x, y, data.weights, data.folds)
        return self._standardised(self._less_trend(data), data.weights, data.y.ndim == 1)

    def _less_trend(self, data: TrainingSet) -> Doubles:
        return _as_targets(data.y) - (self.trend_.at(data.x) if self.trend_ else 0)

    def _task(self, targets: Matrix, data: TrainingSet) -> Task:
        loss, weights, y = self.loss_, data.weights, _as_targets(data.y)
        # A copy, since each stage of the fit changes the model's own scaling.
        is_logarithm, unbalanced = isinstance(loss, TweedieLoss), copy.copy(self)

        def by_loss(measure: Loss, outputs: Doubles, rows: Rows) -> float:
            predictions = np.exp(outputs.clip(max=MAX_LOGARITHM)) if is_logarithm else outputs
            return mean_loss(measure, targets[rows], predictions, weights[rows])

        def by_scorer(outputs: Doubles, rows: Rows) -> float:
            predictions = unbalanced._in_targets_units(outputs, data.x[rows])  # noqa: SLF001
            shape = (len(rows), *data.y.shape[1:])
            return -score(predictions.reshape(shape), y[rows].reshape(shape), weights[rows])

        validation_loss: Callable[[Doubles, Rows], float] = by_scorer
        if self.metric is None:
            validation_loss = partial(by_loss, loss)
        elif isinstance(self.metric, str) and self.metric in SCORES:
            validation_loss = partial(
                by_loss, MeanAbsoluteLoss() if self.metric == "mae" else MeanSquaredLoss()
            )
        else:
            score = as_score(self.metric, [*SCORES])
        is_squared = isinstance(loss, MeanSquaredLoss)
        smooth_loss = partial(by_loss, loss if is_logarithm else MeanSquaredLoss())
        task = Task(loss, targets.shape[1], validation_loss, smooth_loss)
        mean, spread = self._above_zero(), self.postprocessing_.spread
        nonnegative = self.trend_.nonnegative if self.trend_ else self.postprocessing_.lowest >= 0
        if not is_squared or not all(nonnegative) or (mean >= _MAX_COUNT_OFFSET * spread).any():
            return task
        return task._replace(counts=True, offset=mean / spread)

    def _whitened(self, deviations: Doubles, blend: Doubles) -> Doubles:
        if isinstance(self.loss_, TweedieLoss):
            deviations = deviations * np.exp(blend * (1 - self.loss_.power / 2))
        return np.asarray(deviations / np.sqrt(blend.shape[1]))

    def _above_zero(self) -> Doubles:
        """Return the mean count. What a trend leaves of one is measured from its minimum."""
        return np.asarray(self.baseline_ - np.minimum(self.postprocessing_.lowest, 0))

    def _conclude(
        self, blend: Doubles, held: Rows, targets: Matrix, data: TrainingSet, is_late: bool
    ) -> None:
        self._standardised(self._less_trend(data), data.weights, data.y.ndim == 1)
        if counted := sum(recipe["share"] for recipe in self.recipes_ if recipe["counts"]):
            offset = counted * self._above_zero() / self.postprocessing_.spread
            self.postprocessing_ = self.postprocessing_._replace(offset=offset)
            blend = blend + offset  # as the networks give it
        if isinstance(self.loss_, MeanSquaredLoss | TweedieLoss):  # the losses that predict a mean
            # Not out of fold: single networks are noisier, so clipping raises their mean more.
            self._balance(self._blend(data.x), _as_targets(data.y), data.x, data.weights)
        predicted, actual = self._in_targets_units(blend, data.x[held]), _as_targets(data.y)[held]
        self._fit_intervals(blend, held, data, is_late)
        exposures = data.exposures[held]
        predicted, actual = predicted * exposures[:, None], actual * exposures[:, None]
        everywhere = data.by_given_row(predicted, held)
        self.oof_predictions_ = everywhere[:, 0] if self.postprocessing_.flat else everywhere
        weights = per_exposure(data.weights[held], exposures)
        self.oof_scores_ = {
            name: float(score(actual, predicted, sample_weight=weights))
            for name, score in scores_for(self.loss_).items()
        }

    def _fit_intervals(
        self, blend: Doubles, held: Rows, data: TrainingSet, is_late: bool = False
    ) -> None:
        self.intervals_ = None
        if len(quantiles_of(self.loss_)) < 2:
            errors = _as_targets(data.y)[held] - self._in_targets_units(blend, data.x[held])
            self.intervals_ = fit_intervals(
                blend, errors, held, data, None if is_late else self._executor
            )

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
        state |= {name: tuple(state[name]) for name in ("trend_", "intervals_") if state.get(name)}
        return state | {"loss_": name_of(self.loss_)} if "loss_" in state else state

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        super()._from_pickle(state, version)
        if self.__sklearn_is_fitted__():
            self.trend_ = Trend(*state["trend_"]) if state.get("trend_") else None
            self.intervals_ = Intervals(*state["intervals_"]) if state.get("intervals_") else None
            self.loss_ = table_loss(state.get("loss_", "squared_error"))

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
