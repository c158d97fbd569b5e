"""One column of a user's table, as it arrived."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Rows

# Among numbers or dates, these mean a missing value.
MISSING_WORDS = {"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "."}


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
        values: Of any type that NumPy has. A file of text gives Python strings.
        categorical: Whether the table's own type for the column says that these are levels.
        zoned: For datetime64, whether the times had a zone. None for UTC, which suits either.
        is_index: Whether pandas stored this column as its index.
    """

    values: NDArray[Any]
    categorical: bool = False
    zoned: bool | None = None
    is_index: bool = False

    @cached_property
    def distinct(self) -> tuple[list[Any], Rows]:
        """The distinct cells, and each row's position among them, so that each is parsed once.

        Text is stripped, and a missing cell is empty text.
        """
        if self.values.dtype.kind in "biufmM":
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
        """Return which cells have nothing in them."""
        if self.values.dtype.kind in "biufmM":
            return np.asarray(np.isnan(self.values))
        distinct, positions = self.distinct
        return np.array([type(cell) is str and not cell for cell in distinct])[positions]

    def take(self, rows: Rows) -> Self:
        """Return some of the cells."""
        return replace(self, values=self.values[rows])

    def texts(self, rows: Any) -> list[str]:
        """Return some cells as text."""
        return [text_of(cell).strip() for cell in self.values[rows]]


def _cleaned(cell: Any) -> Any:
    text = text_of(cell)
    return text.strip() if isinstance(cell, str | bytes) or not text else cell


def is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which values of a column that has been read are missing."""
    return np.asarray(values == None if values.dtype == object else np.isnan(values))  # noqa: E711
