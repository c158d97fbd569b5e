"""From the networks' blend to numbers in the targets' own units."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, as_numbers
from scarecrow._base.system import threads_of
from scarecrow.model.losses import Loss, MeanSquaredLoss, TweedieLoss
from scarecrow.model.model_file import Snapshot
from scarecrow.table_model.fitted import Fitted, numbers
from scarecrow.table_model.intervals import Intervals, size_inputs, sizes
from scarecrow.table_model.losses import name_of, quantiles_of, table_loss
from scarecrow.table_model.shapley import Explanation
from scarecrow.tabular.encoders import SOFT_LIMIT, soft_clipped
from scarecrow.tabular.schema import Columns, Schema

MAX_LOGARITHM = 80  # so that its exponential is finite in float32
MAX_SCALED_TIME = 100  # beyond this, float32 cannot undo the soft clipping
_MAX_SOFT = float(soft_clipped(np.array(MAX_SCALED_TIME + 1.0)))


class TargetScaling(NamedTuple):
    """A prediction is `(blend - offset) * spread + baseline_`, clipped to the last two.

    Under a Tweedie loss the blend is a logarithm, and its exponential takes its place.
    Any trend is added after that.
    """

    flat: bool  # whether `y` was 1-D
    offset: Doubles
    spread: Doubles
    lowest: Doubles
    highest: Doubles


class Trend(NamedTuple):
    """A line over one column, in terms of that column's soft-clipped input.

    Taking the time from the networks' own matrix lets an exported model start from that too.

    Attributes:
        position: The input's, in the matrix.
        earliest: The input's value before which the trend is flat, as it is after `latest`.
        centre: The mean scaled time, where the trend is zero.
        slopes: One for each target.
        nonnegative: For each target, whether it was never below zero, and so must not fall below.
    """

    column: str
    position: int
    earliest: float
    latest: float
    centre: float
    slopes: list[float]
    nonnegative: list[bool]

    def at(self, x: Floats) -> Doubles:
        """Return [rows, targets] for the networks' matrix."""
        soft = x[:, self.position].astype(np.float64).clip(self.earliest, self.latest)
        return np.outer(soft / np.sqrt(1 - (soft / SOFT_LIMIT) ** 2) - self.centre, self.slopes)

    def checked(self, schema: Schema, targets: int) -> Self:
        """Return a trend from a file, if it suits the rest of the model."""
        numbers({"trend": [self.earliest, self.latest]}, "trend", 2, -_MAX_SOFT, _MAX_SOFT)
        numbers({"trend": [self.centre]}, "trend", 1, -MAX_SCALED_TIME, MAX_SCALED_TIME)
        numbers(self._asdict(), "slopes", targets)
        checks.integer("The trend's position", self.position, 0)
        if (
            [self.position] != schema.own_positions[self.column][-1:]
            or self.earliest > self.latest
            or [*map(type, self.nonnegative)] != [bool] * targets
        ):
            raise ValueError("Its 'trend' does not fit its columns and targets.")
        return self


def exposures_of(columns: Columns, given: ArrayLike | None) -> Doubles:
    """Return each row's exposure: as given, or else from the schema's column for that, or 1."""
    name, rows = columns.schema.exposure, len(columns.lines)
    if given is None and name is None:
        return np.ones(rows)
    values = columns[name or ""] if given is None else as_numbers(given, "exposure")
    if values.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(
            f"exposure has shape {values.shape}, but X has {checks.plural(rows, 'row')}."
        )
    values = np.broadcast_to(values.ravel(), rows).astype(np.float64)
    for row in np.flatnonzero(~((values >= 0) & (values < np.inf)))[:1]:
        found = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
        raise ValueError(
            f"The exposure{f', {name!r},' if given is None else ''} is {found} on "
            f"{columns.place(columns.lines[row])}, but must be a number from 0 up."
        )
    return values


def per_exposure(totals: Doubles, exposures: Doubles) -> Doubles:
    """Return the rates. A row without exposure keeps its total."""
    return totals / np.where(exposures > 0, exposures, 1)


