"""Treating every kind of model, and of table, alike."""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow._base.arrays import Doubles, Rows, softmax
from scarecrow._base.sparse import is_sparse


class Inputs:
    """A frame, a dict of columns or an array, from which others of its kind can be made.

    `y`, if it is given, must have as many rows.
    """

    def __init__(self, x: Any, y: Any = None) -> None:
        if is_sparse(x):
            raise ValueError("x is a sparse matrix. To plot it, make it dense with .toarray().")
        is_frame = nw.dependencies.is_into_dataframe(x)
        self._frame = nw.from_native(x, eager_only=True) if is_frame else None
        self._given = x
        self.names: list[Any]
        if self._frame is not None:
            self.names, self.rows = self._frame.columns, len(self._frame)
        elif isinstance(x, dict):
            self.names, self.rows = list(x), min(map(len, x.values()), default=0)
        else:
            array = np.atleast_1d(np.asarray(x))
            self.rows = len(array)
            self._given = array.reshape(self.rows, math.prod(array.shape[1:]))
            self.names = [f"input {number}" for number in range(self._given.shape[1])]
            if array.ndim == 1:
                self.names = [getattr(x, "name", None) or "input"]
        if not self.rows:
            raise ValueError("x has no rows.")
        if y is not None and np.shape(y)[:1] != (self.rows,):
            raise ValueError(f"y has shape {np.shape(y)}, but x has {self.rows:,} rows.")

    def column(self, position: int) -> NDArray[Any]:
        """Return one column."""
        name = self.names[position]
        if self._frame is not None:
            return np.asarray(self._frame.get_column(name).to_numpy())
        return np.asarray(
            self._given[name] if isinstance(self._given, dict) else self._given[:, position]
        )

    def numbers(self, count: int, plot: str) -> list[Doubles]:
        """Return all the columns, of which there must be so many."""
        if len(self.names) != count:
            raise ValueError(f"{plot} needs {count} of x's columns, but x has {len(self.names)}.")
        columns = [self.column(position) for position in range(count)]
        if any(column.dtype.kind in "mMU" for column in columns):
            raise ValueError(f"{plot} needs numbers, and x has dates or text.")
        return [column.astype(np.float64) for column in columns]

    def made_of(self, columns: list[Doubles]) -> Any:
        """Return a table of the same kind, with other values."""
        named = dict(zip(self.names, columns, strict=True))
        if self._frame is not None:
            return nw.from_dict(named, backend=self._frame.implementation).to_native()
        return named if isinstance(self._given, dict) else np.column_stack(columns)

    def reordered(self, position: int, order: Rows) -> Any:
        """Return the table with one column's rows in another order."""
        name = self.names[position]
        if self._frame is not None:
            return self._frame.with_columns(self._frame.get_column(name)[order]).to_native()
        if isinstance(self._given, dict):
            return self._given | {name: self.column(position)[order]}
        table = self._given.copy()
        table[:, position] = table[order, position]
        return table


def as_labels(y: ArrayLike) -> NDArray[Any]:
    """Return a label for each row. One-hot rows and probabilities become class indices."""
    array = np.asarray(y)
    if array.ndim == 2 and array.shape[1] > 1:
        if np.isin(array, (0, 1)).all() and (array.sum(axis=1) != 1).any():
            raise ValueError("The plot needs one class a row, and these rows have several labels.")
        return np.asarray(array.argmax(axis=1))
    column = array.reshape(-1)
    if column.dtype.kind == "f" and (column % 1).any():
        if column.min() < 0 or column.max() > 1:
            raise ValueError("Classes must be labels, indices or probabilities, not other numbers.")
        return (column > 0.5).astype(np.int64)
    return column.astype(np.int64) if column.dtype.kind == "f" else column


def class_probabilities(model: Any, x: Any) -> Doubles:
    """Return [rows, classes] from an estimator, a network or an ensemble."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(x), np.float64)
    if hasattr(model, "classes_"):
        return np.asarray(model.predict(x)[:, None] == model.classes_, np.float64)
    outputs = np.asarray(model.predict(x), np.float64)
    if getattr(model, "networks", [model])[0].output_kind in ("logit", "log-rate"):
        return softmax(outputs if outputs.shape[1] > 1 else np.hstack([0 * outputs, outputs]))
    return outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
