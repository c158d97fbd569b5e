"""Finding where a table starts, and whether a row names its columns."""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from scarecrow.estimators.table.cells import GAP_WORDS
from scarecrow.files.dates import date_readings
from scarecrow.files.names import key, tidy
from scarecrow.files.numbers import number_readings

_SAMPLE_COLUMNS = 100


class Start(NamedTuple):
    """Positions among a file's first rows. Any before these are a title, or units."""

    header: int | None
    data: int


def find_start(rows: Sequence[Sequence[str]], known: Collection[str], header: bool | None) -> Start:
    """Return where the table starts.

    Args:
        rows: The first that are not empty.
        known: Names that the header is expected to have.
        header: Whether there is one, if the user has said.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = statistics.median_high(filled)
    full = [number for number, count in enumerate(filled) if count > usual / 2]
    sample = [[tidy(cell) for cell in row[:_SAMPLE_COLUMNS]] for row in rows]
    columns = list(zip_longest(*sample, fillvalue=""))
    body = slice(min(full[0] + 1, len(rows) - 1), None)
    valued = [column for column in columns if _share_of_values(column[body]) > 0.5]

    def is_data(number: int) -> bool:
        return not _share_of_values([column[number] for column in valued]) < 0.5

    data = next((number for number in full if is_data(number)), full[0])
    if header is False:
        return Start(None, data)
    keys = set(map(key, known))
    matches = {number: len(keys.intersection(map(key, rows[number]))) for number in full[:50]}
    # A name that is also a label, as "fire" may be, proves nothing below the first row of data.
    named = [
        number
        for number in matches
        if matches[number] and (number <= data or matches[number] > 1 or not valued)
    ]
    if above := named or [number for number in full if number < data]:
        best = max(above, key=lambda number: (matches.get(number, 0), filled[number]))
        return Start(best, max(data, best + 1))
    if header or _stands_out(columns, valued, data):
        return Start(data, data + 1)
    return Start(None, data)


@lru_cache(1024)
def _is_value(text: str) -> bool:
    return not all(map(math.isnan, number_readings(text))) or not all(
        map(math.isnan, date_readings(text))
    )


def _share_of_values(cells: Sequence[str]) -> float:
    """Return the share of numbers and dates among the cells that are no gaps. NaN if all are."""
    filled = [cell for cell in cells if cell and cell.lower() not in GAP_WORDS]
    return sum(map(_is_value, filled)) / len(filled) if filled else math.nan


def _stands_out(columns: list[tuple[str, ...]], valued: list[tuple[str, ...]], row: int) -> bool:
    """Return whether a row is a header, although it has no words above numbers."""
    cells = [column[row] for column in columns]
    steps = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 5]
    # 0, 1, 2 is what pandas calls columns, and 2020, 2021, 2022 are years.
    if len(steps) > 2 and steps == list(range(steps[0], steps[0] + len(steps))):
        return steps[0] == 0 or steps[0] > 1000
    if any(_share_of_values([column[row]]) == 0 for column in valued):
        return True
    worded = [column for column in columns if column not in valued and column[row]]
    below = [column[row + 1 :] for column in worded]
    if any(column[row] in rest for column, rest in zip(worded, below, strict=True)):
        return (
            not valued
            and sum(column[row] in column[row + 1 :] for column in worded) <= len(worded) / 2
        )
    return not valued
