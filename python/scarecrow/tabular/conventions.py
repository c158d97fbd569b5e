"""Choosing each column's decimal mark or order of dates, without a silent guess."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scarecrow._base.arrays import Rows
from scarecrow.tabular.dates import order_of
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.numbers import MARKS, point_is_plain
from scarecrow.tabular.spellings import Spellings

# Fewer cells than this may be typing mistakes, unless there is little else to go on.
_ENOUGH_VOTES = 3


class Hints(NamedTuple):
    """What is known of a table beside its cells. A table in memory has no `separator`."""

    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()


class Conventions:
    """Chooses each column's decimal mark or order of dates.

    In order of precedence: from an option, its own cells, the training table, or the other columns.
    """

    def __init__(self, hints: Hints, notes: Notes, remembered: Mapping[str, str]) -> None:
        self._separator, self._notes, self.chosen = hints.separator, notes, dict(remembered)
        order = order_of(hints.date_format) if hints.date_format else None
        self._given = {"number": hints.decimal, "date": order}
        self._relied_on: set[str] = set()  # the columns that have had an ambiguous cell
        self._marks_seen: set[str] = set()

    def update(self, columns: Mapping[str, Spellings], lines: Rows) -> None:
        """Update `chosen` for a batch of rows. It leaves out columns for which nothing matters."""
        for kind, given in self._given.items():
            alike = {name: column for name, column in columns.items() if column.kind == kind}
            evident = {name: found for name, column in alike.items() if (found := _evident(column))}
            # A file from elsewhere may follow other conventions than the training file did.
            changed = any(self.chosen.get(name, each) != each for name, each in evident.items())
            self._marks_seen |= {given} if given else set(evident.values())
            for name, column in alike.items():
                known = None if changed and name not in self._relied_on else self.chosen.get(name)
                found = (
                    given
                    or evident.get(name)
                    or self._choose(name, column, known, set(evident.values()), lines)
                )
                if name in self._relied_on and found != known:
                    raise ValueError(
                        f"Column {name!r} changes how it writes its {kind}s, at or after "
                        f"{self._notes.place(lines[0])}. {self._remedy(kind, '1/2/2003')}"
                    )
                if found:
                    self.chosen[name] = found
                    if column.ambiguous([*column.conventions]).any():
                        self._relied_on.add(name)

    def decimal_mark(self) -> str:
        """Return the one to write numbers with, beside the file's own."""
        if len(seen := self._marks_seen.intersection(MARKS)) == 1:
            return seen.pop()
        return "," if "," in self.chosen.values() and self._separator != "," else "."

    def _choose(
        self, name: str, column: Spellings, known: str | None, elsewhere: set[str], lines: Rows
    ) -> str | None:
        """Return the convention of a column whose own cells say little, or that disagree."""
        likeliest, ambiguous = column.likeliest(), column.ambiguous(column.candidates)
        if hint := known or (min(elsewhere) if len(elsewhere) == 1 else None):
            fits = hint in likeliest or hint == "ymd" or not ambiguous.any()
            if fits or name in self._relied_on:
                return hint
        elif not ambiguous.any():
            return None
        is_clear = len(likeliest) == 1 and ambiguous.sum() < 20 * column.votes(likeliest[0])
        if is_clear and not known:
            return likeliest[0]
        examples = column.cells.texts(ambiguous)
        if column.kind == "number" and "." in likeliest and not known:
            others = [
                text for text in column.cells.texts(~ambiguous) if any(map(str.isdigit, text))
            ]
            mixed = any("," in text for text in others) and len(likeliest) > 1
            unmarked = sum("." not in text and "," not in text for text in others)
            if not mixed and point_is_plain(examples, unmarked, self._separator or ","):
                return "."
        place = self._notes.place(lines[np.argmax(ambiguous)])
        raise ValueError(
            f"Column {name!r} has {examples[0]!r} on {place}, which can be read in two ways. "
            + self._remedy(column.kind, examples[0])
        )

    def _remedy(self, kind: str, example: str) -> str:
        if not self._separator:
            how = "decimal= or thousands= in read_csv" if kind == "number" else "pandas.to_datetime"
            return f"Convert it first, for example with {how}."
        if kind == "number":
            return "Pass --decimal . or --decimal , to say which is the decimal mark."
        mark = next((each for each in example if not each.isdigit()), "/")
        year = "%Y" if example.split()[0][-4:].isdigit() else "%y"
        orders = [("%d", "%m", year), ("%m", "%d", year), *[(year, "%m", "%d")] * (year == "%y")]
        formats = " or ".join(repr(mark.join(order)) for order in orders)
        return f"Pass --date-format {formats}, where %d is the day and %m the month."


def _evident(column: Spellings) -> str | None:
    """Return the convention that a column's own cells put beyond doubt."""
    if len(likeliest := column.likeliest()) > 1:
        return None
    votes = column.votes(likeliest[0])
    return likeliest[0] if votes >= _ENOUGH_VOTES or votes > len(column.failures) / 2 else None
