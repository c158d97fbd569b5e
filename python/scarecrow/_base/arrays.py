"""From whatever the user passes to matrices that the engine can read in place."""

from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow import _core
from scarecrow._base.checks import plural, quoted
from scarecrow._base.sparse import SparseRows, as_sparse_rows, is_sparse

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.int64]
# [rows, columns] of float32, float64 or int64, with each row contiguous. Inputs may be SparseRows.
Matrix: TypeAlias = NDArray[Any]


def as_numbers(values: object, name: str) -> NDArray[Any]:
    """Return an array of real numbers of any shape, without a copy if it already is one."""
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if is_sparse(values):
        raise ValueError(f"{name} is a sparse matrix. Make it dense with .toarray().")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} are not all of one length.") from error
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUST":
        raise ValueError(f"{name} has values of type {array.dtype}. Convert them to real numbers.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(_first_non_number(array, name)) from error


def _first_non_number(array: NDArray[Any], name: str) -> str:
    for position, cell in np.ndenumerate(array.astype(object)):
        try:
            float(cell)
        except (TypeError, ValueError, OverflowError):
            place = ", ".join(map("{} {}".format, ("row", "column"), position))
            return (
                f"{name} has {cell!r:.60}{place and ' at '}{place}, which is not a number. "
                "Fill in missing values, and encode categories as numbers, as sc.one_hot does."
            )
    return f"{name} does not hold numbers."


def as_matrix(array: NDArray[Any], name: str) -> Matrix:
    """Return a 2-D array in a type and layout that the engine reads. No value is rounded."""
    if array.ndim != 2:
        raise ValueError(
            f"{name} has shape {array.shape}, but must be [rows, columns]. "
            + ("Flatten each row with .reshape(rows, -1)." if array.ndim > 2 else "Pass an array.")
        )
    if len(array) > _core.MAX_ROWS:
        raise ValueError(f"{name} has {len(array):,} rows, past the limit of {_core.MAX_ROWS:,}.")
    if isinstance(array, SparseRows) or _core.readable(array):
        return array
    exact = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    with np.errstate(over="ignore"):  # the engine names the cell
        return np.array(array, dtype=exact, order="C")


def as_dense_or_sparse(values: object, name: str) -> NDArray[Any]:
    """Return what `as_numbers` does, or `SparseRows`."""
    if isinstance(values, SparseRows):
        return cast(Matrix, values)
    if is_sparse(values):
        return cast(Matrix, as_sparse_rows(values, name))
    return as_numbers(values, name)


def as_inputs(values: object, width: int, name: str = "inputs", *, flat: bool = False) -> Matrix:
    """Return inputs as [rows, width]. With `flat`, a 1-D array may hold many rows."""
    array = as_dense_or_sparse(values, name)
    if array.ndim == 0 and width == 1 and values is not None:
        array = array.reshape(1, 1)
    elif array.ndim == 1:
        if array.size % width or not (flat or width == 1 or array.size <= width):
            raise ValueError(
                f"{name} is flat, with {plural(array.size, 'value')}, but the first layer takes "
                f"{plural(width, 'input')}. Pass an array of shape [rows, {width}]."
            )
        array = array.reshape(-1, width)
    matrix = as_matrix(array, name)
    if matrix.shape[1] != width:
        raise ValueError(
            f"{name} has {plural(matrix.shape[1], 'column')}, but the first layer takes "
            f"{plural(width, 'input')}."
            + (" Rows and columns may be swapped." if len(matrix) == width else "")
        )
    return matrix


def column_names(values: object) -> tuple[str, ...] | None:
    """Return a data frame's column names, or None for anything else."""
    frame: Any = values
    # Asked of the type, because a frame's attributes include its columns. Arrow's comes first.
    if hasattr(type(frame), "column_names"):
        return tuple(frame.column_names)
    if not hasattr(type(frame), "columns"):
        return None
    names = frame.columns  # pandas iterates over its own slowly
    return tuple(map(str, names.tolist() if hasattr(names, "tolist") else names))


def row_labels(values: object, width: int) -> tuple[str, ...] | None:
    """Return the names in a row that is a Series or a named tuple, or in a list of such rows."""
    row: Any = values
    if type(row) in (list, tuple) and row:
        row = row[0]
    labels = row.index if hasattr(type(row), "iloc") else getattr(row, "_fields", ())
    # For a network of one input, a Series is a column.
    return tuple(map(str, labels)) if len(labels) == width > 1 else None


def check_column_order(
    known: tuple[str, ...] | None, given: tuple[str, ...] | None, name: str
) -> None:
    """Refuse names that show that these are not the known columns, which are taken by position.

    Names that are all new show nothing.
    """
    if not known or not given or given == known or set(given).isdisjoint(known):
        return
    if missing := set(known) - set(given):
        fault = f"lacks {quoted(sorted(missing))} of"
    else:
        same = len(given) == len(known)
        fault = "has its columns in another order than" if same else "has more columns than"
    raise ValueError(
        f"{name} {fault} the training inputs. Select them as {list(known)!r:.200}, or pass an "
        "array to match them by position."
    )


def check_finite(matrix: Matrix, name: str) -> Matrix:
    """Return the matrix, if every cell is finite in float32."""
    _core.check(matrix, name, _core.Domain.number, 0)
    return matrix


def check_some_rows(matrix: Matrix, name: str) -> Matrix:
    """Return the matrix, if it has a row and every cell is finite in float32."""
    if len(matrix) == 0:
        raise ValueError(f"{name} has no rows.")
    return check_finite(matrix, name)


def as_parameters(values: object, shape: tuple[int, ...], name: str) -> Floats:
    """Return a finite float32 copy of exactly this shape."""
    array = as_numbers(values, name)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    if array.size:
        check_finite(as_matrix(array.reshape(-1, array.shape[-1]), name), name)
    return np.array(array, dtype=np.float32, order="C")


def as_weights(
    values: object, rows: int, outputs: int | None = None, name: str = "sample_weight"
) -> Matrix:
    """Return weights as [rows, 1] or, if `outputs` is given, perhaps as [rows, outputs]."""
    array = as_numbers(values, name)
    if array.shape not in ((rows,), (rows, 1), (rows, outputs)):
        wanted = f"({rows},)" + (f" or ({rows}, {outputs})" if outputs else "")
        raise ValueError(f"{name} has shape {array.shape}, but must have shape {wanted}.")
    matrix = as_matrix(array.reshape(rows, -1), name)
    _core.check(matrix, name, _core.Domain.non_negative, 0)
    return matrix


def as_rows(choice: ArrayLike | slice, count: int, name: str) -> Rows:
    """Return checked row numbers."""
    rows = np.arange(count)[choice] if isinstance(choice, slice) else np.asarray(choice)
    if rows.dtype == bool:
        if rows.shape != (count,):
            raise ValueError(
                f"{name} is a mask of shape {rows.shape}, but there are {count:,} rows."
            )
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"{name} is empty.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ValueError(f"{name} must be row numbers, a mask or a slice.")
    if rows.size == count > 2 and rows.min() >= 0 and rows.max() <= 1:
        raise ValueError(f"{name} has a 0 or 1 for each row. For a mask, pass booleans.")
    for row in (rows.min(), rows.max()):
        if not 0 <= row < count:
            raise ValueError(f"{name} has {row}, but the rows are 0 to {count - 1:,}.")
    # A copy: the engine trusts these numbers while other threads run.
    return rows.astype(np.int64)


def read_only(array: Floats) -> Floats:
    """Return the array as read-only, so that editing a copy of the weights by mistake raises."""
    array.flags.writeable = False
    return array


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Return the probabilities for logits [rows, classes], in their own type of float."""
    return _core.softmax(logits)
