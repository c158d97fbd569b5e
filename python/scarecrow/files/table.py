"""A file as named columns, a batch of rows at a time."""

import gzip
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO, cast

import numpy as np

from scarecrow.files.delimited import read_delimited
from scarecrow.files.formats import json_records, workbook_records
from scarecrow.files.header import find_start, has_row_names
from scarecrow.files.options import HEAD_ROWS, Options
from scarecrow.files.records import Block, Dialect, Record, RecordStream, check_width
from scarecrow.files.rows import odd_blocks_opened, padded, without_blanks, without_remarks
from scarecrow.tabular.cells import Cells, Frame, text_of
from scarecrow.tabular.names import distinct_names, tidy
from scarecrow.tabular.notes import Notes

PARQUET, JSON, WORKBOOKS = (".parquet", ".pq"), (".json", ".jsonl", ".ndjson"), (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".safetensors")
NOT_TEXT = PARQUET + JSON + WORKBOOKS
TABLES = (*NOT_TEXT, ".csv", ".tsv", ".txt", ".arff", ".gz")
_NOT_A_TABLE = "is not in CSV, TSV, ARFF, xlsx, Parquet or JSON. Save it as one."
_BATCH_CELLS = 200_000


class Batch(NamedTuple):
    """Some rows: as columns of cells, and as columns of text for writing them back.

    Those of a large CSV file are Arrow's arrays.
    """

    frame: Frame
    texts: Iterable[Any]


class TableFile(NamedTuple):
    """An open file.

    Attributes:
        header: The header's cells as they were written, or None if there is none.
        names: A different one for each column.
        notes: What was odd, so far.
        batches: The rows of data, which can be read once.
    """

    header: Sequence[str] | None
    names: list[str]
    dialect: Dialect
    notes: Notes
    batches: Iterator[Batch]


@contextmanager
def open_table(
    path: Path,
    options: Options,
    known: Collection[str] = (),
    expects_header: bool = True,
    lenient: bool = True,
) -> Iterator[TableFile]:
    """Yield a file's table.

    Args:
        known: Names that help to find its header.
        expects_header: Whether to expect one, where nothing shows.
        lenient: Whether to leave out remarks, totals, and a few rows with too many cells.
    """

    def open_text() -> TextIO:
        opener = gzip.open if suffix == ".gz" else open
        return cast(TextIO, opener(path, "rt", encoding=options.encoding))

    name, suffix = path.name, path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{name} {_NOT_A_TABLE}")
    with ExitStack() as held:
        try:
            if suffix in PARQUET:
                yield _parquet_table(held.enter_context(path.open("rb")), name)
                return
            if suffix in WORKBOOKS:
                held.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
                file = held.enter_context(path.open("rb"))
                stream = RecordStream(workbook_records(file, name, options.sheet))
            elif suffix in JSON:
                stream = RecordStream(json_records(open_text, name), named=True)
            else:
                stream = read_delimited(held.enter_context(open_text()), name, known)
            yield _table_of(stream, name, known, options.header, expects_header, lenient)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"Cannot read {name}. {error}") from error
        except UnicodeError:
            if suffix != ".gz" and _is_binary(path):
                raise ValueError(f"{name} is not text. It {_NOT_A_TABLE}") from None
            raise ValueError(
                f"{name} is not text in {options.encoding}. If Excel saved it as CSV, pass "
                "--encoding cp1252; if as Unicode Text, --encoding utf-16."
            ) from None


def _is_binary(path: Path) -> bool:
    """Text has none of these control bytes, unless it is UTF-16 with its byte order mark."""
    with path.open("rb") as file:
        start = file.read(1024)
    return start[:1] < b"\xfe" and not {*start}.isdisjoint([*range(1, 8), *range(14, 26)])


