"""From a table as it comes to the matrix that the networks take."""

import dataclasses
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Floats
from scarecrow.tabular.cells import Cells
from scarecrow.tabular.columns import Category, Date, Number, Parts
from scarecrow.tabular.frames import Frame
from scarecrow.tabular.guessing import KINDS, Guess, guess

MAX_COLUMNS = 20_000


class ColumnWarning(UserWarning):
    """Part of a table was left out, or may not be what it seems."""


class Layout(NamedTuple):
    """The matrix's columns: the first are `periodic`, and the last `embedded` among `levels`."""

    inputs: int
    periodic: int
    embedded: int
    levels: int


@dataclass(frozen=True)
class Encoding:
    """What a model remembers of its table.

    Attributes:
        kinds: Every column's, in the table's order.
        reasons: Why each ignored column is.
        columns: The encodings of the others.
        named: Whether the table had names, by which later ones are then matched.
    """

    kinds: dict[str, str]
    reasons: dict[str, str]
    columns: dict[str, Number | Date | Category]
    named: bool

    @classmethod
    def fit(cls, frame: Frame, column_types: Mapping[str | int, str] | None) -> Self:
        """Return the encoding of a table, with `column_types` in place of any guess."""
        checks.integer("The number of columns", len(frame.columns), 1, MAX_COLUMNS)
        given = _given_kinds(list(frame.columns), column_types or {})
        guesses = {
            name: given.get(name) or guess(name, cells) for name, cells in frame.columns.items()
        }
        columns: dict[str, Number | Date | Category] = {}
        for name, (kind, _) in guesses.items():
            cells = frame.columns[name]
            if kind == "category":
                columns[name] = Category.fit(cells)
            elif kind != "ignored":
                values, failures = cells.dates if kind == "date" else cells.numbers
                if failures.any() and np.isnan(values).all():
                    raise ValueError(
                        f"Column {name!r} has no {kind} in it. It has {_first(cells, failures)}."
                    )
                columns[name] = (
                    Date.fit(values, cells.zoned) if kind == "date" else Number.fit(values)
                )
        reasons = {name: reason for name, (kind, reason) in guesses.items() if kind == "ignored"}
        if guessed := [f"{name!r} ({why})" for name, why in reasons.items() if name not in given]:
            warnings.warn(
                f"Left out {', '.join(guessed)}. Pass column_types= to say what a column is.",
                ColumnWarning,
                stacklevel=4,
            )
        return cls(
            {name: kind for name, (kind, _) in guesses.items()}, reasons, columns, frame.named
        )

    def encode(self, frame: Frame) -> Floats:
        """Return the matrix [rows, inputs]. If both tables have names, they match the columns."""
        by_name = self.named and frame.named
        cells = (
            frame.columns if by_name else dict(zip(self.kinds, frame.columns.values(), strict=True))
        )
        if missing := [name for name in self.columns if name not in cells]:
            raise ValueError(f"X lacks {checks.quoted(missing)}, which the model was fitted with.")
        layout = self.layout()
        matrix = np.zeros((layout.inputs, frame.rows), np.float32)
        periodic, plain, embedded, levels = 0, layout.periodic, layout.inputs - layout.embedded, 0
        for name, column in self.columns.items():
            parts = _parts(name, column, cells[name])
            for values in parts.periodic:
                matrix[periodic], periodic = values, periodic + 1
            for values in parts.plain:
                matrix[plain], plain = values, plain + 1
            if isinstance(column, Category) and column.is_embedded:
                matrix[embedded] = np.where(parts.embedded[0] < 0, -1, parts.embedded[0] + levels)
                embedded, levels = embedded + 1, levels + column.places
        return np.ascontiguousarray(matrix.T)

    def layout(self) -> Layout:
        """Return the shape of the matrix. It has a column of zeros if nothing varies."""
        missing = Cells(np.array([None]))
        counts = [
            [len(part) for part in _parts(name, column, missing)]
            for name, column in self.columns.items()
        ]
        periodic, plain, embedded = np.sum([[0, 0, 0], *counts], axis=0).tolist()
        categories = [
            each
            for each in self.columns.values()
            if isinstance(each, Category) and each.is_embedded
        ]
        return Layout(
            max(periodic + plain + embedded, 1),
            periodic,
            embedded,
            sum(each.places for each in categories),
        )

    def levels(self) -> dict[str, list[str | None]]:
        """Return those of each category, commonest first."""
        return {
            name: each.levels for name, each in self.columns.items() if isinstance(each, Category)
        }

    def describe(self) -> dict[str, Any]:
        """Return the encoding as data that JSON can hold."""
        return dataclasses.asdict(self)

    @classmethod
    def restore(cls, described: dict[str, Any]) -> Self:
        """Return the encoding that `describe` was called on."""
        columns: dict[str, Number | Date | Category] = {}
        for name, fields in described["columns"].items():
            if described["kinds"][name] == "date":
                columns[name] = Date(Number(**fields["moment"]), fields["periods"], fields["zoned"])
            else:
                columns[name] = (Number if described["kinds"][name] == "number" else Category)(
                    **fields
                )
        return cls(**described | {"columns": columns})


def _given_kinds(names: list[str], column_types: Mapping[str | int, str]) -> dict[str, Guess]:
    given = {}
    for key, kind in column_types.items():
        by_position = (
            str(key) not in names and not isinstance(key, str) and key in range(len(names))
        )
        name = names[int(key)] if by_position else str(key)
        if name not in names:
            raise ValueError(f"column_types names {key!r}, but the columns are {names!r:.200}.")
        given[name] = Guess(checks.choice(f"The type of {name!r}", kind, KINDS), "as asked")
    return given


def _first(cells: Cells, failures: Any) -> str:
    row = int(failures.argmax())
    return f"{cells.values[row : row + 1].tolist()[0]!r:.60} in row {row:,}"


def _parts(name: str, column: Number | Date | Category, cells: Cells) -> Parts:
    if isinstance(column, Category):
        return column.encode(cells)
    kind = "date" if isinstance(column, Date) else "number"
    if isinstance(column, Date) and {column.zoned, cells.zoned} == {True, False}:
        raise ValueError(
            f"Column {name!r} had {'a' if column.zoned else 'no'} time zone in training, and now "
            f"has {'none' if column.zoned else 'one'}, so its times cannot be compared."
        )
    values, failures = cells.dates if kind == "date" else cells.numbers
    if failures.any():
        warnings.warn(
            f"Column {name!r} has {checks.plural(failures.sum(), 'cell')} with no {kind}, taken as "
            f"missing. The first is {_first(cells, failures)}.",
            ColumnWarning,
            stacklevel=5,
        )
    return column.encode(values)
