"""What a model knows of its table: how each column is read, and how it is encoded."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Floats, Rows
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.encoders import ENCODERS, Category, Encoder

KINDS = ("number", "category", "date", "ignored")
MAX_COLUMNS = 100_000
_MISSING = {"number": [np.nan], "date": [np.datetime64("NaT", "ms")], "category": [None]}


class Field(NamedTuple):
    """How one column is read.

    Attributes:
        kind: One of `KINDS`.
        reason: Why it is ignored.
        convention: Its decimal mark or order of dates, if the training table showed one.
        unit: What follows its numbers, such as "kg" or "%".
        zoned: Whether its times have a zone. None for UTC, which suits either.
        placeholders: Words, such as "unknown", that stood among its numbers or dates in training.
    """

    kind: str
    reason: str = ""
    convention: str | None = None
    unit: str = ""
    zoned: bool | None = None
    placeholders: Sequence[str] = ()


class Origin(NamedTuple):
    """The file that a model was trained on. Without a header, later files go by position."""

    target: str | None
    names: list[str]  # of all its columns, in order
    has_header: bool
    target_field: Field | None = None


class Layout(NamedTuple):
    """The matrix's columns: the first are `periodic`, and the last are `embedded` in `levels`."""

    inputs: int
    periodic: int
    embedded: int
    levels: int


@dataclass(frozen=True)
class Schema:
    """It is inferred once, saved with the model, and applied alike to every form of table.

    Attributes:
        fields: Every column's, in the table's order.
        named: Whether the table had names, by which later ones are then matched.
        hints: The training table's.
        encoders: One for each column that is not ignored, once fitted.
    """

    fields: dict[str, Field]
    named: bool
    hints: Hints = field(default_factory=Hints)
    origin: Origin | None = None
    encoders: dict[str, Encoder] = field(default_factory=dict)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Every column's."""
        return {name: each.kind for name, each in self.fields.items()}

    def fitted(self, columns: "Columns") -> Self:
        """Return the schema with its encoders fitted to some rows."""
        encoders = {name: ENCODERS[self.kinds[name]].fit(each) for name, each in columns.items()}
        return dataclasses.replace(self, encoders=encoders)

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Each column's positions in the matrix, in the order of its encoder's parts."""
        starts, positions = np.cumsum([0, *self._widths.sum(axis=0)[:2]]), {}
        for name, widths in zip(self.encoders, self._widths, strict=True):
            positions[name] = [
                at for ends in zip(starts, starts + widths, strict=True) for at in range(*ends)
            ]
            starts += widths
        return positions

    @cached_property
    def _widths(self) -> Rows:
        rows = [
            each.encode(np.array(_MISSING[self.kinds[name]]))
            for name, each in self.encoders.items()
        ]
        return np.array([[len(a), len(b), len(c)] for a, b, c in rows], np.int64).reshape(-1, 3)

    @cached_property
    def layout(self) -> Layout:
        """The shape of the matrix. It has a column of zeros if nothing varies."""
        periodic, plain, embedded = self._widths.sum(axis=0).tolist()
        pairs = zip(self.encoders.values(), self._widths[:, 2], strict=True)
        levels = sum(each.size for each, embeds in pairs if embeds and isinstance(each, Category))
        return Layout(max(periodic + plain + embedded, 1), periodic, embedded, levels)

    def encode(self, columns: "Columns") -> Floats:
        """Return the matrix [rows, inputs] that the networks take."""
        matrix, levels = np.zeros((self.layout.inputs, len(columns.lines)), np.float32), 0
        for name, encoder in self.encoders.items():
            periodic, plain, embedded = encoder.encode(columns[name])
            if embedded and isinstance(encoder, Category):  # all share one embedding table
                embedded = [np.where(embedded[0] < 0, -1, embedded[0] + levels)]
                levels += encoder.size
            for at, values in zip(
                self.positions[name], [*periodic, *plain, *embedded], strict=True
            ):
                matrix[at] = values
        return np.ascontiguousarray(matrix.T)


class Columns(dict[str, NDArray[Any]]):
    """Columns that a schema has read: float64, datetime64, or the names of levels.

    Attributes:
        lines: What messages call each row, and `unit` whether that is a "row" or a "line".
    """

    def __init__(self, values: dict[str, Any], schema: Schema, lines: Rows, unit: str) -> None:
        super().__init__(values)
        self.schema, self.lines, self.unit = schema, lines, unit

    def take(self, rows: Rows | slice) -> "Columns":
        """Return some of the rows."""
        values = {name: each[rows] for name, each in self.items()}
        return Columns(values, self.schema, self.lines[rows], self.unit)

    def under(self, schema: Schema) -> "Columns":
        """Return the columns that another schema does not ignore, with that schema."""
        values = {name: self[name] for name, kind in schema.kinds.items() if kind != "ignored"}
        return Columns(values, schema, self.lines, self.unit)