def _table_of(
    stream: RecordStream,
    name: str,
    known: Collection[str],
    has_header: bool | None,
    expects_header: bool,
    lenient: bool,
) -> TableFile:
    records, notes = without_blanks(stream.records), Notes(stream.unit)
    first = cast(Iterator[Record], records)
    if not (head := list(islice(first, 1))):
        raise ValueError(f"{name} is empty.")
    head += islice(first, min(HEAD_ROWS, 20 + 5 * _BATCH_CELLS // len(head[0].cells)))
    rows = [each.cells for each in head]
    check_width(max(map(len, rows)), name)
    header_row, data = (
        (0, 1) if stream.named else find_start(rows, known, has_header, expects_header)
    )
    notes.add(
        "Left out {rows} above the table", [head[at].line for at in range(data) if at != header_row]
    )
    header, widths = None if header_row is None else rows[header_row], [*map(len, rows[data:])]
    if header and not stream.named and has_row_names(header, rows[data:], stream.dialect.separator):
        header = ["", *header]
    width = len(header) if header else max(widths, key=widths.count)
    labels = [tidy(cell) for cell in header or [""] * width]
    names = distinct_names(labels)
    ragged = stream.unit != "line" or widths.count(width) <= 0.8 * len(widths)
    kept = odd_blocks_opened(chain(head[data:], records), labels)
    kept = padded(kept, labels, notes, stream.dialect.separator, lenient, ragged)
    kept = without_remarks(kept, notes) if lenient and not stream.named else kept

    batches = (_batch(part, names, header is not None) for part in _parts(kept, _batch_rows(width)))
    return TableFile(header, names, stream.dialect, notes, _not_empty(batches, name))


def _parts(items: Iterator[Record | Block], size: int) -> Iterator[list[Record | Block]]:
    """Yield the items in lists of at least so many rows, but for the last."""
    part, rows = [], 0
    for item in items:
        part.append(item)
        if (rows := rows + (item.rows if isinstance(item, Block) else 1)) >= size:
            yield part
            part, rows = [], 0
    if part:
        yield part


def _batch(part: list[Any], names: list[str], named: bool) -> Batch:
    def frame_of(columns: Iterable[Cells], lines: Iterable[int]) -> Frame:
        return Frame(dict(zip(names, columns, strict=True)), named, np.asarray(lines))

    frames: list[Frame] = []
    for kind, group in groupby(part, type):
        items = [*group]
        if kind is Block:
            from scarecrow.tabular.arrow_cells import ArrowCells

            frames += (frame_of(map(ArrowCells, each.columns), each.lines) for each in items)
        else:
            cells = np.array([each.values or each.cells for each in items], object).T
            frames.append(frame_of(map(Cells, cells), [each.line for each in items]))
    frame = Frame.joined(frames)
    if isinstance(part[0], Record) and part[0].values is not None:
        return Batch(frame, zip(*(each.cells for each in part), strict=True))
    return Batch(frame, (each.stored for each in frame.columns.values()))


def _parquet_table(file: BinaryIO, name: str) -> TableFile:
    import pyarrow as pa
    import pyarrow.parquet

    from scarecrow.tabular.frames import read_frame

    def batches() -> Iterator[Batch]:
        first = 1
        with reading():
            for part in parquet.iter_batches(_batch_rows(len(names))):
                table = pa.Table.from_batches([part], parquet.schema_arrow)
                frame = read_frame(table if names == header else table.rename_columns(names))
                yield Batch(frame._replace(lines=frame.lines + first), texts(table, frame))
                first += len(part)

    def texts(table: Any, frame: Frame) -> Iterator[Sequence[str]]:
        for each, cells in zip(table.columns, frame.columns.values(), strict=True):
            is_time = pa.types.is_timestamp(each.type)
            yield [*map(text_of, each.cast(pa.string()).to_pylist() if is_time else cells.values)]

    @contextmanager
    def reading() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"Cannot read {name}. {error}") from error

    with reading():
        parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
    check_width(len(header := parquet.schema_arrow.names), name)
    names = distinct_names(header)
    return TableFile(header, names, Dialect(), Notes(), _not_empty(batches(), name))


def _batch_rows(width: int) -> int:
    return max(_BATCH_CELLS // max(width, 1), 100)


def _not_empty(batches: Iterator[Batch], name: str) -> Iterator[Batch]:
    if (first := next(batches, None)) is None:
        raise ValueError(f"{name} has no rows of data.")
    yield first
    yield from batches
