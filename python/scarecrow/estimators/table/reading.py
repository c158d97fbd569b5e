"""What a table model is given from Python, read through a schema."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.frames import read_frame
from scarecrow.tabular.inference import GUESSES, read_training_table, select_inputs
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.reader import ColumnWarning, Reader
from scarecrow.tabular.schema import KINDS, Columns, Schema


def read_training_data(
    X: Any, y: Any, column_types: Mapping[str | int, str] | None, owner: str
) -> tuple[Columns, NDArray[Any]]:
    """Return the inputs, with the schema that was inferred for them, and the targets."""
    if isinstance(X, Columns):
        return X, _read_targets(y, len(X.lines), owner)
    frame, notes = read_frame(X), Notes()
    targets = _read_targets(y, len(frame.lines), owner)
    given = _given_kinds([*frame.columns], column_types or {})
    columns = select_inputs(
        read_training_table(frame, given, Hints(), notes), frame, targets, given
    )
    fields = columns.schema.fields.items()
    guessed = [f"{name!r} ({each.reason})" for name, each in fields if each.reason in GUESSES]
    left_out = f"Left out {', '.join(guessed)}. Pass column_types= to say what a column is."
    _warn([left_out, *notes] if guessed else notes)
    return columns, targets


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
