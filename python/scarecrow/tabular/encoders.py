"""How each kind of column becomes a network's inputs. Each is plain data, fitted once."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scarecrow import _core
from scarecrow._base.arrays import Doubles, Floats, Rows
from scarecrow.tabular.cells import Cells
from scarecrow.tabular.dates import seconds_of
from scarecrow.tabular.levels import Levels
from scarecrow.tabular.text import Text

SOFT_LIMIT = 3
_KNOTS = 65
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"
_MAX_ONE_HOT = 8
_MAX_LEVELS = 10_000
_MIN_ROWS_PER_LEVEL = 3
_MIN_POOLED_ROWS = 20
_CYCLES = {86_400: "day", 604_800: "week", 31_556_952: "year"}  # by their seconds


class Widths(NamedTuple):
    """How many inputs a column gives, by the way in which a network takes them."""

    periodic: int = 0  # through a PeriodicLayer
    plain: int = 0
    embedded: int = 0  # through an EmbeddingLayer; -1 stands for an unknown level


@dataclass(frozen=True)
class Number:
    """A number gives two inputs: a quantile transform, and a robustly scaled copy.

    Attributes:
        knots: Some of its values, in order. Fewer than two if it does not vary.
        ranks: Each knot's mid-rank from 0 to 1. It is averaged over the rows and over the distinct
            values, so that many zeros do not squeeze the other values together.
        centre: The median, which also fills missing values.
        spread: The interquartile range, or half the range if that is zero.
        has_missing: Whether training had missing values, which then get an indicator input.
    """

    knots: Doubles
    ranks: Doubles
    centre: float
    spread: float
    has_missing: bool

    @classmethod
    def fit(cls, values: Doubles) -> Self:
        """Return the encoder for these values."""
        known = np.sort(values[~np.isnan(values)])
        if not known.size:
            return cls(known, known, 0.0, 1.0, False)
        if np.isinf(known[[0, -1]]).any():  # infinity ranks one range beyond the finite values
            finite = known[np.isfinite(known)].tolist() or [0]
            reach = finite[-1] - finite[0] or abs(finite[0]) or 1
            known = np.nan_to_num(known.clip(finite[0] - reach, finite[-1] + reach))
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
        return cls(knots, ranks, 2 * middle, min(spread, 1e308), len(known) < len(values))

    @property
    def widths(self) -> Widths:
        """The quantile transform; then the indicator and the scaled copy."""
        return Widths(int(self._present[0]), sum(self._present[1:]))

    @property
    def _present(self) -> tuple[bool, bool, bool]:
        return len(self.knots) > 2, self.has_missing, len(self.knots) > 1

    @property
    def suffixes(self) -> list[str]:
        """What each input adds to the column's name."""
        return [*compress((":rank", ":missing", ""), self._present)]

    @property
    def standard_ranks(self) -> Doubles:
        """The quantile transform at each knot, with mean 0 and variance 1 as the core gives it."""
        return (self.ranks - 0.5) * math.sqrt(12)

    def places(self, positions: list[int]) -> list[int]:
        """Return the positions of the quantile, the indicator and the scaled copy; -1 for none."""
        left = iter(positions)
        return [next(left) if each else -1 for each in self._present]

    def add_to(self, native: _core.NumberEncoders, positions: list[int]) -> None:
        """Make the core write its inputs to these positions of a matrix."""
        knots, ranks = self.knots.tolist(), self.ranks.tolist()
        native.add(knots, ranks, self.centre, self.spread, SOFT_LIMIT, *self.places(positions))


def soft_clipped(scaled: Doubles) -> Doubles:
    """Return values within `SOFT_LIMIT`. An outlier stays beyond the values before it."""
    return scaled / np.sqrt(1 + (scaled / SOFT_LIMIT) ** 2)


@dataclass(frozen=True)
class Date:
    """A date is a number, and its phase in each cycle that the training rows cover 1.5 times."""

    moment: Number
    periods: list[int]  # in seconds

    @classmethod
    def fit(cls, dates: NDArray[Any]) -> Self:
        """Return the encoder for these dates."""
        seconds = seconds_of(dates)
        known = seconds[np.isfinite(seconds)]
        periods = [
            period
            for period in _CYCLES
            if known.size and np.ptp(known) >= 1.5 * period and np.ptp(known % period) > 0
        ]
        return cls(Number.fit(seconds), periods)

    @property
    def widths(self) -> Widths:
        """Those of a number, with a cosine and a sine for each period after its first."""
        periodic, plain, _ = self.moment.widths
        return Widths(periodic + 2 * len(self.periods), plain)

    @property
    def suffixes(self) -> list[str]:
        """What each input adds to the column's name."""
        own, first = self.moment.suffixes, self.moment.widths.periodic
        phases = [f":{_CYCLES[each]}_{part}" for each in self.periods for part in ("cos", "sin")]
        return [*own[:first], *phases, *own[first:]]

    def split(self, positions: list[int]) -> tuple[list[int], list[int]]:
        """Return which of its positions in a matrix are the number's, and which the phases'."""
        first, last = self.moment.widths.periodic, self.widths.periodic
        return positions[:first] + positions[last:], positions[first:last]

    def phases(self, seconds: Doubles) -> Doubles:
        """Return [rows, 2 * periods]."""
        angles = 2 * np.pi * (seconds[:, None] % self.periods) / self.periods
        waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(seconds), -1)
        return np.asarray(np.nan_to_num(np.sqrt(2) * waves))


