"""From columns of text to what a table model takes."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Rows
from scarecrow.files.conventions import Conventions
from scarecrow.files.options import Options
from scarecrow.files.table import TableFile
from scarecrow.tabular.cells import Cells
from scarecrow.tabular.guessing import has_leading_zeros, mostly_read
from scarecrow.tabular.levels import read_levels
from scarecrow.tabular.numbers import number_readings
from scarecrow.tabular.spellings import Spellings

Columns: TypeAlias = dict[str, NDArray[Any]]

_SAMPLE_CELLS = 2000
# If most cells cannot be read, and they are more than this many kinds, the column is another.
_MAX_FAILURES = 3


def without_missing(cells: NDArray[Any], missing: Sequence[str]) -> NDArray[Any]:
    """Return the cells, with those that the user calls missing made empty."""
    if not missing:
        return cells
    words = {word.strip().casefold() for word in missing}
    return np.where([text.casefold() in words for text in cells.tolist()], "", cells)


def kind_of(cells: NDArray[Any], date_format: str | None) -> str:
    """Return "number", "date" or "category", from a sample."""
    filled = cells[cells != ""]
    sample = Cells(filled[:: len(filled) // _SAMPLE_CELLS + 1])
    # 20240403 is a number too.
    for kind in ("date", "number") if date_format else ("number", "date"):
        reading = Spellings(sample.values, kind, date_format).reading()
        if not np.isnan(reading.values).all() and mostly_read(sample, reading):
            return "category" if kind == "number" and has_leading_zeros(sample) else kind
    return "category"


class ColumnReader:
    """Reads one file's columns, a batch at a time, and notes the cells that it cannot.

    Args:
        remembered: The training file's conventions.
        date_format: The training file's, if it needed one.
        levels: The spellings that a model knows, by column.
    """

    def __init__(
        self,
        table: TableFile,
        options: Options,
        remembered: Mapping[str, str],
        date_format: str | None,
        levels: Mapping[str, Sequence[str | None]],
    ) -> None:
        self._notes, self._levels = table.notes, levels
        self._date_format = options.date_format or date_format
        self._sentinels = [value for word in options.missing for value in number_readings(word)]
        self.conventions = Conventions(table, options, remembered)

    def read(self, texts: Columns, kinds: Mapping[str, str], lines: Rows) -> Columns:
        """Return float64 for numbers, datetime64 for dates, and text or None for categories."""
        spelled = {
            name: Spellings(cells, kinds[name], self._date_format)
            for name, cells in texts.items()
            if kinds[name] != "category"
        }
        self.conventions.settle(spelled, lines)
        return {
            name: self._values(name, spelled[name], lines)
            if name in spelled
            else read_levels(cells, self._levels.get(name, ()))
            for name, cells in texts.items()
        }

    def _values(self, name: str, column: Spellings, lines: Rows) -> NDArray[Any]:
        convention = self.conventions.settled.get(name)
        values, failures = column.reading(convention)
        if convention and (slips := column.slips(convention)).any():
            self._notes.add(
                f"Column {name!r} writes its {column.kind}s another way in {{rows}}",
                lines[slips],
                column.cells[slips].tolist(),
            )
        if (
            failures.sum() > np.isfinite(values).sum()
            and len(set(column.cells[failures])) > _MAX_FAILURES
        ):
            remedy = " Pass --date-format, such as '%d/%m/%Y'." * (column.kind == "date")
            raise ValueError(
                f"Column {name!r} should hold {column.kind}s, but mostly has cells such as "
                f"{column.cells[failures][0][:60]!r}, on {self._notes.place(lines[failures][0])}."
                + remedy
            )
        self._notes.add(
            f"Took as missing, in {{rows}}, what is no {column.kind} in column {name!r}",
            lines[failures],
            column.cells[failures].tolist(),
        )
        if column.kind == "date":
            return (1000 * values).round().astype("datetime64[ms]")
        return np.where(np.isin(values, self._sentinels), np.nan, values)
