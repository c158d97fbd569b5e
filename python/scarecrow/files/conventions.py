"""Settling each column's decimal mark or order of dates, without a silent guess."""

from collections.abc import Mapping

import numpy as np

from scarecrow._base.arrays import Rows
from scarecrow.files.options import Options
from scarecrow.files.table import TableFile
from scarecrow.tabular.dates import order_of
from scarecrow.tabular.numbers import MARKS, point_is_plain
from scarecrow.tabular.spellings import Spellings

# Fewer cells than this may be slips, unless there is little else to go on.
_ENOUGH_VOTES = 3


class Conventions:
    """Each column's, by an option, its own cells, the model's memory, or the other columns.

    Args:
        remembered: From the training file, by column.
    """

    def __init__(self, table: TableFile, options: Options, remembered: Mapping[str, str]) -> None:
        self._table, self.settled = table, dict(remembered)
        order = order_of(options.date_format) if options.date_format else None
        self._given = {"number": options.decimal, "date": order}
        self._relied_on: set[str] = set()  # the columns that have had a cell in doubt
        self._marks_seen: set[str] = set()

    def settle(self, columns: Mapping[str, Spellings], lines: Rows) -> None:
        """Update `settled` for a batch of rows. It leaves out columns for which nothing matters."""
        for kind, given in self._given.items():
            alike = {name: column for name, column in columns.items() if column.kind == kind}
            shown = {name: found for name, column in alike.items() if (found := _shown(column))}
            # A file from elsewhere may follow other conventions than the training file did.
            changed = any(self.settled.get(name, each) != each for name, each in shown.items())
            self._marks_seen |= {given} if given else set(shown.values())
            for name, column in alike.items():
                known = None if changed and name not in self._relied_on else self.settled.get(name)
                found = (
                    given
                    or shown.get(name)
                    or self._choose(name, column, known, set(shown.values()), lines)
                )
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

    def _choose(
        self, name: str, column: Spellings, known: str | None, elsewhere: set[str], lines: Rows
    ) -> str | None:
        """Return the convention of a column whose own cells say little, or that disagree."""
        favourites, doubts = column.favourites(), column.doubts(column.candidates)
        if hint := known or (min(elsewhere) if len(elsewhere) == 1 else None):
            if hint in favourites or hint == "ymd" or not doubts.any() or name in self._relied_on:
                return hint
        elif not doubts.any():
            return None
        if len(favourites) == 1 and not known and doubts.sum() < 20 * column.votes(favourites[0]):
            return favourites[0]
        doubtful = column.cells[doubts].tolist()
        if column.kind == "number" and "." in favourites and not known:
            others = [text for text in column.cells[~doubts] if any(map(str.isdigit, text))]
            mixed = any("," in text for text in others) and len(favourites) > 1
            unmarked = sum("." not in text and "," not in text for text in others)
            if not mixed and point_is_plain(doubtful, unmarked, self._table.dialect.separator):
                return "."
        place = self._table.notes.place(lines[np.argmax(doubts)])
        raise ValueError(
            f"Column {name!r} has {doubtful[0]!r} on {place}, which can be read in two ways. "
            + _remedy(column.kind, doubtful[0])
        )


def _shown(column: Spellings) -> str | None:
    """Return the convention that a column's own cells put beyond doubt."""
    if len(favourites := column.favourites()) > 1:
        return None
    votes = column.votes(favourites[0])
    return favourites[0] if votes >= _ENOUGH_VOTES or votes > len(column.cells) / 2 else None


def _remedy(kind: str, example: str) -> str:
    if kind == "number":
        return "Pass --decimal . or --decimal , to say which is the decimal mark."
    mark = next((each for each in example if not each.isdigit()), "/")
    year = "%Y" if example.split()[0][-4:].isdigit() else "%y"
    orders = [("%d", "%m", year), ("%m", "%d", year), *[(year, "%m", "%d")] * (year == "%y")]
    formats = " or ".join(repr(mark.join(order)) for order in orders)
    return f"Pass --date-format {formats}, where %d is the day and %m the month."
