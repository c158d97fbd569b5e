"""A user's table, and each of its columns, as they arrived."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Rows

# Among numbers or dates, these mean a missing value.
MISSING_WORDS = {"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "."}


def casefolded(words: Iterable[str]) -> set[str]:
    """Return a user's words for a missing value, as they are compared with cells."""
    return {word.strip().casefold() for word in words}


def text_of(cell: Any) -> str:
    """Return a cell as a file would write it: the same for 1 and 1.0, and empty if missing."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    # pandas' NA refuses to be compared.
    if cell is None or type(cell).__name__ == "NAType" or (cell.__hash__ and cell != cell):
        return ""
    if (
        isinstance(cell, float | np.floating | Decimal)
        and abs(float(cell)) < 1e30
        and cell == int(cell)
    ):
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Cells:
    """The cells of a column.

    Attributes:
        stored: An array of any type that NumPy has. Text is Python's strings.
        categorical: Whether the table's own type for the column says that these are levels.
        zoned: For datetime64, whether the times had a zone. None for UTC, which suits either.
        is_index: Whether pandas stored this column as its index.
    """

    stored: Any
    categorical: bool = False
    zoned: bool | None = None
    is_index: bool = False

    @property
    def values(self) -> NDArray[Any]:
        """The cells, in NumPy."""
        values: NDArray[Any] = self.stored
        return values

    @property
    def kind(self) -> str:
        """NumPy's letter for the kind of their dtype."""
        return self.values.dtype.kind

    def __len__(self) -> int:
        return len(self.stored)

    def take(self, rows: Any) -> "Cells":
        """Return the cells at some positions, in a slice, or under a mask."""
        return replace(self, stored=self.stored[rows])

    def packed(self) -> tuple[Any, Rows]:
        """Return the cells' bytes and their boundaries. What is not ASCII text becomes "?"."""
        texts = [cell if type(cell) is str else "?" for cell in self.values.tolist()]
        ends = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
        return "".join(texts).encode("ascii", "replace"), ends

    @cached_property
    def distinct(self) -> tuple[list[Any], Rows]:
        """The distinct cells, and each row's position among them, so that each is parsed once.

        Text is stripped, and a missing cell is empty text.
        """
        if self.kind in "biufmM":
            unique, positions = np.unique(self.values, return_inverse=True)
            cells = list(unique)
        else:
            listed = self.values.tolist()
            try:
                cells = list(dict.fromkeys(listed))
            except TypeError:  # lists or dicts among the cells
                cells = list(dict.fromkeys(listed := [*map(text_of, listed)]))
            position_of = dict(zip(cells, range(len(cells)), strict=True))
            positions = np.fromiter(map(position_of.__getitem__, listed), np.int64, len(listed))
        return [cell.strip() if type(cell) is str else _cleaned(cell) for cell in cells], positions

    def empty(self) -> NDArray[np.bool_]:
        """Return which cells have nothing in them but separators."""
        if self.kind in "biufmM":
            return np.asarray(np.isnan(self.values))
        distinct, positions = self.distinct
        blank = [type(cell) is str and not cell.strip(",;") for cell in distinct]
        return np.array(blank)[positions]

    def texts(self, rows: Any) -> list[str]:
        """Return some cells as text."""
        return [text_of(cell).strip() for cell in self.take(rows).values]


def joined(parts: Sequence[Cells]) -> Cells:
    """Return the parts of a column, one after another."""
    if len(parts) == 1:
        return parts[0]
    for part in parts:
        if join := getattr(part, "joined", None):
            return cast(Cells, join(parts))
    arrays = [each.stored for each in parts]
    # Dates and numbers have no common dtype, nor have long codes and floats an exact one.
    if len({each.dtype.kind for each in arrays}) > 1:
        arrays = [each.astype(object) for each in arrays]
    return replace(parts[0], stored=np.concatenate(arrays))


def _cleaned(cell: Any) -> Any:
    text = text_of(cell)
    return text.strip() if isinstance(cell, str | bytes) or not text else cell


def is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which values of a column that has been read are missing."""
    return np.asarray(values == None if values.dtype == object else np.isnan(values))  # noqa: E711


class Frame(NamedTuple):
    """A table's columns. Those of an array are called x0, x1 and so on.

    Attributes:
        lines: What messages call each row: its position, or its line in a file.
        labels: pandas' row labels if they are integers, which tell the order before any shuffle.
        of_records: Whether the rows were dicts, in which an absent key is a missing value.
    """

    columns: dict[str, Cells]
    named: bool
    lines: Rows
    labels: NDArray[Any] | None = None
    of_records: bool = False

    def take(self, rows: Rows) -> "Frame":
        """Return some of the rows."""
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        labels = None if self.labels is None else self.labels[rows]
        return Frame(columns, self.named, self.lines[rows], labels)

    @classmethod
    def joined(cls, parts: Sequence["Frame"]) -> "Frame":
        """Return the rows of frames that have the same columns, one after another."""
        columns = {
            name: joined([each.columns[name] for each in parts]) for name in parts[0].columns
        }
        return cls(columns, parts[0].named, np.concatenate([each.lines for each in parts]))
