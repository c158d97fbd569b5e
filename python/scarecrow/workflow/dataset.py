"""A sheet with a target: which task it is, and which rows and columns are used."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Rows
from scarecrow.estimators.table.classifier import MAX_CLASSES
from scarecrow.files.columns import Columns
from scarecrow.tabular.cells import Cells
from scarecrow.tabular.frames import Frame, read_frame
from scarecrow.tabular.guessing import guess
from scarecrow.tabular.origin import Origin
from scarecrow.workflow.sheet import Sheet

MIN_ROWS = 10
_MAX_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class Dataset:
    """What a model learns from.

    Attributes:
        rows: Their positions in the sheet.
        inputs: The columns that are used.
        ignored: The others, each with the reason.
        groups: A number for each row's group, if there are groups.
        times: Likewise for its time.
        notes: What was odd about the file.
    """

    sheet: Sheet
    target: str
    task: str
    rows: Rows
    y: NDArray[Any]
    inputs: Columns
    ignored: dict[str, str]
    groups: Rows | None
    times: Rows | None
    notes: list[str]

    @property
    def classifies(self) -> bool:
        """Whether the target is a class."""
        return self.task == "classification"

    @property
    def kinds(self) -> dict[str, str]:
        """How each column but the target is used."""
        return {
            name: kind if name in self.inputs else "ignored"
            for name, kind in self.sheet.kinds.items()
            if name != self.target
        }

    @property
    def origin(self) -> Origin:
        """What the model is to remember."""
        return self.sheet.origin._replace(target=self.target)

    def frame(self, rows: Rows) -> Frame:
        """Return the inputs of some rows, for a model that is to remember how they were read."""
        return read_frame(self.take(rows))._replace(origin=self.origin)

    def take(self, rows: Rows) -> Columns:
        """Return the inputs of some rows."""
        return {name: cells[rows] for name, cells in self.inputs.items()}


def missing_mask(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which of a column's values are missing."""
    return np.asarray(values == None if values.dtype == object else np.isnan(values))  # noqa: E711


def make_dataset(
    sheet: Sheet,
    target: str,
    task: str | None = None,
    group: str | None = None,
    time: str | None = None,
    dropped: Collection[str] = (),
) -> Dataset:
    """Return the dataset for a target. The arguments are names as the sheet has them."""
    for role, name in (("target", target), ("group", group), ("time", time)):
        if name is not None and name not in sheet.values:
            raise ValueError(f"The {role}, {name!r}, is empty or has been dropped.")
    if target in (group, time):
        raise ValueError(f"{target!r} is the target, so it cannot also split the rows.")
    if time and sheet.kinds[time] == "category":
        raise ValueError(
            f"--time needs dates or numbers, but {time!r} has {sheet.example(time)!r}. "
            "If that is a date, pass --date-format."
        )
    notes, usable = copy.deepcopy(sheet.notes), np.ones(len(sheet.lines), bool)
    for name in filter(None, (target, time)):
        is_missing = missing_mask(sheet.values[name]) & usable
        notes.add(f"Left out {{rows}} without {name!r}", sheet.lines[is_missing])
        usable &= ~is_missing
    rows = np.flatnonzero(usable)
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"{sheet.name} has {checks.plural(len(rows), 'row')} with a value of {target!r}, and "
            f"training needs at least {MIN_ROWS}."
        )
    task, y = _task_and_targets(target, sheet.kinds[target], sheet.values[target][rows], task)
    chosen = dict.fromkeys(dropped, "as asked") | ({group: "the group"} if group else {})
    reasons = {
        name: chosen.get(name) or _why_ignored(sheet, name, rows)
        for name in sheet.kinds
        if name != target
    }
    inputs = {name: sheet.values[name][rows] for name, reason in reasons.items() if not reason}
    ignored = {name: reason for name, reason in reasons.items() if reason}
    if not inputs:
        listed = "".join(f" {name!r} is left out ({why})." for name, why in [*ignored.items()][:5])
        raise ValueError(f"{sheet.name} has no column to predict {target!r} from.{listed}")
    groups, times = (
        _numbered(sheet.values[name][rows]) if name else None for name in (group, time)
    )
    remarks = [*notes, *_sentinels({**inputs, target: y})]
    if doubtful := [
        name
        for name in ignored
        if ignored[name] in ("an identifier", "free text") and sheet.kinds[name] == "category"
    ]:
        remarks.append(
            f"Most rows of {checks.quoted(doubtful, 5)} differ, with text such as "
            f"{sheet.example(doubtful[0])!r}. To use such a column, pass --type or --date-format."
        )
    if not sheet.origin.has_header:
        remarks.insert(
            0, "No row names the columns, so they go by position. If one does, pass --header."
        )
    return Dataset(sheet, target, task, rows, y, inputs, ignored, groups, times, remarks)


def _task_and_targets(
    name: str, kind: str, values: NDArray[Any], task: str | None
) -> tuple[str, NDArray[Any]]:
    if kind == "date":
        raise ValueError(f"The target, {name!r}, holds dates. Predict a number, such as days.")
    values = values.astype(str) if kind == "category" else values
    distinct = np.unique(values)
    if len(distinct) < 2:
        raise ValueError(f"The target, {name!r}, is always {distinct[0].item()!r}.")
    whole = kind == "number" and bool(((distinct % 1 == 0) & (abs(distinct) < 2**53)).all())
    if task is None:
        few = len(distinct) == 2 or len(distinct) <= min(_MAX_NUMBERED_CLASSES, len(values) / 5)
        task = "classification" if kind == "category" or (whole and few) else "regression"
    if task == "regression" and kind == "category":
        raise ValueError(f"The target, {name!r}, holds text, so it is no number to predict.")
    if task == "regression":
        return task, values
    if len(distinct) > min(MAX_CLASSES, len(values) / 2):
        raise ValueError(
            f"The target, {name!r}, has {len(distinct):,} classes in {len(values):,} rows, such as "
            f"{distinct[0].item()!r:.60}. The limit is {MAX_CLASSES:,}, and two rows a class."
        )
    return task, values.astype(np.int64 if whole else str)


def _why_ignored(sheet: Sheet, name: str, rows: Rows) -> str:
    if name not in sheet.values:
        return "as asked"
    if name in sheet.given:
        return ""
    values = sheet.values[name][rows]
    if (is_missing := missing_mask(values)).all():
        return "empty"
    if not is_missing.any() and (values == values[0]).all():
        return "always the same"
    # Without a header, a blank name does not mark a column of row numbers.
    label = sheet.labels[name] if sheet.origin.has_header else name
    return guess(label, Cells(values, categorical=sheet.kinds[name] == "category")).reason


def _numbered(values: NDArray[Any]) -> Rows:
    """Number the values in order. Each missing value gets a number of its own."""
    is_missing, numbers = missing_mask(values), np.arange(len(values), 2 * len(values))
    numbers[~is_missing] = np.unique(values[~is_missing], return_inverse=True)[1]
    return np.unique(numbers, return_inverse=True)[1]


def _sentinels(columns: Columns) -> list[str]:
    """Return remarks on numbers such as -999, far below a column that is otherwise not negative."""
    found: dict[float, list[str]] = {}
    for name, values in columns.items():
        if values.dtype.kind == "f":
            negative = values[values < 0]
            if len(negative) > 1 and negative.min() == negative.max() <= -99:
                found.setdefault(negative[0], []).append(name)
    return [
        f"{value:g} is the only negative number in {checks.quoted(names, 5)}. "
        f"If it stands for a missing value, pass --missing {value:g}."
        for value, names in found.items()
    ]
