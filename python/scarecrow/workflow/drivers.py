"""What drives a model's predictions, from the Shapley values of some rows, in words."""

import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles
from scarecrow.tabular.cells import is_missing
from scarecrow.workflow.scores import format_score
from scarecrow.workflow.training import Outcome

_MAX_COLUMNS, _SHOWN_COLUMNS = 200, 12
_MAX_ROWS, _MAX_CELLS, _ROWS_AT_ONCE = 200, 3000, 10
_RANGES, _MIN_GROUP = 5, 3


class Driver(NamedTuple):
    """A column's effect on one output: its mean size, and the cells where it is most extreme."""

    column: str
    output: str
    size: float
    raises: str
    lowers: str


def drivers(outcome: Outcome, deadline: float) -> list[Driver]:
    """Return the strongest, over as many test rows as there is time for."""
    data, model = outcome.data, outcome.model
    if len(names := [*model.schema_.encoders]) > _MAX_COLUMNS:
        return []
    rows = np.random.default_rng(0).permutation(outcome.holdout.test)
    rows, parts = rows[: min(_MAX_ROWS, _MAX_CELLS // len(names))], []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        if time.monotonic() < deadline:
            batch = data.inputs.take(rows[start : start + _ROWS_AT_ONCE])
            parts.append(model.explanation_of(batch).values)
    if not parts:
        return []
    values, found = np.concatenate(parts), []
    cells = data.inputs.take(rows[: len(values)])
    for name in names:
        effects = values[:, [*model.schema_.fields].index(name)]
        # Two classes' effects mirror each other, and the second is the usual one to speak of.
        chosen = (
            1 if data.classifies and effects.shape[1] == 2 else abs(effects).sum(axis=0).argmax()
        )
        output = f"probability of {model.classes_[chosen]}" if data.classifies else data.target
        groups = {} if data.kinds[name] == "text" else _groups(cells[name])
        size = float(abs(effects[:, chosen]).mean())
        found.append(Driver(name, output, size, *_extremes(groups, effects[:, chosen])))
    return sorted(found, key=lambda each: -each.size)[:_SHOWN_COLUMNS]


def _groups(values: NDArray[Any]) -> dict[str, NDArray[np.bool_]]:
    """Return which rows each level has, or each of a few ranges of about as many rows."""
    absent = is_missing(values)
    if values.dtype == object:
        return {level or "missing": values == level for level in dict.fromkeys(values.tolist())}
    known, groups = np.sort(values[~absent]), {"missing": absent}
    distinct = np.unique(known)
    starts = (
        distinct
        if len(distinct) <= _RANGES
        else np.unique(known[np.arange(_RANGES) * len(known) // _RANGES])
    )
    places = starts.searchsorted(values, "right")
    for place in range(1, len(starts) + 1):
        within = values[members := ~absent & (places == place)]
        groups[" to ".join(dict.fromkeys(map(_written, (within.min(), within.max()))))] = members
    return groups


def _written(value: Any) -> str:
    return str(np.datetime_as_string(value, "auto")) if value.dtype.kind == "M" else f"{value:,.6g}"


def _extremes(groups: dict[str, NDArray[np.bool_]], effects: Doubles) -> tuple[str, str]:
    means = {
        name: float(effects[rows].mean())
        for name, rows in groups.items()
        if rows.sum() >= _MIN_GROUP
    }
    highest, lowest = (pick(means, key=means.__getitem__, default="") for pick in (max, min))
    return (
        f"{highest} (+{format_score(means[highest])})" if means.get(highest, 0) > 0 else "",
        f"{lowest} ({format_score(means[lowest])})" if means.get(lowest, 0) < 0 else "",
    )
