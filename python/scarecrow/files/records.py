"""What a file of rows is read into."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from scarecrow._base.arrays import Rows
from scarecrow.tabular.cells import text_of
from scarecrow.tabular.schema import MAX_COLUMNS


class Dialect(NamedTuple):
    """How a file of text is written. Other formats have the defaults."""

    separator: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    has_bom: bool = False


class Record(NamedTuple):
    """One row as text and, if its format has types, as `values`. It may lack its last cells."""

    line: int
    cells: Sequence[str]
    values: Sequence[Any] | None = None

    @classmethod
    def typed(cls, line: int, values: Sequence[Any]) -> "Record":
        """Return the record of some typed values."""
        return cls(line, [*map(text_of, values)], values)


class Block(NamedTuple):
    """Many lines of text that are each a row of the same width, as Arrow's columns."""

    line: int  # the first
    columns: list[Any]

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.columns[0])

    @property
    def lines(self) -> Rows:
        """Each row's line number."""
        return self.line + np.arange(self.rows)

    def part(self, start: int, stop: int) -> "Block":
        """Return some of the rows."""
        return Block(self.line + start, [each[start:stop] for each in self.columns])

    def records(self) -> Iterator[Record]:
        """Return the rows, one at a time."""
        rows = zip(*(each.to_pylist() for each in self.columns), strict=True)
        return map(Record, count(self.line), map(list, rows))


class RecordStream(NamedTuple):
    """An open file.

    Attributes:
        records: No block comes before `HEAD_ROWS` records that are not blank.
        unit: What a record's `line` counts, for messages.
        named: Whether the format itself says that the first record is the header.
    """

    records: Iterator[Record | Block]
    dialect: Dialect = Dialect()
    unit: str = "row"
    named: bool = False


def check_width(count: int, name: str) -> None:
    """Refuse a file with too many columns."""
    if count > MAX_COLUMNS:
        raise ValueError(f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")
