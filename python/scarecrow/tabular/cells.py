"""One column of a user's table, which can be read as numbers, as dates or as levels."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles, Rows

# Among numbers or dates, these mean a missing value. In a category, they are ordinary levels.
MISSING_WORDS = {"na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", "."}
_TRUTHS = {"true": "1", "false": "0"}
_WHOLE = re.compile(r"-?\d+\.0+")


class Reading(NamedTuple):
    """A column as float64, with NaN for missing values and for the cells that could not be read."""

    values: Doubles
    failures: NDArray[np.bool_]


def level_name(cell: object) -> str | None:
    """Return a cell as text that is the same for 1, 1.0, "1" and True. None for a missing value."""
    if isinstance(cell, str):
        text = cell.strip()
        return (
            text.partition(".")[0]
            if _WHOLE.fullmatch(text)
            else _TRUTHS.get(text.lower(), text) or None
        )
    # pandas' NA refuses to be compared.
    if cell is None or type(cell).__name__ == "NAType" or np.any(cell != cell):
        return None
    if isinstance(cell, numbers.Real | Decimal | np.bool_):
        real: Any = cell
        # Seven digits, so that a level survives a trip through float32.
        return str(int(real)) if math.isfinite(real) and real == int(real) else f"{real:.7g}"
    return str(cell)


def _number(cell: Any) -> float:
    if isinstance(cell, timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second
    return float(_TRUTHS.get(cell.strip().lower(), cell) if isinstance(cell, str) else cell)


def _moment(cell: Any) -> datetime:
    cell = getattr(cell, "start_time", cell)  # of a pandas period
    if not isinstance(cell, str | date | np.datetime64):
        raise TypeError
    return datetime.fromisoformat(str(cell).strip())


def _seconds(cell: Any) -> float:
    moment = _moment(cell)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


class Cells:
    """The cells of a column.

    Args:
        values: Of any type that NumPy has.
        categorical: Whether the table's own type for the column says that these are levels.
        zoned: Whether it says that these times have a zone.
    """

    def __init__(
        self, values: NDArray[Any], categorical: bool = False, zoned: bool | None = None
    ) -> None:
        self.values, self.categorical, self._zoned = values, categorical, zoned

    @property
    def zoned(self) -> bool | None:
        """Whether the times have a zone. None for UTC or NumPy's dates, which suit either."""
        if self.values.dtype.kind == "M":
            return self._zoned
        read = self.values[~np.isnan(self.dates.values)]
        zone = _moment(read[0]).tzinfo if len(read) else UTC
        return None if zone is UTC else zone is not None

    def without(self, missing: Sequence[str]) -> Cells:
        """Return the column with these values, in upper or lower case, made missing."""
        words = {word.strip().casefold() for word in missing}
        sentinels = Cells(np.array(missing, object)).numbers.values
        if self.values.dtype.kind in "iuf":
            is_missing = np.isin(self.values, sentinels)
        elif self.values.dtype.kind in "OUT":
            cells, positions = self._distinct
            found = [
                str(cell).strip().casefold() in words or (type(cell) is float and cell in sentinels)
                for cell in cells
            ]
            is_missing = np.array(found)[positions]
        else:
            return self
        if not is_missing.any():
            return self
        values = self.values.astype(object)
        values[is_missing] = None
        return Cells(values, self.categorical)

    @cached_property
    def _distinct(self) -> tuple[list[Any], Rows]:
        """The different cells, and each row's position among them. Each is then parsed once."""
        if self.values.dtype.kind in "biufmM":
            distinct, positions = np.unique(self.values, return_inverse=True)
            return list(distinct), positions
        seen: dict[object, int] = {}
        cells = (cell if cell.__hash__ else str(cell) for cell in self.values.tolist())
        positions = np.fromiter((seen.setdefault(cell, len(seen)) for cell in cells), np.int64)
        return list(seen), positions

    @cached_property
    def levels(self) -> tuple[list[str | None], Rows]:
        """The names of the levels, (None if missing), and each row's position among them."""
        cells, positions = self._distinct
        seen: dict[str | None, int] = {}
        merged = [seen.setdefault(level_name(cell), len(seen)) for cell in cells]
        return list(seen), np.array(merged, np.int64)[positions]

    @cached_property
    def numbers(self) -> Reading:
        """The column as numbers. Durations are in seconds."""
        if self.values.dtype.kind in "biuf":
            return self._whole(self.values.astype(np.float64))
        if self.values.dtype.kind == "m":
            return self._whole(self.values / np.timedelta64(1, "s"))
        return self._parsed(_number)

    @cached_property
    def dates(self) -> Reading:
        """The column as seconds since 1970, in UTC. Text must be in ISO 8601."""
        if self.values.dtype.kind == "M":
            return self._whole((self.values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
        return self._parsed(_seconds)

    @staticmethod
    def _whole(values: Doubles) -> Reading:
        return Reading(values, np.zeros(len(values), bool))

    def _parsed(self, parse: Callable[[Any], float]) -> Reading:
        cells, positions = self._distinct
        values, failures = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
        for position, cell in enumerate(cells):
            try:
                values[position] = parse(cell)
            except (TypeError, ValueError, OverflowError):
                name = level_name(cell)
                failures[position] = name is not None and name.lower() not in MISSING_WORDS
        return Reading(values[positions], failures[positions])
