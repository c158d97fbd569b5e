"""From the networks' blend to numbers in the targets' own units."""

from typing import Any, NamedTuple, Self

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats
from scarecrow.table_model.fitted import Fitted, numbers
from scarecrow.tabular.encoders import SOFT_LIMIT, soft_clipped
from scarecrow.tabular.schema import Schema

MAX_SCALED_TIME = 100  # beyond this, float32 cannot undo the soft clipping
_MAX_SOFT = float(soft_clipped(np.array(MAX_SCALED_TIME + 1.0)))


class TargetScaling(NamedTuple):
    """A prediction is `(blend - offset) * spread + baseline_`, clipped to the last two.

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


class FittedRegressor(Fitted):
    """See `TableRegressor`."""

    clip: bool = True
    trend_: Trend | None
    _SETTINGS = ("clip",)
    _TYPE = "TableRegressor"
    _POSTPROCESSING = TargetScaling

    def _outputs(self, x: Floats) -> Doubles:
        return self._in_targets_units(self._blend(x), x)

    def _in_targets_units(self, blend: Doubles, x: Floats) -> Doubles:
        _, offset, spread, lowest, highest = self.postprocessing_
        values: Doubles = (blend - offset) * spread + self.baseline_
        if checks.flag("clip", self.clip):
            values = values.clip(lowest, highest)
        if self.trend_:
            values += self.trend_.at(x)
            values[(values < 0) & self.trend_.nonnegative & self.clip] = 0
        return values

    def _describe_targets(self) -> dict[str, Any]:
        fields = self.postprocessing_._asdict()
        trend = self.trend_._asdict() if self.trend_ else None
        return {name: np.asarray(each).tolist() for name, each in fields.items()} | {"trend": trend}

    def _restore_targets(self, described: dict[str, Any]) -> None:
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