@dataclass(frozen=True)
class Category:
    """A few levels are one-hot encoded, and more go through an embedding.

    Attributes:
        levels: Those with an index of their own, commonest first. None is a missing value.
        pools: Whether there is one more index, which rare levels and new ones share.
        rare: Those of the pool that a target encoding tells apart.
    """

    levels: list[str | None]
    pools: bool
    rare: Sequence[str | None] = ()

    @classmethod
    def fit(cls, names: NDArray[Any]) -> Self:
        """Return the encoder for a column of levels."""
        counts = Counter(names.tolist())
        common = commonest_first(counts)
        if len(common) > _MAX_ONE_HOT:
            kept = [name for name in common[:_MAX_LEVELS] if counts[name] >= _MIN_ROWS_PER_LEVEL]
            # A pool of a few rows would lend their quirks to every new level.
            if len(names) - sum(counts[name] for name in kept) >= _MIN_POOLED_ROWS:
                common = kept
        return cls(common, len(common) < len(counts))

    @property
    def size(self) -> int:
        """How many levels the network tells apart."""
        return len(self.levels) + self.pools

    @property
    def has_missing(self) -> bool:
        """Whether training had missing values, as far as can be told."""
        return self.pools or None in self._code_of

    @cached_property
    def matcher(self) -> Levels:
        """Finds these levels in cells of any type."""
        return Levels((*self.levels, *self.rare))

    @cached_property
    def _code_of(self) -> dict[str | None, int]:
        return {name: code for code, name in enumerate((*self.levels, *self.rare))}

    def match(self, cells: Cells, missing: Sequence[str]) -> tuple[NDArray[Any], Rows]:
        """Return the level and the code of each of the distinct cells."""
        distinct, _ = cells.distinct
        names = np.fromiter(distinct, object, len(distinct))
        if missing or -1 in (codes := self.codes(names)):
            names = self.matcher.read_distinct(cells, missing)
            codes = self.codes(names)
        return names, codes

    def indices(self, names: NDArray[Any]) -> Rows:
        """Return each level's index, or -1 for one that has none of its own."""
        codes = self.codes(names)
        return np.where(codes < len(self.levels), codes, -1)

    def codes(self, names: NDArray[Any]) -> Rows:
        """Return each level's position among the `levels` and then the `rare`; -1 if new."""
        return np.fromiter(map(self._code_of.get, names.tolist(), repeat(-1)), np.int64, len(names))

    @property
    def widths(self) -> Widths:
        """Two levels need only one input."""
        if self.size > _MAX_ONE_HOT:
            return Widths(embedded=1)
        return Widths(plain=self.size if self.size > 2 else self.size - 1)

    @property
    def suffixes(self) -> list[str]:
        """What each input adds to the column's name."""
        names = ["=missing" if each is None else f"={each}" for each in self.levels]
        return [":level"] if self.widths.embedded else [*names, "=other"][: self.widths.plain]

    def inputs(self, first_level: int) -> Floats:
        """Return [codes, width], and a last row for new levels. Without a pool, that gives zeros.

        Args:
            first_level: Its first row in the embedding table that all columns share.
        """
        indices = np.arange(len(self._code_of) + 1)
        indices[len(self.levels) :] = len(self.levels) if self.pools else -1
        if self.widths.embedded:
            return np.where(indices < 0, -1, indices + first_level)[:, None].astype(np.float32)
        hot = (indices[:, None] == np.arange(self.size)).astype(np.float32)
        return np.asarray(hot if self.size > 2 else hot[:, : self.size - 1] - hot[:, 1:])


def commonest_first(counts: Counter[str | None]) -> list[str | None]:
    """Return the levels. Equals go by name, so that the order of the rows does not matter."""
    return sorted(counts, key=lambda name: (-counts[name], name or ""))


Encoder: TypeAlias = Number | Date | Category | Text
ENCODERS: dict[str, type[Encoder]] = {
    "number": Number,
    "date": Date,
    "category": Category,
    "text": Text,
}
