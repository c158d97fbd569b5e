"""Telling a table's rows from the ones that people add to it, and from broken ones."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from scarecrow._base import checks
from scarecrow.files.options import HEAD_ROWS, MAX_TITLE_ROWS
from scarecrow.files.records import Block, Record
from scarecrow.tabular.names import key
from scarecrow.tabular.notes import Notes

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_SUMMARY = re.compile(r"(average|avg|mean|median|min|max|minimum|maximum|count):?", re.IGNORECASE)
_FOOT_ROWS = 6


def is_blank(cells: Sequence[str]) -> bool:
    """Return whether the cells hold nothing but padding and separators."""
    return not "".join(cells).strip(" \t\n\xa0,;\x1a")


def without_blanks(items: Iterable[Record | Block]) -> Iterator[Record | Block]:
    """Leave out the records that are blank."""
    return (each for each in items if isinstance(each, Block) or not is_blank(each.cells))


def odd_blocks_opened(
    items: Iterable[Record | Block], labels: list[str]
) -> Iterator[Record | Block]:
    """Yield a block's records in its place, if `padded` or `without_remarks` may act on one."""
    for item in items:
        if isinstance(item, Block):
            from scarecrow.files.blocks import may_have_odd_rows

            if may_have_odd_rows(item, labels):
                yield from without_blanks(item.records())
                continue
        yield item


def padded(
    records: Iterator[Record | Block],
    labels: list[str],
    notes: Notes,
    separator: str,
    lenient: bool,
    ragged: bool,
) -> Iterator[Record | Block]:
    """Yield rows with a cell for each label, but no repeats of the header.

    Args:
        lenient: Whether a few rows with too many cells are left out. Otherwise they are an error.
        ragged: Whether short rows are usual, as where separators at the ends of lines are left out.
    """
    keys, width, overlong = [*map(key, labels)], len(labels), 0
    first = next((position for position, name in enumerate(keys) if name), 0)
    for count, record in _counted(records):
        if isinstance(record, Block):
            yield record
            continue
        line, cells, values = record
        if len(cells) > width and not is_blank(cells[width:]):
            overlong += 1
            if not lenient or overlong > 3 + count / 20:
                raise ValueError(
                    f"{notes.place(line).capitalize()} has {len(cells)} cells, but the table has "
                    f"{checks.plural(width, 'column')}. A cell with {separator!r} in it needs "
                    f"quotes, every column needs a name, and the limit on rows above the header "
                    f"is {MAX_TITLE_ROWS}."
                )
            notes.add("Left out {rows} with too many cells", [line])
            continue
        if len(cells) != width:
            if len(cells) < width and not ragged:
                notes.add("Took the last cells as missing in {rows} with too few", [line])
            rest = [""] * (width - len(cells))
            record = Record(line, [*cells[:width], *rest], values and [*values[:width], *rest])
        is_name = record.cells[first].strip().casefold() == labels[first].casefold()
        if is_name and [*map(key, record.cells)] == keys:
            notes.add("Left out {rows} with the header again", [line])
            continue
        breaks = (text := "".join(cells)).count("\n")
        if breaks and width > 2 and text.count(separator) >= breaks * (width - 1):
            notes.add("A stray quote may have joined several lines into {rows}", [line])
        yield record


def _counted(items: Iterable[Record | Block]) -> Iterator[tuple[int, Record | Block]]:
    """Yield each item with the number of rows before its last."""
    count = -1
    for item in items:
        count += item.rows if isinstance(item, Block) else 1
        yield count, item


def without_remarks(records: Iterator[Record | Block], notes: Notes) -> Iterator[Record | Block]:
    """Leave out rows with only a first cell, such as titles, and totals at the foot."""
    foot: deque[Record] = deque()
    usual: set[str] = set()
    for count, record in _counted(records):
        if isinstance(record, Block):
            body = record.rows - _FOOT_ROWS
            yield from foot
            yield record.part(0, body)
            foot = deque(record.part(body, record.rows).records())
            continue
        if len(record.cells) > 3 and not any(record.cells[1:]):
            notes.add("Left out {rows} with only one cell", [record.line], record.cells[:1])
            continue
        foot.append(record)
        if len(foot) > _FOOT_ROWS:
            if count < HEAD_ROWS:
                usual.update(foot[0].cells)
            yield foot.popleft()
    cells = [cell for record in foot for cell in record.cells]
    # "Total" and "Average" can be levels too, but then they repeat.
    rare = {cell for cell in cells if cell not in usual and cells.count(cell) == 1}
    has_total = any(_TOTAL.fullmatch(cell.strip()) for cell in rare)
    for record in foot:
        words = [cell.strip() for cell in record.cells if cell in rare]
        is_named = (
            count > HEAD_ROWS / 10 and record.cells[0] in rare and _SUMMARY.fullmatch(words[0])
        )
        if (
            any(map(_TOTAL.fullmatch, words))
            or is_named
            or (has_total and any(map(_SUMMARY.fullmatch, words)))
        ):
            notes.add("Left out {rows} of totals", [record.line])
        else:
            yield record
