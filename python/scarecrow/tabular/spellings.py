"""A column of numbers or dates, under each convention that it might follow."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles
from scarecrow.tabular.cells import MISSING_WORDS, Cells
from scarecrow.tabular.dates import ORDERS, read_date, year_may_lead
from scarecrow.tabular.numbers import MARKS, plain_readings, read_number

# Past this share of the cells, those that break the best convention show a real mixture.
_MAX_EXCEPTIONS = 0.05


class Spellings:
    """The readings of some cells, as a "number" or a "date" by `kind`.

    Attributes:
        failures: Which cells are not missing, and yet cannot be read.
    """

    def __init__(
        self, cells: Cells, kind: str, unit: str = "", date_format: str | None = None
    ) -> None:
        self.cells, self.kind = cells, kind
        self.conventions: tuple[str, ...] = MARKS if kind == "number" else ORDERS
        distinct, positions = cells.distinct
        values = plain_readings(distinct) if kind == "number" else None
        if values is None:
            parse, option = (read_number, unit) if kind == "number" else (read_date, date_format)
            values = np.array([parse(cell, option or "") for cell in distinct], np.float64).T
        failed = np.asarray(np.isnan(values).all(axis=0))
        failed[failed] = [
            not isinstance(cell, str) or (bool(cell) and cell.lower() not in MISSING_WORDS)
            for cell in compress(distinct, failed.tolist())
        ]
        self.failures, values = failed[positions], values[:, positions]
        self._values = dict(zip(self.conventions, values, strict=True))
        self._read = np.asarray(~np.isnan(values).all(axis=0))
        self.candidates = [*self.conventions]
        if kind == "date":
            # Nearly any date such as 25.04.24 could start with its year, and few do.
            *others, exceptions = (self.exceptions(order).sum() for order in ORDERS)
            if exceptions > min(others) or (
                exceptions == min(others) and not year_may_lead(cells.texts(slice(1000)))
            ):
                self.candidates.remove("ymd")

    def favourites(self) -> list[str]:
        """Return the conventions that read the most cells: all, if the cells do not tell."""
        misses = {name: self.exceptions(name).sum() for name in self.candidates}
        min_misses, read = min(misses.values()), self._read.sum()
        if min_misses > 1 + _MAX_EXCEPTIONS * read:
            return [name for name in misses if misses[name] < read]
        return [name for name in misses if misses[name] == min_misses]

    def votes(self, convention: str) -> int:
        """Return how many cells a convention reads and its nearest rival does not."""
        read = ~np.isnan(self._values[convention])
        return min(
            int(self.exceptions(name)[read].sum()) for name in self.candidates if name != convention
        )

    def exceptions(self, convention: str) -> NDArray[np.bool_]:
        """Return which cells only another convention can read."""
        return np.asarray(self._read & np.isnan(self._values[convention]))

    def ambiguous(self, conventions: list[str]) -> NDArray[np.bool_]:
        """Return which cells these conventions read differently."""
        values = np.array([self._values[name] for name in conventions])
        return np.asarray(np.fmax.reduce(values) > np.fmin.reduce(values))

    def values(self, convention: str | None = None) -> Doubles:
        """Return the values. A cell that breaks the convention is read by the first that can."""
        values: Doubles = self._values[convention or self.conventions[0]]
        for other in self._values.values():
            values = np.where(np.isnan(values), other, values)
        return values
