"""CSV, TSV, columns between spaces, and ARFF, as Python's own parser reads them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import StringIO
from itertools import chain, islice
from typing import TextIO

from scarecrow.files.options import HEAD_ROWS
from scarecrow.files.records import Block, Dialect, Record, RecordStream
from scarecrow.files.rows import is_blank
from scarecrow.tabular.names import key

# Among equals the first wins, since commas also turn up inside numbers.
_SEPARATORS = "\t;|,"
_MAX_LINE, _MAX_HEAD = 2**24, 2**22  # characters
_CHUNK = 2**20  # characters that are read at once
_MIN_BLOCK_ROWS = 500  # fewer do not repay Arrow's cost for each column
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
_LIBSVM = re.compile(r"[-+\d.,]+( +(qid|\d+):[-+\d.eE]+)+\s*(#.*)?")
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", re.IGNORECASE)


def read_delimited(text: TextIO, name: str, known: Collection[str]) -> RecordStream:
    """Return a file's rows. `known` are names to expect in a header."""
    lines, head, size = _lines(text, name), list[str](), 0
    for line in islice(lines, HEAD_ROWS):
        head.append(line)
        if (size := size + len(line)) > _MAX_HEAD and len(head) > 2:
            break
    has_bom = bool(head) and head[0].startswith("\ufeff")
    head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
    ends = text.newlines or "\n"
    newline = ends if isinstance(ends, str) else "\r\n" if "\r\n" in ends else "\n"
    dialect = Dialect(",", newline, text.encoding, has_bom)
    if name.lower().endswith((".arff", ".arff.gz")) or any(map(_ATTRIBUTE.match, head[:20])):
        return RecordStream(_arff_records(chain(head, lines), name), dialect, "line", named=True)
    if sum(bool(_LIBSVM.fullmatch(line.strip())) for line in head) > len(head) / 2:
        raise ValueError(f"{name} is in the libsvm format. Save it as CSV, with a header.")
    separator = _find_separator(head, known)
    records = _records(head, _chunks(text, name), separator, name)
    return RecordStream(records, dialect._replace(separator=separator), "line")


def _lines(text: TextIO, name: str, before: int = 0) -> Iterator[str]:
    """Yield each line, with so many characters `before` it."""
    while chunk := text.read(before) + (line := text.readline(_MAX_LINE)):
        if "\0" in chunk:
            raise UnicodeError
        if len(line) == _MAX_LINE:
            raise ValueError(f"{name} has a line past the limit of {_MAX_LINE:,} characters.")
        yield chunk


def _chunks(text: TextIO, name: str) -> Iterator[str]:
    """Yield many whole lines at a time. The first are fewer, since they cannot be a block."""
    return chain(islice(_lines(text, name, _CHUNK // 8), 1), _lines(text, name, _CHUNK))


def _records(
    head: list[str], rest: Iterable[str], separator: str, name: str
) -> Iterator[Record | Block]:
    """Yield each row that is not an empty line, with the line on which it starts."""
    waiting, chunks = deque(head), iter(rest)
    taken: list[str] = []  # the lines of the present record

    def feed() -> Iterator[str]:
        while True:
            if not waiting:
                waiting.extend(StringIO(next(chunks, "")))
            if not waiting:
                return
            line = waiting.popleft()
            taken.append(line.replace("\t", " ").strip() + "\n" if separator == " " else line)
            yield taken[-1]

    # Padding is kept for writing rows back, unless it would hide a quote.
    padded = separator == " " or bool(re.search(rf'{re.escape(separator)} +"', "".join(head)))
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=padded)
    reader, block_lines, filled, width = parse(feed(), strict=True), 0, 0, 0
    while True:
        number = block_lines + reader.line_num + 1
        if not waiting and not padded and width > 1 and filled > 2 * HEAD_ROWS:
            chunk = next(chunks, "")
            if len(chunk) > _CHUNK / 2 and (rows := chunk.count("\n")) >= _MIN_BLOCK_ROWS:
                from scarecrow.files.blocks import parse_block

                if block := parse_block(chunk, number, rows, width, separator):
                    block_lines += block.rows
                    yield block
                    continue
            waiting.extend(StringIO(chunk))
        taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if len(taken) > 1 or taken[0].count('"') % 2 or "limit" in str(error):
                raise ValueError(
                    f"Line {number:,} of {name} has a quote out of place, a quote that is not "
                    f"closed, or a cell of more than {csv.field_size_limit():,} characters."
                ) from None
            # Text goes on after a closing quote, as in `"Family" pan`, so the quotes are text too.
            cells = next(parse(taken))
            if len(literal := taken[0].rstrip("\n").split(separator)) == len(cells):
                cells = [
                    a if re.match(r'".*"[^"]*[^"\s]', a) else b
                    for a, b in zip(literal, cells, strict=True)
                ]
        if cells:
            filled, width = filled + (filled > 2 * HEAD_ROWS or not is_blank(cells)), len(cells)
            yield Record(number, cells)


def _find_separator(head: list[str], known: Collection[str]) -> str:
    """Return the one that splits the first lines best."""
    rows: dict[str, list[list[str]]] = {separator: [] for separator in _SEPARATORS + " "}
    for separator, found in rows.items():
        with suppress(ValueError):
            found.extend(
                [*each.cells] for each in _records(head, (), separator, "") if type(each) is Record
            )
    regularity = {separator: _regularity(found) for separator, found in rows.items()}
    best, keys = max(_SEPARATORS, key=regularity.__getitem__), set(map(key, known))
    named = [len(cells) for cells in rows[best][:60] if keys and keys.intersection(map(key, cells))]
    if regularity[" "] >= max(regularity[best], 0.9) and set(named) != {1}:
        # Text has spaces too, so they separate only if that sets more numbers apart.
        numbers = [
            sum(bool(_NUMBER.fullmatch(cell)) for cell in rows[each][-1]) for each in (best, " ")
        ]
        if numbers[1] > numbers[0] and (not regularity[best] or best == "\t"):
            return " "
    if regularity[best] < 0.25 or set(named) == {1}:
        # One column, whose commas are part of its cells.
        return next((each for each in ",;\t" if not regularity[each]), best)
    return best


def _regularity(rows: list[list[str]]) -> float:
    """Return a score that is highest if a separator splits every line, and all alike."""
    split = Counter(len(cells) for cells in rows if len(cells) > 1)
    return (split.total() + max(split.values())) / 2 / len(rows) if split else 0


def _arff_records(lines: Iterator[str], name: str) -> Iterator[Record]:
    """Yield the attributes' names, and then the rows."""
    numbered, names = enumerate(lines, 1), []
    for number, line in numbered:
        if found := _ATTRIBUTE.match(line):
            names.append(found[found.lastindex or 0])
        elif line.strip().lower() == "@data":
            yield Record(number, names)
            break
    for number, line in numbered:
        if line.lstrip().startswith("{"):
            raise ValueError(f"{name} is sparse ARFF. Save it as ordinary ARFF, or as CSV.")
        if not line.lstrip().startswith("%"):
            quote = next((mark for mark in line if mark in "'\""), "'")
            cells = next(
                csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True)
            )
            # A missing value is "?", so an empty cell can only come from a stray comma.
            yield Record(number, [cell for cell in cells if cell.strip()])
