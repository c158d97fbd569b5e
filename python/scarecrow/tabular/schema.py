"""What a model knows of its table: how each column is read, and how it is encoded."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scarecrow import _core
from scarecrow._base.arrays import Floats, Rows
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.dates import seconds_of
from scarecrow.tabular.encoders import ENCODERS, Category, Date, Encoder, Number
from scarecrow.tabular.names import distinct_names
from scarecrow.tabular.target_encoding import TargetEncoding
from scarecrow.tabular.text import Text

KINDS = ("number", "category", "date", "text", "ignored")
MAX_COLUMNS = 100_000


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
        exposure: A column of numbers that multiplies the prediction, and has no encoder.
    """

    fields: dict[str, Field]
    named: bool
    hints: Hints = field(default_factory=Hints)
    origin: Origin | None = None
    encoders: dict[str, Encoder] = field(default_factory=dict)
    target_encoding: TargetEncoding | None = None
    exposure: str | None = None

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Every column's kind."""
        return {name: each.kind for name, each in self.fields.items()}

    @cached_property
    def used(self) -> dict[str, str]:
        """The kinds of the columns that are not ignored."""
        return {name: kind for name, kind in self.kinds.items() if kind != "ignored"}

    def fitted(self, columns: "Columns") -> Self:
        """Return the schema with its encoders fitted to some rows."""
        encoders = {
            name: ENCODERS[self.kinds[name]].fit(each)
            for name, each in columns.items()
            if name != self.exposure
        }
        return dataclasses.replace(self, encoders=encoders, target_encoding=None)

    @cached_property
    def learned(self) -> list[tuple[tuple[str, ...], int]]:
        """The inputs that were learned from the targets, in groups: their columns, and how many."""
        groups: list[tuple[tuple[str, ...], int]] = [
            ((name,), each.weights.shape[1])
            for name, each in self.encoders.items()
            if isinstance(each, Text) and each.weights is not None
        ]
        if encoding := self.target_encoding:
            groups += [(pair, encoding.values.shape[1]) for pair in encoding.pairs]
        return groups

    @cached_property
    def learned_positions(self) -> slice:
        """Where those are in the matrix: between the other plain inputs and the embedded ones."""
        first = sum(sum(each.widths[:2]) for each in self.encoders.values())
        return slice(first, first + sum(width for _, width in self.learned))

    @cached_property
    def own_positions(self) -> dict[str, list[int]]:
        """Each column's positions in the matrix, in the order of its encoder's `widths`."""
        periodic = sum(each.widths[0] for each in self.encoders.values())
        counters = count(0), count(periodic), count(self.learned_positions.stop)
        return {
            name: [*chain.from_iterable(map(islice, counters, each.widths))]
            for name, each in self.encoders.items()
        }

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Likewise, followed by those of the learned inputs that the column has a part in."""
        positions = {name: [*own] for name, own in self.own_positions.items()}
        counter = count(self.learned_positions.start)
        for names, width in self.learned:
            group = [*islice(counter, width)]
            for name in set(names):
                positions[name] += group
        return positions

    @property
    def input_names(self) -> list[str]:
        """A distinct name for each of the matrix's columns, which starts with what it came from."""
        names, learned = ["constant"] * self.layout.inputs, []
        for name, each in self.encoders.items():
            if isinstance(each, Text):
                scores = 0 if each.weights is None else each.weights.shape[1]
                learned += _numbered(f"{name}:score", scores)
                continue
            for position, suffix in zip(self.own_positions[name], each.suffixes, strict=True):
                names[position] = name + suffix
        if encoding := self.target_encoding:
            for pair in encoding.pairs:
                both, means = "*".join(dict.fromkeys(pair)), encoding.values.shape[1] - 1
                learned += [*_numbered(f"{both}:mean", means), f"{both}:count"]
        names[self.learned_positions] = learned
        return distinct_names(names)

    @cached_property
    def layout(self) -> Layout:
        """The shape of the matrix. It has a column of zeros if nothing varies."""
        encoders = self.encoders.values()
        sizes = [
            each.size for each in encoders if isinstance(each, Category) and each.widths.embedded
        ]
        periodic = sum(each.widths[0] for each in encoders)
        return Layout(
            max(self.learned_positions.stop + len(sizes), 1), periodic, len(sizes), sum(sizes)
        )

    @cached_property
    def _numbers(self) -> _core.NumberEncoders:
        native = _core.NumberEncoders()
        for name, each in self.encoders.items():
            if isinstance(each, Number):
                each.add_to(native, self.own_positions[name])
            elif isinstance(each, Date):
                each.moment.add_to(native, each.split(self.own_positions[name])[0])
        return native

    @cached_property
    def level_inputs(self) -> dict[str, tuple[slice, Floats]]:
        """Each category's positions, and its inputs for each code."""
        tables, levels = {}, 0
        for name, each in self.encoders.items():
            if isinstance(each, Category):
                first, table = (self.own_positions[name] or [0])[0], each.inputs(levels)
                tables[name] = slice(first, first + table.shape[1]), table
                levels += each.size * each.widths.embedded
        return tables

    def encode(self, columns: "Columns", threads: int = 1) -> Floats:
        """Return the matrix [rows, inputs] that the networks take. No threads means all."""
        matrix = np.zeros((len(columns.lines), self.layout.inputs), np.float32)
        numbers, codes, learned = [], self.codes(columns), []
        for name, encoder in self.encoders.items():
            if isinstance(encoder, Number):
                numbers.append(columns[name])
            elif isinstance(encoder, Category):
                positions, table = self.level_inputs[name]
                matrix[:, positions] = table.take(codes[name], axis=0)
            elif isinstance(encoder, Date):
                numbers.append(seconds_of(columns[name]))
                matrix[:, encoder.split(self.own_positions[name])[1]] = encoder.phases(numbers[-1])
            elif encoder.weights is not None:
                learned.append(encoder.scores(columns[name], threads))
        self._numbers.encode(numbers, matrix, threads)
        if self.target_encoding:
            learned.append(self.target_encoding.inputs(codes, threads))
        if learned:
            np.concatenate(learned, axis=1, out=matrix[:, self.learned_positions])
        return matrix

    def codes(self, columns: "Columns") -> dict[str, Rows]:
        """Return each category's codes."""
        known = columns.codes if columns.schema is self else {}
        return {
            name: known[name] if name in known else each.codes(columns[name])
            for name, each in self.encoders.items()
            if isinstance(each, Category)
        }

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}{number}" for number in range(count)]


class Columns(dict[str, NDArray[Any]]):
    """Columns that a schema has read: float64, datetime64, or the names of levels, or texts.

    Attributes:
        lines: Each row's number, which `place` turns into words for a message.
        codes: Those of any categories that were matched to the schema's levels in reading them.
    """

    def __init__(
        self, values: dict[str, Any], schema: Schema, lines: Rows, place: Callable[[int], str]
    ) -> None:
        super().__init__(values)
        self.schema, self.lines, self.place = schema, lines, place
        self.codes: dict[str, Rows] = {}

    def take(self, rows: Rows | slice) -> "Columns":
        """Return some of the rows."""
        values = {name: each[rows] for name, each in self.items()}
        taken = Columns(values, self.schema, self.lines[rows], self.place)
        taken.codes = {name: each[rows] for name, each in self.codes.items()}
        return taken

    def under(self, schema: Schema) -> "Columns":
        """Return the columns that another schema does not ignore, with that schema."""
        values = {name: self[name] for name in schema.used}
        return Columns(values, schema, self.lines, self.place)
