"""Telling wild targets, and codes for a missing value, from a heavy tail."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, Rows
from scarecrow.table_model.amounts import per_exposure
from scarecrow.tabular.schema import Columns

# Such as -1, -200, -9.99, 99, 888, 999.9, 9998 and the ends of integer types.
_CODE = re.compile(
    r"-[1-9]0*|-9\.9+|-?(9+[6-9](\.9+)?|([1-8])\3{2,}|3276[78]|65535|214748364[78]|4294967295)"
)
_FEW = 0.05
# How many times as far from the median as any other row a few rows must be; or else, any number.
_MIN_GAP, _HUGE_GAP = 5, 100
_TAIL_ROWS = 30
_MIN_HILL = 0.2  # ties, such as a fixed payout, would make any tail look light
_SIGNIFICANCE = 2e-4
_MAX_TREE_ROWS = 5000


class Outliers(NamedTuple):
    """Some rows of one target, which has the `values`."""

    rows: Rows
    values: Doubles
    others: tuple[float, float]  # the range of the other rows

    def describe(self, name: str, columns: Columns) -> str:
        """Return a sentence that names the values and the rows."""
        distinct = [*dict.fromkeys(self.values.tolist())]
        values = ", ".join(f"{each:.15g}" for each in distinct[:3]) + ", ..." * (len(distinct) > 3)
        places = [
            columns.place(line).rpartition(" ") for line in columns.lines[self.rows[:10]].tolist()
        ]
        lines = "; ".join(
            f"{unit}{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
            for unit, group in groupby(places, lambda place: place[0])
            if (numbers := [number for *_, number in group])
        )
        more = f" and {len(self.rows) - 10:,} more" * (len(self.rows) > 10)
        return (
            f"{name} has {values} in {checks.plural(len(self.rows), 'row')} "
            f"({lines}{more}), far from its other "
            f"values, {self.others[0]:.6g} to {self.others[1]:.6g}. That would spoil every "
            "prediction."
        )


def find_outliers(y: Doubles, counted: Rows, matrix: Callable[[], Floats]) -> Outliers | None:
    """Return those among some rows of one target. `matrix` encodes all the rows' inputs."""
    values = y[counted]
    odd = _codes(values)
    rest = np.flatnonzero(~odd)
    wild, gap = _wild(values[rest])
    # Rows that the inputs single out are a kind of their own, such as a shop's dearest product.
    if wild.any() and (gap >= _HUGE_GAP or not _is_predictable(matrix()[counted[rest]], wild)):
        odd[rest[wild]] = True
    if not odd.any():
        return None
    return Outliers(counted[odd], values[odd], (values[~odd].min(), values[~odd].max()))


def _codes(y: Doubles) -> NDArray[np.bool_]:
    """Return which rows repeat a value that looks like a code, well outside the other values."""
    distinct, counts = np.unique(y, return_counts=True)
    is_code = np.zeros(len(distinct), bool)
    for at in {*range(len(distinct))[:5], *range(len(distinct))[-5:]}:
        digits = 10 if distinct[at] == round(distinct[at]) else 7  # float32 blurs 999.9
        is_code[at] = bool(_CODE.fullmatch(f"{distinct[at]:.{digits}g}"))
    is_code &= (abs(distinct) >= 9) | ((distinct < 0).sum() == 1)  # not -1 among -2 and -3
    if len(real := distinct[~is_code]) < 3:
        return np.zeros(len(y), bool)
    gaps = np.maximum(real[0] - distinct, distinct - real[-1])
    quartiles = np.quantile(real, [0.25, 0.75])
    far = (counts > 1) & (
        gaps > np.ptp(real) * np.where(len(real) > np.where(distinct < 0, 10, 30), 1, 5)
    )
    many = counts >= max(10, len(y) / 100)
    # A wide target, such as a price, hides -999 within its own spread, but has no other negatives.
    negative = (distinct <= -99) & (real[0] >= 0) & (len(real) > 10)
    found = far | negative | (many & (gaps > 3 * np.ptp(quartiles)) & (len(real) > 10))
    return np.isin(y, distinct[is_code & found])


def _wild(y: Doubles) -> tuple[NDArray[np.bool_], float]:
    """Return which rows lie beyond a gap that no heavy tail would leave, and the gap as a ratio.

    In a Pareto tail, k times the log ratio of the kth largest value to the next is exponential
    (Rényi's representation). Its mean, Hill's estimator, comes from the values below the gap.
    """
    distances = abs(y - np.median(y))
    ordered = np.sort(distances[distances > 0])[::-1]
    ratios = ordered[:-1] / ordered[1:]
    spacings = np.arange(1, len(ordered)) * np.log(ratios)
    for at in np.flatnonzero(ratios[: len(y) // 3] >= _MIN_GAP)[::-1]:
        # Zero is a real amount, however far it is from the others.
        beyond = (distances >= ordered[at]) & (y != 0)
        tail = spacings[at + 1 : (len(spacings) + at) // 2 + 1][:_TAIL_ROWS]
        if len(tail) < 3 or not beyond.any():
            continue
        hill = max(tail.mean(), _MIN_HILL)
        is_gap = spacings[at] > hill * len(tail) * (_SIGNIFICANCE ** (-1 / len(tail)) - 1)
        # A few rows say little about a tail, but a light one leaves no huge gap.
        is_gap |= ratios[at] >= _HUGE_GAP and ordered[at + 1] <= 5 * np.median(distances)
        few = beyond.sum() <= max(_FEW * len(y), 2) or np.ptp(y[beyond]) == 0
        squares = (distances / ordered[0]) ** 2
        harms = squares[beyond].sum() > squares[~beyond].sum()
        if is_gap and harms and (few or ratios[at] >= _HUGE_GAP):
            return beyond, float(ratios[at])
    return np.zeros(len(y), bool), 1.0


def _is_predictable(x: Floats, marked: NDArray[np.bool_]) -> bool:
    """Return whether a small tree tells the marked rows from the others, out of fold."""
    if marked.sum() < 3:
        return False
    rows = np.r_[tuple(np.flatnonzero(each)[:_MAX_TREE_ROWS] for each in (marked, ~marked))]
    tree = DecisionTreeClassifier(max_depth=6, random_state=0)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    missed = cross_val_predict(tree, x[rows], marked[rows], cv=folds) != marked[rows]
    return bool(missed.sum() < marked[rows].sum() / 2)


def find_wild_totals(
    totals: Doubles, exposures: Doubles, rows: Rows, inputs: Callable[[], Floats]
) -> Outliers | None:
    """Return what `find_outliers` does, unless the rows' exposures account for it."""
    found = find_outliers(totals, rows, inputs)
    if found and np.ptp(exposures[rows]):
        return found if find_outliers(per_exposure(totals, exposures), rows, inputs) else None
    return found
