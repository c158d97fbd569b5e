"""What every format is read into: rows of text, each with its place in the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb


class Dialect(NamedTuple):
    """How a file of text is written. Other formats have the defaults."""

    separator: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    marked: bool = False  # whether it starts with a byte order mark


class Lengthened(str):
    """A number such as 1.125, with a zero added so that it cannot be taken for 1,125."""


class Record(NamedTuple):
    """One row. A short one lacks its last cells."""

    line: int
    cells: Sequence[str]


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


@contextmanager
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a DuckDB that downloads nothing and writes no files."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
        "threads": 1,  # more would only read further ahead
    }
    with duckdb.connect(config=settings) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET enable_external_file_cache = false")
        yield connection


def rows_of(result: duckdb.DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    """Yield a query's rows, holding few at a time."""
    while rows := result.fetchmany(256):
        yield from rows
