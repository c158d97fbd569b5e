"""Guessing what a column holds."""

import re
from typing import NamedTuple

import numpy as np

from scarecrow.tabular.cells import Cells, Reading

KINDS = ("number", "category", "date", "ignored")

# "id", "customer_id", "PassengerId", a row number, or the index that pandas wrote to a file.
_IDENTIFIER = re.compile(
    r"(.*[\W_])?(?i:id|uuid|key)|.*[a-z](Id|ID)|(?i:index|row[\W_]?(number|no)?|unnamed: 0|)"
)
# A stray word must not turn a column of numbers into levels.
_MAX_FAILURES = 0.1


class Guess(NamedTuple):
    """One of `KINDS`, and for "ignored" the reason."""

    kind: str
    reason: str = ""


def guess(name: str, cells: Cells) -> Guess:
    """Return what a column seems to be."""
    if cells.values.dtype.kind == "M":
        return Guess("date")
    if not cells.categorical:
        if mostly_read(cells, cells.numbers) and not has_leading_zeros(cells):
            is_identifier = _IDENTIFIER.fullmatch(name.strip()) and _counts_rows(cells.numbers)
            return Guess("ignored", "an identifier") if is_identifier else Guess("number")
        if mostly_read(cells, cells.dates):
            return Guess("date")
    names, positions = cells.levels
    counts = np.bincount(positions)[[level is not None for level in names]]
    # In a few rows, even a real category has a new level most of the time.
    mostly_rare = counts[counts >= 3].sum() < counts.sum() / 3
    if (mostly_rare and len(counts) > max(counts.sum() / 2, 20)) or len(counts) == counts.sum() > 4:
        words = np.mean([level.count(" ") + 1 for level in names[:1000] if level])
        return Guess("ignored", "free text" if words >= 3 else "an identifier")
    return Guess("category")


def mostly_read(cells: Cells, reading: Reading) -> bool:
    """Return whether the cells that could not be read are failures, and not the column's nature."""
    failures, read = reading.failures.sum(), reading.values[~np.isnan(reading.values)]
    if not failures:
        return True
    words, numbers = len(set(map(str, cells.values[reading.failures][:1000]))), len(np.unique(read))
    if numbers <= 10 and failures >= 5 * words:  # as in 1, 2, 3, "4 or more"
        return False
    # One stray is a large share of a short column, and "unknown" may be one of any column.
    few = failures <= _MAX_FAILURES * (failures + len(read))
    return bool(few or (words <= 3 and numbers > (2 if failures == 1 else 10)))


def has_leading_zeros(cells: Cells) -> bool:
    """Return whether some cells are codes, such as "02134"."""
    if cells.values.dtype.kind not in "OUT":
        return False
    names, positions = cells.levels
    padded = np.array([bool(name and re.fullmatch(r"0\d{2,}", name)) for name in names])[positions]
    lengths = {len(name) for name in names if name and name.isdigit()}
    # One may be a slip, unless all have its length.
    return bool(
        padded.sum() > max(1, len(padded) / 50)
        or (padded.any() and len(lengths) == 1 and min(lengths) > 3)
    )


def _counts_rows(reading: Reading) -> bool:
    """Return whether the numbers are whole, and most are different."""
    values = reading.values[np.isfinite(reading.values)]
    return bool((values % 1 == 0).all() and len(np.unique(values)) > len(values) / 2)
