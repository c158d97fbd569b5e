"""Finding where a table starts, and whether a row names its columns."""

import math
import re
import statistics
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

from scarecrow.files.options import MAX_TITLE_ROWS
from scarecrow.tabular.cells import MISSING_WORDS
from scarecrow.tabular.dates import read_date
from scarecrow.tabular.names import key, tidy
from scarecrow.tabular.numbers import number_readings

_SAMPLE_COLUMNS = 100
_UNIT = re.compile(r"[\[(].*[\])]|.{0,8}[%°/²³$€£].{0,8}|[kcmµ]?[gml]|sec|min|eur|usd|days?|years")


class Start(NamedTuple):
    """Positions among a file's first rows. Any others before the data are a title, or units."""

    header: int | None
    data: int


def find_start(
    rows: Sequence[Sequence[str]], known: Collection[str], header: bool | None, expected: bool
) -> Start:
    """Return where the table starts.

    Args:
        rows: The first that are not empty.
        known: Names that the header is expected to have.
        header: Whether there is one, if the user has said.
        expected: Whether to expect one, where nothing shows.
    """
    head = _Head(rows)
    data = head.first_data()
    if header is False:
        return Start(None, data)
    found = head.best_match(known, data)
    if found is None:
        found = head.best_above(data)
    if found is None and (header or head.stands_out(data, expected)):
        found = data
    if found is None:
        return Start(None, data)
    return Start(found, found + 1 + head.has_only_words(found + 1))


def has_row_names(header: Sequence[str], rows: Sequence[Sequence[str]], separator: str) -> bool:
    """Return whether the header lacks a name for the first column, as in files that R writes.

    An unquoted separator in a cell adds a cell too, so the first column must look like names.
    """
    if set(map(len, rows)) != {len(header) + 1} or not any(row[-1].strip() for row in rows):
        return False
    first, *others = zip(*rows, strict=True)
    if separator != ",":
        return len(set(first)) == len(first)
    whole = [all(cell.lstrip("-").isdigit() for cell in column) for column in others]
    split_numbers = any(map(all, pairwise(whole)))
    return (
        not (split_numbers or _share_of_values(first)) and min(map(_share_of_values, others)) == 1
    )


class _Head:
    """The first rows, and the columns that hold numbers or dates in most of them."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self._rows = rows
        self._filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        half = statistics.median_high(self._filled) / 2
        self._full = [number for number, count in enumerate(self._filled) if count > half]
        sample = [[tidy(cell) for cell in row[:_SAMPLE_COLUMNS]] for row in rows]
        self._columns = list(zip_longest(*sample, fillvalue=""))
        body = slice(min(self._full[0] + 1, len(rows) - 1), None)
        self._valued = [column for column in self._columns if _share_of_values(column[body]) > 0.5]

    def _values_in(self, row: int) -> float:
        """Return the share of numbers and dates where they are expected. NaN if all are missing."""
        return _share_of_values([column[row] for column in self._valued if row < len(column)])

    def first_data(self) -> int:
        """Return the first row that does not have words above numbers."""
        for row in self._full:
            share = self._values_in(row)
            # "Year, 2024" above a header is a title.
            if not (share < 0.5 or (share < 1 and self._values_in(row + 1) == 0)):
                while row and self._values_in(row - 1) == 1:  # with many missing values
                    row -= 1
                return row
        return self._full[0]

    def has_only_words(self, row: int) -> bool:
        """Return whether a row has words above several columns of numbers, as units are."""
        words = [column[row] for column in self._valued if row < len(column) and column[row]]
        return len(words) > 1 and self._values_in(row) == 0 and len(self._rows) > row + 1

    def best_match(self, known: Collection[str], data: int) -> int | None:
        """Return the row with the most of some names."""
        keys = set(map(key, known))
        counts = {
            row: len(keys.intersection(map(key, cells)))
            for row, cells in enumerate(self._rows[:MAX_TITLE_ROWS])
        }
        # A name may also be a label, as "fire" is, or a title.
        named = [
            row
            for row, count in counts.items()
            if count > 1
            or (count and row in self._full and (row <= data or not self._values_in(row) > 0))
        ]
        return max(named, key=lambda row: (counts[row], self._filled[row]), default=None)

    def best_above(self, data: int) -> int | None:
        """Return the fullest row above the data, and among equals the last that is not units."""

        def merit(row: int) -> tuple[bool, int, int]:
            units = sum(bool(_UNIT.fullmatch(cell.strip().lower())) for cell in self._rows[row])
            return units <= self._filled[row] / 2, self._filled[row], row

        return max((row for row in self._full if row < data), key=merit, default=None)

    def stands_out(self, row: int, expected: bool) -> bool:
        """Return whether a row is a header, although most of it could be data."""
        steps = [
            int(each[row]) for each in self._columns if each[row].isdecimal() and len(each[row]) < 5
        ]
        # 0, 1, 2 is what pandas calls columns, and 2020, 2021, 2022 are years.
        if len(steps) > 2 and steps == list(range(steps[0], steps[0] + len(steps))):
            return expected and (steps[0] == 0 or steps[0] > 1000)
        if self._valued:
            return expected and self._values_in(row) < 1
        recurring = sum(column[row] in column[row + 1 :] for column in self._columns if column[row])
        return expected and recurring <= len(self._columns) / 2


@lru_cache(1024)
def _is_value(text: str) -> bool:
    return not all(map(math.isnan, chain(number_readings(text), read_date(text))))


def _share_of_values(cells: Sequence[str]) -> float:
    """Return the share of numbers and dates among the cells that are not missing, or NaN."""
    filled = [cell for cell in cells if cell and cell.lower() not in MISSING_WORDS]
    return sum(map(_is_value, filled)) / len(filled) if filled else math.nan
