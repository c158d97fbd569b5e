"""A sheet with a target: which task it is, and which rows and columns are used."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Rows
from scarecrow.estimators.table.classifier import MAX_CLASSES
from scarecrow.tabular.cells import is_missing
from scarecrow.tabular.inference import IDENTIFIER, select_inputs
from scarecrow.tabular.levels import Levels
from scarecrow.tabular.schema import Columns, Field
from scarecrow.workflow.roles import Roles
from scarecrow.workflow.sheet import Sheet

MIN_ROWS = 10
_MAX_NUMBERED_CLASSES = 10
_NO_HEADER = "No row names the columns, so they go by position. If one does, pass --header."


@dataclass(frozen=True)
class Dataset:
    """What a model learns from.

    Attributes:
        rows: Their positions in the sheet.
        inputs: The columns that are used.
        ignored: The others, each with the reason.
        groups: A number for each row's group, if there are groups.
        times: Likewise for its time.
        time: The name of the column that orders the rows, if any.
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
    time: str | None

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

    def groups_of(self, rows: Rows) -> Rows | None:
        """Return the groups of some rows, if there are groups."""
        return None if self.groups is None else self.groups[rows]


def make_dataset(sheet: Sheet, roles: Roles) -> Dataset:
    """Return the dataset for a target."""
    roles = roles.resolved(sheet.origin.names)
    _check_roles(sheet, roles)
    target, task, _, dropped, group, time, exposure = roles
    notes, usable = copy.deepcopy(sheet.notes), np.ones(len(sheet.values.lines), bool)
    for name in filter(None, (target, time, exposure)):
        absent = is_missing(sheet.values[name]) & usable
        notes.add(f"Left out {{rows}} without {name!r}", sheet.values.lines[absent])
        usable &= ~absent
    rows = np.flatnonzero(usable)
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"{sheet.name} has {checks.plural(len(rows), 'row')} with a value of {target!r}, and "
            f"training needs at least {MIN_ROWS}."
        )
    task, y = _task_and_targets(sheet, target, rows, task)
    chosen = dict.fromkeys(dropped, "as asked") | ({group: "the group"} if group else {})
    inputs, ignored = _inputs(sheet, target, rows, y, chosen, time)
    inputs.schema = replace(inputs.schema, exposure=exposure)
    if not inputs.keys() - {exposure}:
        listed = "".join(f" {name!r} is left out ({why})." for name, why in [*ignored.items()][:5])
        raise ValueError(f"{sheet.name} has no column to predict {target!r} from.{listed}")
    groups, times = (
        _numbered(sheet.values[name][rows]) if name else None for name in (group, time)
    )
    remarks = [*notes, *_sentinels({**inputs, target: y}), *_doubtful_identifiers(sheet, ignored)]
    if not sheet.origin.has_header:
        remarks.insert(0, _NO_HEADER)
    return Dataset(sheet, target, task, rows, y, inputs, ignored, groups, times, remarks, time)


def _check_roles(sheet: Sheet, roles: Roles) -> None:
    target, _, _, dropped, group, time, exposure = roles
    for role in ("target", "group", "time", "exposure"):
        if (name := getattr(roles, role)) is not None and name not in sheet.values:
            raise ValueError(f"The {role}, {name!r}, is empty or has been dropped.")
    if target in (group, time):
        raise ValueError(f"{target!r} is the target, so it cannot also split the rows.")
    if exposure and exposure in (target, *dropped):
        raise ValueError(f"{exposure!r} is the exposure, so it cannot be the target or be dropped.")
    if time and sheet.kinds[time] in ("category", "text"):
        raise ValueError(
            f"--time needs dates or numbers, but {time!r} has {sheet.example(time)!r}. "
            "If that is a date, pass --date-format."
        )


