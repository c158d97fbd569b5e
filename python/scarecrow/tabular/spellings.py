"""A column of numbers or dates, under each convention that it might follow."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow.tabular.cells import MISSING_WORDS, Reading
from scarecrow.tabular.dates import ORDERS, date_readings, year_may_lead
from scarecrow.tabular.numbers import MARKS, number_readings, plain_readings

# Past this share of the cells, those that break the best convention are no longer slips.
_MAX_SLIPS = 0.05


class Spellings:
    """The readings of some cells.

    Args:
        cells: Trimmed text.
        kind: "number" or "date".
    """

    def __init__(self, cells: NDArray[Any], kind: str, date_format: str | None = None) -> None:
        self.cells, self.kind = cells, kind
        self.conventions: tuple[str, ...] = MARKS if kind == "number" else ORDERS
        values = plain_readings(cells) if kind == "number" else None
        if values is None:
            parse = (
                number_readings
                if kind == "number"
                else partial(date_readings, date_format=date_format)
            )
            parsed = {text: parse(text) for text in set(cells.tolist())}
            values = np.array([parsed[text] for text in cells.tolist()], np.float64)
            values = values.reshape(-1, len(self.conventions)).T
        self._values = dict(zip(self.conventions, values, strict=True))
        self._read = np.asarray(~np.isnan(values).all(axis=0))
        self.candidates = [*self.conventions]
        if kind == "date":
            # Nearly any date such as 25.04.24 could start with its year, and few do.
            *others, slips = (self.slips(order).sum() for order in ORDERS)
            if slips > min(others) or (
                slips == min(others) and not year_may_lead(cells[:1000].tolist())
            ):
                self.candidates.remove("ymd")

    def favourites(self) -> list[str]:
        """Return the conventions that the cells speak for: all of them, if they do not say."""
        misses = {name: self.slips(name).sum() for name in self.candidates}
        fewest, read = min(misses.values()), self._read.sum()
        if fewest > 1 + _MAX_SLIPS * read:
            return [name for name in misses if misses[name] < read]
        return [name for name in misses if misses[name] == fewest]

    def votes(self, convention: str) -> int:
        """Return how many cells a convention reads and its nearest rival does not."""
        read = ~np.isnan(self._values[convention])
        return min(
            int(self.slips(name)[read].sum()) for name in self.candidates if name != convention
        )

    def slips(self, convention: str) -> NDArray[np.bool_]:
        """Return which cells only another convention can read."""
        return np.asarray(self._read & np.isnan(self._values[convention]))

    def doubts(self, conventions: list[str]) -> NDArray[np.bool_]:
        """Return which cells these conventions read differently."""
        values = np.array([self._values[name] for name in conventions])
        return np.asarray(np.fmax.reduce(values) > np.fmin.reduce(values))

    def reading(self, convention: str | None = None) -> Reading:
        """Return the values. A cell that breaks the convention is read by the first that can."""
        values = self._values[convention or self.conventions[0]]
        for other in self._values.values():
            values = np.where(np.isnan(values), other, values)
        failures = ~self._read
        failures[failures] = [
            bool(text) and text.lower() not in MISSING_WORDS for text in self.cells[failures]
        ]
        return Reading(values, failures)
