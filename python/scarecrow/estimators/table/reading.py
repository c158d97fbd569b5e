"""What a table model is given from Python, read through a schema."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow.tabular.cells import Cells, Frame
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.frames import read_frame
from scarecrow.tabular.inference import GUESSES, read_training_table, select_inputs
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.numbers import MARKS
from scarecrow.tabular.reader import ColumnWarning, Reader
from scarecrow.tabular.schema import KINDS, Columns, Schema


def read_training_data(
    X: Any,
    y: Any,
    column_types: Mapping[str | int, str] | None,
    owner: str,
    exposure: str | None = None,
) -> tuple[Columns, NDArray[Any], NDArray[np.bool_]]:
    """Return the inputs with their inferred schema, the targets, and which rows were not empty."""
    if isinstance(X, Columns):
        return X, _read_targets(y, len(X.lines), owner), np.ones(len(X.lines), bool)
    frame, notes = read_frame(X), Notes()
    targets = _read_targets(y, len(frame.lines), owner)
    if not (filled := _filled_rows(frame, targets)).all():
        frame, targets = frame.take(np.flatnonzero(filled)), targets[filled]
    given = _given_kinds([*frame.columns], column_types or {})
    if exposure is not None:
        if exposure not in frame.columns:
            raise ValueError(
                f"exposure names {exposure!r}, but the columns are {[*frame.columns]!r:.200}."
            )
        given[exposure] = "number"
    columns = select_inputs(
        read_training_table(frame, given, Hints(), notes), frame, targets, given
    )
    columns.schema = replace(columns.schema, exposure=exposure)
    fields = columns.schema.fields.items()
    guessed = [f"{name!r} ({each.reason})" for name, each in fields if each.reason in GUESSES]
    left_out = f"Left out {', '.join(guessed)}. Pass column_types= to say what a column is."
    _warn([left_out, *notes] if guessed else notes)
    return columns, targets, filled


def _filled_rows(frame: Frame, targets: NDArray[Any]) -> NDArray[np.bool_]:
    """Return False for the rows of bare separators that a spreadsheet saves."""
    empty = np.ones(len(targets), bool)
    for cells in chain(map(Cells, targets.reshape(len(targets), -1).T), frame.columns.values()):
        if not (empty := empty & cells.empty()).any():
            break
    return ~empty | empty.all()


def read_amounts(y: NDArray[Any], schema: Schema) -> NDArray[Any]:
    """Return numeric targets. Text such as "$1,200" is read as the table's own numbers are."""
    if y.dtype.kind not in "OUST":
        return y
    cells = y.reshape(len(y), -1)
    names = ["y"] if y.ndim == 1 else [f"y[{number}]" for number in range(cells.shape[1])]
    frame = Frame(dict(zip(names, map(Cells, cells.T), strict=True)), True, np.arange(len(y)))
    marks = {each.convention for each in schema.fields.values()}.intersection(MARKS)
    hints = Hints(decimal=marks.pop() if len(marks) == 1 else schema.hints.decimal)
    columns = read_training_table(frame, dict.fromkeys(names, "number"), hints, Notes())
    amounts = np.stack([*columns.values()], axis=1)
    for row, column in np.argwhere(np.isnan(amounts))[:1]:
        raise ValueError(f"y has {cells[row, column]!r:.60} at row {row:,}, which is not a number.")
    return amounts.reshape(y.shape)


def read_new_rows(X: Any, schema: Schema, owner: str) -> Columns:
    """Return the inputs of rows to predict."""
    if isinstance(X, Columns):
        return X
    frame, notes = read_frame(X), Notes()
    columns = Reader(schema, Hints(), notes, owner).read(frame)
    if frame.named != schema.named and [*frame.columns] != [*schema.fields]:
        _warn(["Only one of X and the training table names its columns, so they go by position."])
    _warn(notes)
    return columns


def _warn(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        warnings.warn(sentence, ColumnWarning, stacklevel=checks.caller_level())


def _given_kinds(names: list[str], column_types: Mapping[str | int, str]) -> dict[str, str]:
    given = {}
    for key, kind in column_types.items():
        is_position = (
            not isinstance(key, str) and str(key) not in names and key in range(len(names))
        )
        if (name := names[int(key)] if is_position else str(key)) not in names:
            raise ValueError(f"column_types names {key!r}, but the columns are {names!r:.200}.")
        given[name] = checks.choice(f"The type of {name!r}", kind, KINDS)
    return given


def _read_targets(y: Any, rows: int, owner: str) -> NDArray[Any]:
    """Return the targets as an array, with any missing values still in it."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if nw.dependencies.is_into_series(y) and nw.from_native(y, series_only=True).null_count():
        y = nw.from_native(y, series_only=True).to_list()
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
