"""A column of numbers or dates, under each convention that it might follow."""

from functools import reduce
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from scarecrow import _core
from scarecrow._base.arrays import Doubles, Rows
from scarecrow.tabular.cells import MISSING_WORDS, Cells
from scarecrow.tabular.dates import ORDERS, read_date, read_iso_dates, year_may_lead
from scarecrow.tabular.numbers import MARKS, read_number

# Past this share of the cells, those that break the best convention show a real mixture.
_MAX_EXCEPTIONS = 0.05


class Spellings:
    """The readings of some cells, as a "number" or a "date" by `kind`.

    Attributes:
        failures: Which cells are not missing, and yet cannot be read.
        unusual: The rows that were parsed one at a time. No other has a unit or a time zone.
    """

    def __init__(
        self, cells: Cells, kind: str, unit: str = "", date_format: str | None = None
    ) -> None:
        self.cells, self.kind = cells, kind
        self.conventions: tuple[str, ...] = MARKS if kind == "number" else ORDERS
        self.unusual: Rows
        if kind == "number":
            values, self.unusual = _core.read_decimals(*cells.packed())
        else:
            seconds = np.full(len(cells), np.nan) if date_format else read_iso_dates(cells)
            values, self.unusual = np.tile(seconds, (3, 1)), np.flatnonzero(np.isnan(seconds))
        self.failures = np.zeros(len(cells), bool)
        if len(self.unusual):
            self._parse_unusual(values, unit if kind == "number" else date_format or "")
        unread = np.isnan(values)
        self._read = np.asarray(~unread.all(axis=0))
        self._values = dict(zip(self.conventions, values, strict=True))
        self._exceptions = dict(zip(self.conventions, unread & self._read, strict=True))
        self._misses = {name: np.count_nonzero(each) for name, each in self._exceptions.items()}
        self.candidates = [*self.conventions]
        if kind == "date":
            # Nearly any date such as 25.04.24 could start with its year, and few do.
            *others, exceptions = self._misses.values()
            if exceptions > min(others) or (
                exceptions == min(others) and not year_may_lead(cells.texts(slice(1000)))
            ):
                self.candidates.remove("ymd")

    def _parse_unusual(self, values: Doubles, option: str) -> None:
        distinct, positions = self.cells.take(self.unusual).distinct
        parse = read_number if self.kind == "number" else read_date
        parsed = np.array([parse(cell, option) for cell in distinct], np.float64).T
        failed = np.asarray(np.isnan(parsed).all(axis=0))
        failed[failed] = [
            not isinstance(cell, str) or (bool(cell) and cell.lower() not in MISSING_WORDS)
            for cell in compress(distinct, failed.tolist())
        ]
        self.failures[self.unusual] = failed[positions]
        values[:, self.unusual] = parsed[:, positions]

    def likeliest(self) -> list[str]:
        """Return the conventions that read the most cells: all, if the cells do not tell."""
        misses = {name: self._misses[name] for name in self.candidates}
        min_misses, read = min(misses.values()), np.count_nonzero(self._read)
        if min_misses > 1 + _MAX_EXCEPTIONS * read:
            return [name for name in misses if misses[name] < read]
        return [name for name in misses if misses[name] == min_misses]

    def votes(self, convention: str) -> int:
        """Return how many cells a convention reads and its nearest rival does not."""
        rivals = (self._exceptions[name] for name in self.candidates if name != convention)
        return min(int(np.count_nonzero(each & ~self._exceptions[convention])) for each in rivals)

    def exceptions(self, convention: str) -> NDArray[np.bool_]:
        """Return which cells only another convention can read."""
        return np.asarray(self._exceptions[convention])

    def ambiguous(self, conventions: list[str]) -> NDArray[np.bool_]:
        """Return which cells these conventions read differently."""
        values = [self._values[name] for name in conventions]
        return np.asarray(reduce(np.fmax, values) > reduce(np.fmin, values))

    def values(self, convention: str | None = None) -> Doubles:
        """Return the values. A cell that breaks the convention is read by the first that can."""
        convention = convention or self.conventions[0]
        values: Doubles = self._values[convention]
        for other in self._values.values() if self._misses[convention] else ():
            values = np.where(np.isnan(values), other, values)
        return values
