"""How each kind of column becomes a network's inputs. Each is plain data, fitted once."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from scarecrow._base.arrays import Doubles, Rows
from scarecrow.tabular.cells import Cells

_KNOTS = 65
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"
_MAX_ONE_HOT = 8
_MAX_LEVELS = 10_000
_MIN_ROWS_PER_LEVEL = 3
_MIN_POOLED_ROWS = 20
_DAY, _YEAR = 86_400, 31_556_952  # in seconds


class Parts(NamedTuple):
    """A column's inputs, each [rows], by the way in which a network takes them."""

    periodic: list[Doubles]  # through a PeriodicLayer
    plain: list[Doubles]
    embedded: list[Rows]  # through an EmbeddingLayer; -1 for an unknown level


@dataclass(frozen=True)
class Number:
    """A number gives two inputs: a quantile transform, and a robustly scaled copy.

    Attributes:
        knots: Some of its values, in order. Fewer than two if it does not vary.
        ranks: The share below each, counting half of those that equal it: the mean of that among
            the rows and among the distinct values, so that a crowd of zeros leaves the rest room.
        centre: The median, which also fills missing values.
        spread: The interquartile range, or half the range if that is zero.
        has_gaps: Whether training had missing values, which then get an indicator input.
    """

    knots: list[float]
    ranks: list[float]
    centre: float
    spread: float
    has_gaps: bool

    @classmethod
    def fit(cls, values: Doubles) -> Self:
        """Return the encoding of these values."""
        known = np.sort(values[np.isfinite(values)])
        if not known.size:
            return cls([], [], 0.0, 1.0, False)
        samples = known, np.unique(known)
        marks, distinct_marks = (
            each[np.linspace(0, len(each) - 1, _KNOTS).round().astype(int)] for each in samples
        )
        knots = np.union1d(marks, distinct_marks)
        ranks = np.mean(
            [each.searchsorted(knots, side) / len(each) for each in samples for side in _SIDES],
            axis=0,
        )
        # In halves, since a difference can overflow.
        lowest, lower, middle, upper, highest = (marks[:: _KNOTS // 4] / 2).tolist()
        spread = 2 * (upper - lower) or highest - lowest or 1.0
        is_missing = bool(np.isnan(values).any())
        return cls(knots.tolist(), ranks.tolist(), 2 * middle, min(spread, 1e308), is_missing)

    def encode(self, values: Doubles) -> Parts:
        """Return the inputs for some values."""
        is_missing = np.isnan(values)
        parts = Parts([], [is_missing.astype(np.float64)] if self.has_gaps else [], [])
        if len(self.knots) < 2:
            return parts
        filled = np.where(is_missing, self.centre, values)
        with np.errstate(over="ignore"):
            scaled = np.clip((filled - self.centre) / self.spread, -1e6, 1e6)
        # An outlier ends up near 3, but still beyond the values before it.
        parts.plain.append(scaled / np.sqrt(1 + (scaled / 3) ** 2))
        if len(self.knots) > 2:
            parts.periodic.append((np.interp(filled, self.knots, self.ranks) - 0.5) * np.sqrt(12))
        return parts


@dataclass(frozen=True)
class Date:
    """A date is a number, and a place in each cycle that the training rows go round twice."""

    moment: Number
    periods: list[int]  # in seconds
    zoned: bool | None  # see `Cells.zoned`

    @classmethod
    def fit(cls, seconds: Doubles, zoned: bool | None) -> Self:
        """Return the encoding of these moments."""
        known = seconds[np.isfinite(seconds)]
        periods = [
            period
            for period in (_DAY, 7 * _DAY, _YEAR)
            if known.size and np.ptp(known) >= 1.5 * period and np.ptp(known % period) > 0
        ]
        return cls(Number.fit(seconds), periods, zoned)

    def encode(self, seconds: Doubles) -> Parts:
        """Return the inputs for some moments."""
        parts = self.moment.encode(seconds)
        for period in self.periods:
            angles = 2 * np.pi * (seconds % period) / period
            parts.periodic.extend(
                np.nan_to_num(np.sqrt(2) * wave(angles)) for wave in (np.cos, np.sin)
            )
        return parts


@dataclass(frozen=True)
class Category:
    """A few levels get an input each, and more an embedding.

    Attributes:
        levels: Those with a place of their own. None is a missing value.
        pools: Whether there is one more place, for the rare ones and for new ones.
    """

    levels: list[str | None]
    pools: bool

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        """Return the encoding of these cells."""
        names, positions = cells.levels
        counts = dict(zip(names, np.bincount(positions).tolist(), strict=True))
        # By name among equals, so that the order of the rows does not matter.
        common = sorted(counts, key=lambda name: (-counts[name], name or ""))
        if len(common) > _MAX_ONE_HOT:
            kept = [name for name in common[:_MAX_LEVELS] if counts[name] >= _MIN_ROWS_PER_LEVEL]
            # A pool of a few rows would lend their quirks to every new level.
            if len(positions) - sum(counts[name] for name in kept) >= _MIN_POOLED_ROWS:
                common = kept
        return cls(common, len(common) < len(names))

    @property
    def places(self) -> int:
        """How many levels the network tells apart."""
        return len(self.levels) + self.pools

    @property
    def is_embedded(self) -> bool:
        """Whether the levels are too many for an input each."""
        return self.places > _MAX_ONE_HOT

    def places_of(self, cells: Cells) -> Rows:
        """Return each cell's place. Without a pool, a new level has -1."""
        names, positions = cells.levels
        exact = {name: place for place, name in enumerate(self.levels)}
        near = {_roughly(name): exact[name] for name in reversed(self.levels)}
        other = len(self.levels) if self.pools else -1
        found: Rows = np.array([exact.get(name, near.get(_roughly(name), other)) for name in names])
        return found[positions]

    def encode(self, cells: Cells) -> Parts:
        """Return the inputs for some cells. Without a pool, a new level gives zeros."""
        places = self.places_of(cells)
        if self.is_embedded:
            return Parts([], [], [places])
        hot = [(places == place).astype(np.float64) for place in range(self.places)]
        return Parts([], hot if len(hot) > 2 else [hot[0] - hot[1]] if len(hot) == 2 else [], [])


def _roughly(level: str | None) -> str | None:
    """Return what is left of a level that was typed in another case, or lost its leading zeros."""
    return level and (level.lstrip("0") if level.isdigit() else level.casefold())
