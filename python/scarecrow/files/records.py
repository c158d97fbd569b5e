"""What a file of rows is read into."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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


class RecordStream(NamedTuple):
    """An open file.

    Attributes:
        unit: What a record's `line` counts, for messages.
        named: Whether the format itself says that the first record is the header.
    """

    records: Iterator[Record]
    dialect: Dialect = Dialect()
    unit: str = "row"
    named: bool = False


def check_width(count: int, name: str) -> None:
    """Refuse a file with too many columns."""
    if count > MAX_COLUMNS:
        raise ValueError(f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")
