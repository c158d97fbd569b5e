"""CSV, TSV and their like."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

import duckdb

from scarecrow.files.names import key
from scarecrow.files.options import HEAD_ROWS, MAX_COLUMNS, check_width
from scarecrow.files.records import Record, database, rows_of

# Among equals the first wins, since commas also turn up inside numbers.
_SEPARATORS = "\t;|,"
_DUCKDB_ROWS = 2048  # how many it reads at a time
_QUERY = """
    FROM read_csv(?, delim = ?, columns = ?, auto_detect = false, header = false, quote = '"',
        escape = '"', null_padding = true, nullstr = chr(0), parallel = false,
        buffer_size = 2000000)
"""


def find_separator(copy: Path, known: Collection[str]) -> str:
    """Return the one that splits the first lines best. `known` are names to expect in a header."""
    heads = {separator: _head(copy, separator) for separator in _SEPARATORS}
    best, keys = max(_SEPARATORS, key=lambda each: _regularity(heads[each])), set(map(key, known))
    named = [len(cells) for cells in heads[best] if keys.intersection(map(key, cells))]
    if _regularity(heads[best]) < 0.25 or set(named) == {1}:
        # One column, whose commas are part of its cells.
        return next((each for each in ",;\t" if not _regularity(heads[each])), best)
    return best


def _lines(copy: Path, separator: str) -> Generator[tuple[int, list[str]]]:
    """Yield each record with its first line.

    DuckDB does not tell the lines, and silently drops what follows a quote that is never closed.
    """
    with copy.open(encoding="utf-8", newline="") as text:
        reader, line = csv.reader(chain(text, "\0"), delimiter=separator, skipinitialspace=True), 1
        with suppress(csv.Error):
            for cells in reader:
                if cells == ["\0"]:
                    return
                if cells and cells[-1].endswith("\0"):  # an open quote has swallowed the end
                    break
                yield line, cells
                line = reader.line_num + 1
    raise ValueError(
        f"Line {line:,} has a quote that is not closed, or a cell of more than "
        f"{csv.field_size_limit():,} characters."
    )


def _head(copy: Path, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with closing(_lines(copy, separator)) as lines, suppress(ValueError):
        for cells in islice((cells for _, cells in lines if cells), HEAD_ROWS):
            rows.append(cells[: MAX_COLUMNS + 1])
    return rows


def _regularity(rows: list[list[str]]) -> float:
    """Return a score that is highest if a separator splits every line, and all alike."""
    split = Counter(len(cells) for cells in rows if len(cells) > 1)
    return (split.total() + max(split.values())) / 2 / len(rows) if split else 0


def _measure(copy: Path, separator: str, name: str) -> tuple[int, int]:
    """Return the most cells in a row, and the most bytes that DuckDB will need."""
    width = size = 0
    with closing(_lines(copy, separator)) as lines:
        while shapes := [
            (len(cells), len("".join(cells))) for _, cells in islice(lines, _DUCKDB_ROWS)
        ]:
            widths, lengths = zip(*shapes, strict=True)
            width, size = max(width, *widths), max(size, sum(widths) + sum(lengths))
            check_width(width, name)
    return width, 10**7 + 200_000 * width + 8 * size


def delimited_records(copy: Path, separator: str, name: str) -> Generator[Record]:
    """Yield the rows that are not empty lines."""
    width, memory = _measure(copy, separator, name)
    columns = {f"column{number}": "VARCHAR" for number in range(width + 1)}
    with database() as connection, closing(_lines(copy, separator)) as lines:
        # It keeps all that it has read until it reaches this.
        connection.execute("SET memory_limit = ?", [f"{memory} bytes"])
        starts = (line for line, cells in lines if cells)
        try:
            for row in rows_of(connection.execute(_QUERY, [str(copy), separator, columns])):
                yield Record(next(starts, 0), row[: row.index(None)] if row[-1] is None else row)
        except duckdb.InvalidInputException as error:
            if not (found := re.search(r"Line: (\d+)", str(error))):
                raise
            line = max(line for line, _ in islice(_lines(copy, separator), int(found[1])))
            raise ValueError(
                f"Line {line:,} of {name} has a quote out of place, or is longer than 2 MB."
            ) from None
        if line := next(starts, 0):
            raise ValueError(f"{name} has a quote out of place, at or before line {line:,}.")
