"""A file as named columns of text, a batch of rows at a time."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Rows
from scarecrow.files import typed
from scarecrow.files.asides import without_asides
from scarecrow.files.delimited import delimited_records, find_separator
from scarecrow.files.header import find_start
from scarecrow.files.names import distinct_names, key, tidy
from scarecrow.files.notes import Notes
from scarecrow.files.options import HEAD_ROWS, Options, check_width
from scarecrow.files.records import Record, RecordStream
from scarecrow.files.text import transcode

PARQUET, JSON, WORKBOOKS = (".parquet", ".pq"), (".json", ".jsonl", ".ndjson"), (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".safetensors")
NOT_TEXT = PARQUET + JSON + WORKBOOKS
TABLES = (*NOT_TEXT, ".csv", ".tsv", ".txt", ".gz")
_BATCH_CELLS = 200_000


class Batch(NamedTuple):
    """Some rows.

    Attributes:
        cells: [rows, columns] of text, as it was written.
        lines: Where each row is in the file.
    """

    cells: NDArray[Any]
    lines: Rows

    def column(self, position: int) -> NDArray[Any]:
        """Return a column without its padding."""
        return np.array([cell.strip() for cell in self.cells[:, position].tolist()], object)


class TableFile:
    """An open file.

    Attributes:
        names: A different one for each column.
        header: The header's cells as they were written, or None if there is none.
        notes: What was odd, so far.
    """

    def __init__(
        self,
        name: str,
        source: RecordStream,
        known: Collection[str],
        options: Options,
        headed: bool,
    ) -> None:
        self.name, self.dialect, self.notes = name, source.dialect, Notes(source.unit)
        records = (each for each in source.records if not _is_blank(each.cells))
        head = list(islice(records, HEAD_ROWS))
        if not head:
            raise ValueError(f"{name} is empty.")
        check_width(max(len(each.cells) for each in head), name)
        rows = [each.cells for each in head]
        header, data = (0, 1) if source.named else find_start(rows, known, options.header, headed)
        if titles := [each.line for number, each in enumerate(head[:data]) if number != header]:
            self.notes.add("Left out {rows} above the table", titles)
        self.header: Sequence[str] | None = None if header is None else rows[header]
        widths = [len(row) for row in rows[data:]]
        self.width = len(self.header) if self.header else max(widths, key=widths.count)
        self.labels = [tidy(cell) for cell in self.header or [""] * self.width]
        self.names = distinct_names(self.labels)
        self._records = chain(head[data:], records)
        # Some programs leave out the separators before empty cells at the end of every line.
        self._short_is_odd = source.unit == "line" and widths.count(self.width) > 0.8 * len(widths)

    def batches(self, choosy: bool = False) -> Iterator[Batch]:
        """Yield the rows of data, once.

        Args:
            choosy: Whether to leave out remarks, totals, and rows with too many cells. Otherwise
                the last are an error.
        """
        rows, count = self._rows(choosy), 0
        rows = without_asides(rows, self.notes) if choosy else rows
        while part := list(islice(rows, max(_BATCH_CELLS // self.width, 100))):
            count += len(part)
            lines, cells = zip(*part, strict=True)
            yield Batch(np.array(cells, object), np.array(lines))
        if not count:
            raise ValueError(f"{self.name} has no rows of data.")

    def _rows(self, choosy: bool) -> Iterator[Record]:
        keys = [*map(key, self.header or ())]
        first_named = next((position for position, name in enumerate(keys) if name), 0)
        first_name, overlong = self.labels[first_named].casefold(), 0
        for count, (line, cells) in enumerate(self._records):
            if len(cells) > self.width and not _is_blank(cells[self.width :]):
                overlong += 1
                if not choosy or overlong > 3 + count / 20:
                    raise ValueError(
                        f"{self.notes.place(line).capitalize()} of {self.name} has {len(cells)} "
                        f"cells, but the table has {checks.plural(self.width, 'column')}. A cell "
                        f"with {self.dialect.separator!r} in it needs quotes, and every column "
                        "a name."
                    )
                self.notes.add("Left out {rows} with too many cells", [line])
                continue
            row = cells
            if len(cells) != self.width:
                row = [*cells[: self.width], *[""] * (self.width - len(cells))]
            if row[first_named].strip().casefold() == first_name and [*map(key, row)] == keys:
                self.notes.add("Left out {rows} with the header again", [line])
                continue
            if len(cells) < self.width and self._short_is_odd:
                self.notes.add("Took the last cells as missing in {rows} with too few", [line])
            if "\n" in (text := "".join(cells)) and self._has_swallowed_rows(text):
                self.notes.add("A stray quote may have joined several lines into {rows}", [line])
            yield Record(line, row)

    def _has_swallowed_rows(self, text: str) -> bool:
        separators = text.count(self.dialect.separator)
        return self.width > 2 and separators >= text.count("\n") * (self.width - 1)


def _is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip(" \t\n\xa0,;\x1a")


@contextmanager
def open_table(
    path: Path, options: Options, known: Collection[str] = (), headed: bool = True
) -> Iterator[TableFile]:
    """Yield a file's table.

    Args:
        known: Names that help to find its header.
        headed: Whether to expect one, where nothing shows.
    """
    with ExitStack() as held:
        scratch = Path(held.enter_context(TemporaryDirectory(prefix="scarecrow-")))
        try:
            yield TableFile(
                path.name, _source(path, options, known, scratch, held), known, options, headed
            )
        except (duckdb.Error, EOFError, zlib.error) as error:
            cause = str(error).partition("\n")[0].replace(str(scratch / "table"), path.stem)
            raise ValueError(f"Cannot read {path.name}. {cause}") from error


def _source(
    path: Path, options: Options, known: Collection[str], scratch: Path, held: ExitStack
) -> RecordStream:
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{path.name} is not in CSV, TSV, xlsx, Parquet or JSON. Save it as one.")
    if suffix in WORKBOOKS:
        return RecordStream(
            held.enter_context(closing(typed.workbook_records(path, options.sheet)))
        )
    if suffix in PARQUET:
        return RecordStream(
            held.enter_context(closing(typed.parquet_records(path, scratch))), named=True
        )
    copy = scratch / "table.txt"
    dialect = transcode(path, copy, options.encoding)
    if suffix in JSON:
        return RecordStream(
            held.enter_context(closing(typed.json_records(copy, path.name))), named=True
        )
    separator = find_separator(copy, known)
    records = held.enter_context(closing(delimited_records(copy, separator, path.name)))
    return RecordStream(records, dialect._replace(separator=separator), "line")