class FittedRegressor(Fitted):
    """See `TableRegressor`."""

    clip: bool = True
    trend_: Trend | None
    loss_: Loss = MeanSquaredLoss()
    intervals_: Intervals | None = None
    _SETTINGS = ("clip",)
    _TYPE = "TableRegressor"
    _POSTPROCESSING = TargetScaling

    def outputs_of(self, columns: Columns, exposure: ArrayLike | None = None) -> Doubles:
        return super().outputs_of(columns) * exposures_of(columns, exposure)[:, None]

    def explanation_of(self, columns: Columns, exposure: ArrayLike | None = None) -> Explanation:
        factors, found = exposures_of(columns, exposure)[:, None], super().explanation_of(columns)
        return replace(
            found, values=found.values * factors[:, None], base_values=found.base_values * factors
        )

    def intervals_of(
        self, columns: Columns, level: float, exposure: ArrayLike | None = None
    ) -> Doubles:
        # [rows, targets, 2], for columns that the schema has read.
        if len(quantiles_of(self.loss_)) > 1:
            raise ValueError("A model of several quantiles has no other interval. Use predict.")
        if (intervals := self.intervals_) is None:
            raise ValueError(
                "This model has no residuals to make intervals from, as it is from an older "
                "release. Refit it."
            )
        bounds, threads = intervals.bounds(level), threads_of(self.n_jobs)

        def centres_and_sizes(x: Floats) -> Doubles:
            blend = self._blend(x)
            logarithms = intervals.network.predict(size_inputs(blend, x), threads=threads)
            return np.stack([self._in_targets_units(blend, x), sizes(logarithms)], axis=2)

        found = self._encoded_in_batches(columns, centres_and_sizes)
        factors = exposures_of(columns, exposure)[:, None, None]
        # A total's variance grows in proportion to its exposure.
        ends = found[..., :1] * factors + found[..., 1:] * np.sqrt(factors) * bounds
        return np.asarray(np.maximum(ends, intervals.floors[:, None]))

    def _outputs(self, x: Floats) -> Doubles:
        return self._in_targets_units(self._blend(x), x)

    def _in_targets_units(self, blend: Doubles, x: Floats) -> Doubles:
        _, offset, spread, lowest, highest = self.postprocessing_
        if isinstance(self.loss_, TweedieLoss):
            blend = np.exp(blend.clip(max=MAX_LOGARITHM))
        elif len(quantiles_of(self.loss_)) > 1:  # which must not cross
            blend = np.c_[blend[:, :1], np.diff(blend).clip(0)].cumsum(axis=1)
        values: Doubles = (blend - offset) * spread + self.baseline_
        if checks.flag("clip", self.clip):
            values = values.clip(lowest, highest)
        if self.trend_:
            values += self.trend_.at(x)
            values[(values < 0) & self.trend_.nonnegative & self.clip] = 0
        return values

    def _describe_targets(self) -> Snapshot:
        fields = self.postprocessing_._asdict()
        trend = self.trend_._asdict() if self.trend_ else None
        intervals, tensors = self.intervals_.described() if self.intervals_ else (None, {})
        described = {name: np.asarray(each).tolist() for name, each in fields.items()}
        return Snapshot(
            described | {"trend": trend, "loss": name_of(self.loss_), "intervals": intervals},
            tensors,
        )

    def _restore_targets(self, described: dict[str, Any], tensors: dict[str, Any]) -> None:
        count = len(self.baseline_)
        checks.flag("clip", self.clip)
        flat = checks.flag("flat", described["flat"])
        self.postprocessing_ = scaling = TargetScaling(
            flat,
            numbers(described, "offset", count, -1e6, 1e6),
            numbers(described, "spread", count, 0),
            numbers(described, "lowest", count),
            numbers(described, "highest", count),
        )
        if (flat and count > 1) or (scaling.lowest > scaling.highest).any():
            raise ValueError("Its 'targets' contradict each other.")
        self.trend_ = None
        if (trend := described.get("trend")) is not None:
            self.trend_ = Trend(**trend).checked(self.schema_, count)
        self.loss_ = table_loss(described.get("loss", "squared_error"))
        if intervals := described.get("intervals"):
            self.intervals_ = Intervals.restored(
                intervals, tensors, self.schema_.layout.inputs, count
            )
