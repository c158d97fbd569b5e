"""From pandas, Polars, Arrow or an array to named columns."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from scarecrow._base import checks
from scarecrow._base.arrays import Rows, column_names
from scarecrow.tabular.cells import Cells
from scarecrow.tabular.origin import Origin


class Frame(NamedTuple):
    """A table's columns. Those of an array are called x0, x1 and so on."""

    columns: dict[str, Cells]
    named: bool
    rows: int
    origin: Origin | None = None  # of a table that was read from a file

    def take(self, rows: Rows) -> Frame:
        """Return some of the rows."""
        columns = {name: Cells(cells.values[rows]) for name, cells in self.columns.items()}
        return self._replace(columns=columns, rows=len(rows))


def read_frame(table: Any) -> Frame:
    """Return the columns of any table."""
    if isinstance(table, Frame):
        return table
    if nw.dependencies.is_into_lazyframe(table):
        raise ValueError("X is a lazy frame. Call .collect() on it first.")
    if isinstance(table, dict) and not sparse.issparse(table):
        return _read_columns(table)
    if not nw.dependencies.is_into_dataframe(table):
        array = check_array(_unlisted(table), dtype=None, ensure_all_finite=False, input_name="X")
        columns = {f"x{number}": Cells(column) for number, column in enumerate(array.T)}
        return Frame(columns, False, len(array))
    names = column_names(table) or ()
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}. Rename one.")
    frame = nw.from_native(table, eager_only=True)
    if 0 in frame.shape:
        raise ValueError(f"X has shape {frame.shape}, but needs at least one row and one column.")
    return Frame(dict(zip(names, map(_cells, frame.iter_columns()), strict=True)), True, len(frame))


def _unlisted(given: Any) -> Any:
    if np.ma.isMaskedArray(given):
        given = given.tolist()
    # As objects, or a list's numbers would become text beside its words.
    return np.array(given, object) if isinstance(given, list | tuple) else given


def _read_columns(table: dict[Any, Any]) -> Frame:
    columns = {str(name): Cells(np.asarray(_unlisted(cells))) for name, cells in table.items()}
    shapes = sorted({cells.values.shape for cells in columns.values()})
    if len(shapes) != 1 or len(shapes[0]) != 1 or shapes == [(0,)]:
        raise ValueError(f"X needs columns of one length, and some rows, but has shapes {shapes}.")
    return Frame(columns, True, shapes[0][0])


def _cells(series: nw.Series[Any]) -> Cells:
    dtype = series.dtype
    if dtype == nw.Datetime or dtype == nw.Date:
        zone = getattr(dtype, "time_zone", None)  # times without one are taken to be in UTC
        stamps = series.dt.timestamp("ms").cast(nw.Float64).to_numpy()
        return Cells(
            stamps.astype(np.float64).astype("datetime64[ms]"),
            zoned=None if zone == "UTC" else bool(zone),
        )
    # Whole numbers beside missing values would come as floats, which cannot hold a long code.
    if dtype.is_float() or (dtype.is_integer() and not series.null_count()):
        return Cells(series.to_numpy())
    values = np.fromiter(series.to_list(), object, len(series))
    return Cells(values, dtype == nw.Categorical or dtype == nw.Enum)


def read_targets(y: Any, rows: int, owner: str) -> NDArray[Any]:
    """Return the targets as an array, with any missing values still in it."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if (
        nw.dependencies.is_into_series(y)
        and (series := nw.from_native(y, series_only=True)).null_count()
    ):
        y = series.to_list()
    y = y.tolist() if np.ma.is_masked(y) else y
    targets = np.asarray(y)
    if isinstance(y, list | tuple) and targets.dtype.kind == "U" and "nan" in targets:
        targets = np.array(y, object)
    if targets.ndim not in (1, 2) or len(targets) != rows:
        raise ValueError(f"y has shape {targets.shape}, but X has {checks.plural(rows, 'row')}.")
    if rows < 2:
        raise ValueError(
            "Cannot fit to 1 sample: rows are needed both to learn from and to check on."
        )
    return targets
