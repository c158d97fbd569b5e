"""A network's built-in scaling of its inputs or targets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Matrix, Rows

METHODS = ("standard", "minmax")

# A column that varies by less than this share of its size differs only by float64's own rounding,
# as 0.1 + 0.2 does from 0.3.
_ROUNDING_NOISE = 2.0**-48
# Below this share, float32 leaves a column some sixteen distinct values or fewer.
_FLOAT32_RESOLUTION = 2.0**-20
# With a centre of more spreads than this, rounding a prediction to float32 can show in its scores.
_COARSE_CENTRE = 2.0**8

# Activations that give nothing outside a range that includes 0 to 1.
_BOUNDED = ("sigmoid", "tanh")
# How many standard deviations below the lowest target the zero of any other activation lies. They
# give little or nothing below zero.
_HEADROOM = 3


class Scaling(NamedTuple):
    """The network sees (value - centre) / spread. Both are [columns], in float64."""

    centre: Doubles
    spread: Doubles

    @property
    def is_coarse(self) -> bool:
        """Whether float32 keeps few digits of the differences within some column."""
        return bool((np.abs(self.centre) > _COARSE_CENTRE * self.spread).any())


class ColumnSummary(NamedTuple):
    """Statistics of each column of some rows."""

    rows: int
    minimum: Doubles
    maximum: Doubles
    mean: Doubles
    deviation: Doubles

    @classmethod
    def of(cls, matrix: Matrix, rows: Rows | None = None) -> "ColumnSummary":
        """Return that of some rows of a matrix, or of all."""
        return cls(len(matrix if rows is None else rows), *_core.summarise(matrix, rows))

    def joined(self, other: "ColumnSummary") -> "ColumnSummary":
        """Return that of both one's rows and the other's (Chan, Golub and LeVeque, 1979)."""
        share, shift = other.rows / (self.rows + other.rows), other.mean - self.mean
        variance = (1 - share) * (self.deviation**2 + share * shift**2) + share * other.deviation**2
        return ColumnSummary(
            self.rows + other.rows,
            np.minimum(self.minimum, other.minimum),
            np.maximum(self.maximum, other.maximum),
            self.mean + share * shift,
            np.sqrt(variance),
        )


def as_method(name: str, method: object) -> str | None:
    """Return the name of a scaling method, or None for no scaling."""
    return None if method is None else checks.choice(name, method, METHODS)


def checked(centre: ArrayLike, spread: ArrayLike, width: int, side: str) -> Scaling:
    """Return a read-only copy of a scaling, if it is valid for so many columns."""
    if np.shape(centre) == np.shape(spread) == (width,):
        parts = np.array([centre, spread], np.float64)
        parts.flags.writeable = False
        if np.isfinite(parts).all() and (parts[1] > 0).all():
            return Scaling(*parts)
    raise ValueError(
        f"The scaling of the {side} needs {width:,} finite centres, and as many spreads above 0."
    )


def _varies(minimum: Doubles, maximum: Doubles, share: float) -> np.ndarray:
    return maximum - minimum > share * np.maximum(np.abs(minimum), np.abs(maximum))


def fit(method: str, summary: ColumnSummary, activation: str | None = None) -> Scaling:
    """Return the scaling that gives these rows mean 0 and variance 1, or the range 0 to 1.

    Targets are put where the `activation` of the outputs can reach all of them.
    """
    _, minimum, maximum, mean, deviation = summary
    if method == "minmax" or activation in _BOUNDED:
        centre, spread = minimum, maximum - minimum
    elif activation:
        # Targets that are never negative keep predictions that are never negative.
        floor = minimum - _HEADROOM * deviation
        centre, spread = np.where(minimum >= 0, np.maximum(floor, 0), floor), deviation
    else:
        centre, spread = mean, deviation
    usable = _varies(minimum, maximum, _ROUNDING_NOISE) & (spread > 1e-150)
    return Scaling(centre, np.where(usable, spread, 1.0))


def check_targets(targets: Matrix, scaled_activation: str | None) -> None:
    """Refuse targets that no prediction could match. The activation is given if they are scaled."""
    if scaled_activation == "softmax":
        raise ValueError(
            "A softmax's outputs sum to 1, which scaled targets do not. Leave out scale_targets, "
            "and divide each row of the targets by its sum."
        )
    remedy = "Predictions are float32, with scale_targets too, so subtract a constant first."
    check_survives_float32(targets, "targets", remedy)


def check_survives_float32(matrix: Matrix, name: str, remedy: str) -> None:
    """Refuse a column whose differences would be lost when it is rounded to float32."""
    if matrix.dtype == np.float32:
        return
    minimum, maximum, _, _ = _core.summarise(matrix, None)
    erased = _varies(minimum, maximum, _ROUNDING_NOISE) & ~_varies(
        minimum, maximum, _FLOAT32_RESOLUTION
    )
    if erased.any():
        column = erased.argmax()
        raise ValueError(
            f"Column {column} of {name} runs from {minimum[column]:.15g} to "
            f"{maximum[column]:.15g}, and float32 erases differences so small beside its size. "
            + remedy
        )
