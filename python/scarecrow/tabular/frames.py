"""From pandas, Polars, Arrow, an array or records to named columns of cells."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import column_names
from scarecrow._base.sparse import is_sparse
from scarecrow.tabular.cells import Cells, Frame

_FEW_ROWS = 32
# Arrow stores a pandas period as a count: of so many of these units, from so many after 1970.
_PERIODS = {"Y-DEC": ("Y", 1, 0), "A-DEC": ("Y", 1, 0), "Q-DEC": ("M", 3, 0), "M": ("M", 1, 0)}
_PERIODS |= {"W-SUN": ("D", 7, -10), "D": ("D", 1, 0), "h": ("h", 1, 0), "min": ("m", 1, 0)}
_PERIODS |= {"H": _PERIODS["h"], "T": _PERIODS["min"]}  # before pandas 2.2


def read_frame(table: Any) -> Frame:
    """Return the columns of any table."""
    # First, since the other tests would slow one row.
    if nw.dependencies.is_pandas_dataframe(table):
        return _read_data_frame(table)
    if nw.dependencies.is_into_lazyframe(table):
        raise ValueError("X is a lazy frame. Call .collect() on it first.")
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        return _read_records(table)
    if isinstance(table, Mapping) and not is_sparse(table):
        is_record = all(
            isinstance(each, str | bytes) or not hasattr(each, "__len__") for each in table.values()
        )
        return _read_records([table]) if is_record else _read_columns(table)
    if type(table).__name__ == "RecordBatch":
        table = nw.from_arrow(table, backend="pyarrow").to_native()
    if not nw.dependencies.is_into_dataframe(table):
        from sklearn.utils import check_array

        array = check_array(_unlisted(table), dtype=None, ensure_all_finite=False, input_name="X")
        columns = {f"x{number}": Cells(column) for number, column in enumerate(array.T)}
        return Frame(columns, False, np.arange(len(array)))
    return _read_data_frame(table)


def _read_data_frame(table: Any) -> Frame:
    names = column_names(table) or ()
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}. Rename one.")
    if 0 in table.shape:
        raise ValueError(f"X has shape {table.shape}, but needs at least one row and one column.")
    if nw.dependencies.is_pandas_dataframe(table):
        cells, index = _pandas_cells(table), np.asarray(table.index)
    else:
        cells = [*map(_cells, nw.from_native(table, eager_only=True).iter_columns())]
        index = np.zeros(0)
    columns = dict(zip(names, cells, strict=True))
    if nw.dependencies.is_pyarrow_table(table):
        columns |= _as_pandas_meant(table, columns)
    return Frame(columns, True, np.arange(len(table)), index if index.dtype.kind == "i" else None)


def _pandas_cells(table: Any) -> list[Cells]:
    """Return a pandas frame's columns. Plain types skip narwhals, and a few rows skip Series."""
    dtypes = table.dtypes.tolist()
    kinds = [
        each.kind if isinstance(each, np.dtype) else "U" if each.type is str else ""
        for each in dtypes
    ]
    if len(table) <= _FEW_ROWS and {*kinds} <= {*"biufOU"}:
        # Beside text, one row comes as objects, and sooner by `iloc`.
        rows = (
            table.iloc[0].to_numpy(object)[None]
            if len(table) == 1 and "U" in kinds
            else table.to_numpy(object)
        )
        return [
            Cells(values.astype(dtype) if kind in "iuf" else values)
            for values, dtype, kind in zip(rows.T, dtypes, kinds, strict=True)
        ]
    return [
        Cells(series.to_numpy())
        if kind in {*"iuf"}
        else _cells(nw.from_native(series, series_only=True))
        for (_, series), kind in zip(table.items(), kinds, strict=True)
    ]


def _unlisted(given: Any) -> Any:
    if np.ma.isMaskedArray(given):
        given = given.tolist()
    # As objects, or a list's numbers would become text beside its words.
    return np.array(given, object) if isinstance(given, list | tuple) else given