def _task_and_targets(
    sheet: Sheet, name: str, rows: Rows, task: str | None
) -> tuple[str, NDArray[Any]]:
    kind, values = sheet.kinds[name], sheet.values[name][rows]
    if kind == "date":
        raise ValueError(f"The target, {name!r}, holds dates. Predict a number, such as days.")
    if task == "regression" and kind in ("category", "text"):
        raise ValueError(f"The target, {name!r}, holds text, so it is no number to predict.")
    if task is None and kind == "number":
        distinct = np.unique(values)
        whole = ((distinct == np.floor(distinct)) & (abs(distinct) < 2**53)).all()
        few = len(distinct) == 2 or len(distinct) <= min(_MAX_NUMBERED_CLASSES, len(values) / 5)
        task = "classification" if whole and few else "regression"
    if task != "regression":
        task, values = "classification", _labels(sheet, name, rows)
    distinct = np.unique(values)
    if len(distinct) < 2:
        raise ValueError(f"The target, {name!r}, is always {distinct[0].item()!r}.")
    if task != "regression" and len(distinct) > min(MAX_CLASSES, len(values) / 2):
        raise ValueError(
            f"The target, {name!r}, has {len(distinct):,} classes in {len(values):,} rows, such as "
            f"{distinct[0].item()!r:.60}. The limit is {MAX_CLASSES:,}, and two rows a class."
        )
    return task, values


def _labels(sheet: Sheet, name: str, rows: Rows) -> NDArray[Any]:
    """Return class labels as they are written: as numbers only if those print the same."""
    cells = sheet.frame.columns[name].take(rows)
    names = sheet.values[name][rows] if sheet.kinds[name] == "category" else Levels().read(cells)
    for kind, pattern in (
        (np.int64, r"-?[1-9]\d{0,14}|0"),
        (np.float64, r"(-?[1-9]\d{0,14}|0)\.0"),
    ):
        if all(re.fullmatch(pattern, each) for each in set(names)):
            return names.astype(str).astype(kind)
    return names.astype(str)


def _inputs(
    sheet: Sheet, target: str, rows: Rows, y: NDArray[Any], chosen: dict[str, str], time: str | None
) -> tuple[Columns, dict[str, str]]:
    """Return the columns that are used, and the reason for each of the others."""
    schema = sheet.values.schema
    fields = {
        name: Field("ignored", chosen[name]) if name in chosen else each
        for name, each in schema.fields.items()
        if name != target
    }
    origin = sheet.origin._replace(target=target, target_field=schema.fields[target])
    schema = replace(schema, fields=fields, origin=origin)
    frame = sheet.frame._replace(
        columns={
            name: replace(cells, is_index=True) if name in sheet.unnamed else cells
            for name, cells in sheet.frame.columns.items()
        }
    )
    inputs = select_inputs(sheet.values.take(rows).under(schema), frame, y, {*sheet.given, time})
    fields = inputs.schema.fields
    ignored = {name: each.reason for name, each in fields.items() if name not in inputs}
    return inputs.under(replace(schema, fields={name: fields[name] for name in inputs})), ignored


def _numbered(values: NDArray[Any]) -> Rows:
    """Number the values in order. Each missing value gets a number of its own."""
    absent, numbers = is_missing(values), np.arange(len(values), 2 * len(values))
    numbers[~absent] = np.unique(values[~absent], return_inverse=True)[1]
    return np.unique(numbers, return_inverse=True)[1]


def _doubtful_identifiers(sheet: Sheet, ignored: dict[str, str]) -> list[str]:
    """Return a remark on text that was taken for identifiers, but may be dates or amounts."""
    identifiers = [name for name, why in ignored.items() if why == IDENTIFIER]
    if not (names := [name for name in identifiers if sheet.kinds[name] == "category"]):
        return []
    return [
        f"Most rows of {checks.quoted(names, 5)} differ, with text such as "
        f"{sheet.example(names[0])!r}. To use such a column, pass --type or --date-format."
    ]


def _sentinels(columns: dict[str, NDArray[Any]]) -> list[str]:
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
