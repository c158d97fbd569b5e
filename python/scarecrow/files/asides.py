"""Rows that people add to a table, and that are not data."""

import re
from collections import deque
from collections.abc import Iterator

from scarecrow.files.notes import Notes
from scarecrow.files.options import HEAD_ROWS
from scarecrow.files.records import Record

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_SUMMARY = re.compile(r"(average|avg|mean|median|min|max|minimum|maximum|count):?", re.IGNORECASE)
_FOOT_ROWS = 6


def without_asides(records: Iterator[Record], notes: Notes) -> Iterator[Record]:
    """Leave out rows with only a first cell, such as titles, and totals at the foot."""
    foot: deque[Record] = deque()
    usual: set[str] = set()
    for count, record in enumerate(records):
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
