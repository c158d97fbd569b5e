"""Settling each column's decimal mark or order of dates, without a silent guess."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from scarecrow.arrays import Rows
from scarecrow.files.dates import order_of, year_may_lead
from scarecrow.files.numbers import MARKS, point_is_plain
from scarecrow.files.options import Options
from scarecrow.files.spellings import Spellings
from scarecrow.files.table import Table


class Conventions:
    """In order of precedence: an option, the column's own cells, the model's memory, and the
    file's other columns.

    Args:
        remembered: From the training file, by column.
    """

    def __init__(self, table: Table, options: Options, remembered: Mapping[str, str]) -> None:
        self._table, self.settled = table, dict(remembered)
        order = order_of(options.date_format) if options.date_format else None
        self._given = {"number": options.decimal, "date": order}
        self._relied_on: set[str] = set()  # the columns that have had a cell in doubt
        self._marks_seen: set[str] = set()

    def settle(self, columns: Mapping[str, Spellings], lines: Rows) -> None:
        """Update `settled` for a batch of rows. It leaves out columns for which nothing matters."""
        favourites = {name: column.favourites() for name, column in columns.items()}
        for kind, given in self._given.items():
            names = [name for name, column in columns.items() if column.kind == kind]
            shown = {name: favourites[name][0] for name in names if len(favourites[name]) == 1}
            # A file from elsewhere may follow other conventions than the training file did.
            changed = any(self.settled.get(name, each) != each for name, each in shown.items())
            elsewhere = set(shown.values())
            self._marks_seen |= {given} if given else elsewhere
            for name in names:
                column, known = columns[name], self.settled.get(name)
                options = favourites[name]
                if known in options and not (changed and name not in self._relied_on):
                    options = [known]
                elif len(elsewhere) == 1 and elsewhere <= set(options):
                    options = [*elsewhere]
                found = given or self._choose(name, column, options, lines)
                if name in self._relied_on and found != known:
                    raise ValueError(
                        f"Column {name!r} changes how it writes its {kind}s, at or after "
                        f"{self._table.notes.place(lines[0])}. {_remedy(kind, '1/2/2003')}"
                    )
                if found:
                    self.settled[name] = found
                    if column.doubts([*column.conventions]).any():
                        self._relied_on.add(name)

    def decimal_mark(self) -> str:
        """Return the one to write numbers with, beside the file's own."""
        if len(seen := self._marks_seen.intersection(MARKS)) == 1:
            return seen.pop()
        return "," if "," in self.settled.values() and self._table.dialect.separator != "," else "."

    def _choose(self, name: str, column: Spellings, options: list[str], lines: Rows) -> str | None:
        if "ymd" in options[1:] and not year_may_lead(column.cells[:1000].tolist()):
            options = options[:-1]
        if len(options) == 1 or not (doubts := column.doubts(options)).any():
            # Day first or month first, ISO dates read the same, and so prove neither.
            return options[0] if len(options) == 1 else None
        doubtful = column.cells[doubts].tolist()
        if column.kind == "number":
            unmarked = [text for text in column.cells[~doubts] if any(map(str.isdigit, text))]
            mixed = any(mark in text for text in unmarked for mark in MARKS)
            if not mixed and point_is_plain(doubtful, len(unmarked), self._table.dialect.separator):
                return "."
        place = self._table.notes.place(lines[np.argmax(doubts)])
        raise ValueError(
            f"Column {name!r} has {doubtful[0]!r} on {place}, which can be read in two ways. "
            + _remedy(column.kind, doubtful[0])
        )


def _remedy(kind: str, example: str) -> str:
    if kind == "number":
        return "Pass --decimal . or --decimal , to say which is the decimal mark."
    mark = next((each for each in example if not each.isdigit()), "/")
    year = "%Y" if example.split()[0][-4:].isdigit() else "%y"
    return (
        f"Pass --date-format '%d{mark}%m{mark}{year}' if the day comes first, or "
        f"'%m{mark}%d{mark}{year}' if the month does."
    )