def _read_records(rows: Sequence[Mapping[Any, Any]]) -> Frame:
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {str(key): _typed([row.get(key) for row in rows]) for key in keys}
    return Frame(columns, True, np.arange(len(rows)), of_records=True)


def _typed(cells: list[Any]) -> Cells:
    """Return Python's numbers in a numeric dtype, which needs no parsing."""
    types = set(map(type, cells))
    if types == {int} or (float in types and types <= {float, type(None)}):
        return Cells(np.array(cells, float) if float in types else _integers(cells))
    return Cells(np.fromiter(cells, object, len(cells)))


def _integers(cells: list[int]) -> NDArray[Any]:
    return np.array(cells, np.int64 if max(map(abs, cells)) < 2**63 else object)


def _read_columns(table: Mapping[Any, Any]) -> Frame:
    columns = {
        str(name): _cells(nw.from_native(cells, series_only=True))
        if nw.dependencies.is_into_series(cells)
        else Cells(np.asarray(_unlisted(cells)))
        for name, cells in table.items()
    }
    shapes = sorted(
        {
            np.shape(each.stored) if type(each) is Cells else (len(each),)
            for each in columns.values()
        }
    )
    if len(shapes) != 1 or len(shapes[0]) != 1 or shapes == [(0,)]:
        raise ValueError(f"X needs columns of one length, and some rows, but has shapes {shapes}.")
    return Frame(columns, True, np.arange(shapes[0][0]))


def _cells(series: nw.Series[Any]) -> Cells:
    dtype = series.dtype
    if dtype == nw.Datetime or dtype == nw.Date:
        zone = getattr(dtype, "time_zone", None)  # times without one are taken to be in UTC
        stamps = series.dt.timestamp("ms").fill_null(0).to_numpy().astype(np.int64)
        stamps[series.is_null().to_numpy().astype(bool)] = np.datetime64("NaT").astype(np.int64)
        return Cells(stamps.astype("datetime64[ms]"), zoned=None if zone == "UTC" else bool(zone))
    # Integers beside missing values would come as floats, which cannot hold a long code.
    fits = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128) and not series.null_count()
    if dtype.is_float() or fits:
        return Cells(series.to_numpy())
    if dtype == nw.String and len(series) > _FEW_ROWS and _is_in_arrow(series.to_native()):
        import pyarrow as pa

        from scarecrow.tabular.arrow_cells import ArrowCells

        chunks = pa.table({"cells": series.to_arrow()})[0]  # it may come in one piece or in several
        return ArrowCells(chunks.cast("large_string").fill_null("").combine_chunks())
    values = np.fromiter(series.to_list(), object, len(series))
    return Cells(values, dtype == nw.Categorical or dtype == nw.Enum)


def _is_in_arrow(series: Any) -> bool:
    return hasattr(series, "chunks") or getattr(series.dtype, "storage", "") == "pyarrow"


def _as_pandas_meant(table: Any, columns: dict[str, Cells]) -> dict[str, Cells]:
    """Return an Arrow table's columns with the periods, categories and index that pandas noted."""
    metadata, found = table.schema.pandas_metadata or {}, {}
    for entry in metadata.get("columns", ()):
        name, kind = entry["field_name"], str(entry["numpy_type"])
        if name in columns and kind.startswith("period["):
            if kind[7:-1] not in _PERIODS:
                raise ValueError(
                    f"Column {name!r} holds a {kind}. Convert it with .to_timestamp()."
                )
            unit, size, start = _PERIODS[kind[7:-1]]
            stored = table[name].combine_chunks()
            counts = getattr(stored, "storage", stored).to_numpy(zero_copy_only=False)
            found[name] = Cells((counts * size + start).astype(f"M8[{unit}]").astype("M8[ms]"))
        elif name in columns:
            found[name] = dataclasses.replace(
                columns[name],
                categorical=entry["pandas_type"] == "categorical",
                is_index=name in metadata.get("index_columns", ()),
            )
    return found
