"""A step that meets the strong Wolfe conditions (Moré and Thuente, 1994).

The constants are L-BFGS-B's, so that the steps are those which scikit-learn takes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

_DECREASE, _CURVATURE = 1e-3, 0.9  # the two conditions' factors
_MIN_WIDTH = 0.1  # of the bracket, relative to its upper end
_SHRINK = 0.66  # a bracket that has not shrunk to this in two trials is bisected
_EXTRAPOLATION = 1.1, 4.0
_MAX_TRIALS, _MAX_STEP = 20, 1e10


class Point(NamedTuple):
    """A step along the line, with the function's value and derivative there."""

    step: float
    value: float
    slope: float

    def tilted(self, slope: float) -> "Point":
        """Return the point on the function less a line through the origin."""
        return Point(self.step, self.value - slope * self.step, self.slope - slope)


def search(evaluate: Callable[[float], Point], start: Point, step: float) -> Point | None:
    """Return the point to move to, which is the last one evaluated; or None if there is none."""
    best = other = start
    decrease, widths = _DECREASE * start.slope, (2 * _MAX_STEP, _MAX_STEP)
    bracketed, tilts, low, high = False, True, 0.0, (1 + _EXTRAPOLATION[1]) * step
    for _ in range(_MAX_TRIALS):
        trial = evaluate(step)
        falls = trial.value <= start.value + decrease * step
        if falls and (abs(trial.slope) <= -_CURVATURE * start.slope or step == _MAX_STEP):
            return trial
        tilts = tilts and not (falls and trial.slope >= 0)
        tilt = decrease if tilts and trial.value <= best.value and not falls else 0
        near, far, latest = (each.tilted(tilt) for each in (best, other, trial))
        step = _next_step(near, far if bracketed else None, latest, low, high)
        if latest.value > near.value:
            other, bracketed = trial, True
        elif latest.slope * near.slope < 0:
            best, other, bracketed = trial, best, True
        else:
            best = trial
        if not bracketed:
            step = min(step, _MAX_STEP)
            low, high = (step + factor * (step - best.step) for factor in _EXTRAPOLATION)
            continue
        low, high = sorted((best.step, other.step))
        if high - low >= _SHRINK * widths[0]:
            step = (low + high) / 2
        widths = widths[1], high - low
        if not low < step < high or high - low <= _MIN_WIDTH * high:
            return evaluate(best.step)
    return None


def _next_step(best: Point, other: Point | None, trial: Point, low: float, high: float) -> float:
    """Return the next step to try, by the paper's four cases. `other` ends a bracket."""
    span, end = trial.step - best.step, high if trial.step > best.step else low
    if trial.value > best.value:
        cubic = _cubic_minimum(best, trial)
        rise = trial.value - best.value - best.slope * span
        quadratic = best.step - _ratio(best.slope * span**2, 2 * rise)
        return (
            cubic
            if abs(cubic - best.step) < abs(quadratic - best.step)
            else (cubic + quadratic) / 2
        )
    if trial.slope * best.slope >= 0 and abs(trial.slope) >= abs(best.slope):
        return _cubic_minimum(trial, other) if other else end

    def distance(step: float) -> float:
        return abs(step - trial.step)

    cubic = _cubic_minimum(trial, best)
    secant = trial.step - span * trial.slope / (trial.slope - best.slope)
    if trial.slope * best.slope < 0:
        return max(secant, cubic, key=distance)
    cubic = cubic if (cubic - trial.step) * span > 0 else end
    if not other:
        return min(max(low, max(secant, cubic, key=distance)), high)
    return min(secant, cubic, trial.step + _SHRINK * (other.step - trial.step), key=distance)


def _cubic_minimum(a: Point, b: Point) -> float:
    """Return where the cubic through two points has its minimum, or NaN if it has none."""
    span = b.step - a.step
    theta = 3 * _ratio(a.value - b.value, span) + a.slope + b.slope
    if not (square := theta * theta - a.slope * b.slope) >= 0:
        return math.nan
    gamma = math.copysign(math.sqrt(square), span)
    return a.step + span * _ratio(gamma - a.slope + theta, 2 * gamma - a.slope + b.slope)


def _ratio(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else math.nan
