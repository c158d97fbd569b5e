"""CSV, TSV and their like."""

from __future__ import annotations

import csv
import gzip
import re
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from pathlib import Path

import duckdb

from scarecrow.files.options import HEAD_ROWS, Options, check_width
from scarecrow.files.records import Dialect, Record, Source, database, rows_of

# Among equals the first wins, since commas also turn up inside numbers.
_SEPARATORS = "\t;|,"
_DUCKDB_ROWS = 2048  # how many it reads at a time
_CHUNK = 1 << 20
_QUERY = """
    FROM read_csv(?, delim = ?, columns = ?, auto_detect = false, header = false, quote = '"',
        escape = '"', null_padding = true, nullstr = chr(0), parallel = false,
        buffer_size = 2000000)
"""


def open_delimited(path: Path, options: Options, scratch: Path, held: ExitStack) -> Source:
    """Return a file's records. DuckDB reads a copy in UTF-8 with one kind of line end."""
    copy = scratch / "table.csv"
    newline, marked = _transcode(path, copy, options.encoding)
    widths = {separator: _widths(copy, separator) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda each: _regularity(widths[each]))
    if _regularity(widths[separator]) < 0.25:  # one column, perhaps with a comma in some cells
        separator = next((each for each in ",;" if not _regularity(widths[each])), separator)
    records = held.enter_context(closing(_records(copy, separator, path.name)))
    return Source(records, Dialect(separator, newline, options.encoding, marked), "line")


def _transcode(path: Path, copy: Path, encoding: str) -> tuple[str, bool]:
    """Return the file's line end, and whether it has a byte order mark."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as text, copy.open("w", encoding="utf-8") as out:
        try:
            first = text.read(_CHUNK)
            chunk = first.removeprefix("\ufeff")
            while chunk:
                if "\0" in chunk:
                    raise ValueError(
                        f"{path.name} has zero bytes in it, so is not text or "
                        "needs --encoding utf-16."
                    )
                out.write(chunk)
                chunk = text.read(_CHUNK)
        except UnicodeError:
            raise ValueError(
                f"{path.name} is not text in {encoding}. If Excel saved it as CSV, pass --encoding "
                "cp1252; if as Unicode Text, --encoding utf-16."
            ) from None
        ends = text.newlines or "\n"
    newline = ends if isinstance(ends, str) else "\r\n" if "\r\n" in ends else "\n"
    return newline, first.startswith("\ufeff")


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


def _widths(copy: Path, separator: str) -> list[int]:
    widths: list[int] = []
    with closing(_lines(copy, separator)) as lines, suppress(ValueError):
        for cells in islice((cells for _, cells in lines if cells), HEAD_ROWS):
            widths.append(len(cells))
    return widths


def _regularity(widths: list[int]) -> float:
    """Return a score that is highest if a separator splits every line, and all alike."""
    split = Counter(width for width in widths if width > 1)
    return (split.total() + max(split.values())) / 2 / len(widths) if split else 0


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


def _records(copy: Path, separator: str, name: str) -> Generator[Record]:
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
