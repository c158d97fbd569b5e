"""Setting rows aside for the scores, and making folds of the rest that leak no more than that."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from scarecrow._base.arrays import Rows
from scarecrow.data import splitting
from scarecrow.data.duplicates import duplicate_groups
from scarecrow.workflow.dataset import Dataset

_TEST_SHARE = 0.2
_MAX_TEST_ROWS = 50_000
# Each fold learns from all the rows before one of these, and stops by those up to the next.
_TIME_CUTS = (0.6, 0.7, 0.8, 0.9)


class Holdout(NamedTuple):
    """The rows that are learned from, those that are only scored, and how these were picked."""

    training: Rows
    test: Rows
    how: str


def divide(data: Dataset, seed: int) -> Holdout:
    """Set a fifth of the rows aside."""
    count = len(data.y)
    share = min(_TEST_SHARE, _MAX_TEST_ROWS / count)
    if (times := _times(data)) is not None:
        held, how = times >= _cuts(times, (1 - share,))[0], "the latest"
    elif data.groups is not None:
        if (groups := int(data.groups.max()) + 1) < 3:
            raise ValueError(f"--group needs at least 3 groups, but there are {groups}.")
        held, how = splitting.hold_out(groups, share, seed, None)[data.groups], "whole groups"
    else:
        copies = _duplicate_groups(data)
        first = np.unique(copies, return_index=True)[1]
        classes = np.unique(data.y[first], return_inverse=True)[1] if data.classifies else None
        held, how = splitting.hold_out(len(first), share, seed, classes)[copies], "picked at random"
    return Holdout(np.flatnonzero(~held), np.flatnonzero(held), how)


def folds(data: Dataset, rows: Rows) -> Any:
    """Return the `cv` for a model of some rows."""
    if (times := _times(data)) is None:
        return 5
    times = times[rows]
    starts = _cuts(times, _TIME_CUTS)
    ends = [*starts[1:], times.max() + 1]
    return [
        (times < start, (start <= times) & (times < end))
        for start, end in zip(starts, ends, strict=True)
    ]


def _duplicate_groups(data: Dataset) -> Rows:
    """Return a number a row, which copies share."""
    numbers = [cells for cells in data.inputs.values() if cells.dtype != object]
    levels = (cells.astype(str) for cells in data.inputs.values() if cells.dtype == object)
    found = duplicate_groups(chain(numbers, levels, [data.y]), len(numbers))
    return np.arange(len(data.y)) if found is None else found


def _times(data: Dataset) -> Rows | None:
    """Return each row's time. In a group it is the group's first, so that no cut parts one."""
    if data.times is None or data.groups is None:
        return data.times
    first = np.full(data.groups.max() + 1, data.times.max())
    np.minimum.at(first, data.groups, data.times)
    return first[data.groups]


def _cuts(times: Rows, shares: tuple[float, ...]) -> list[int]:
    """Return distinct times with about these shares of the rows before them, and never none."""
    ordered = np.sort(times)
    if ordered[0] == ordered[-1]:
        raise ValueError(
            "--time needs at least 3 different times; with --group, groups that start at 3."
        )
    second = ordered[ordered > ordered[0]][0]
    return sorted({int(max(ordered[int(share * len(times))], second)) for share in shares})
