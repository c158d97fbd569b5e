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


class Scaling(NamedTuple):
    """The network sees (value - centre) / spread. Both are [columns], in float64."""

    centre: Doubles
    spread: Doubles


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


def fit(method: str, matrix: Matrix, rows: Rows | None) -> Scaling:
    """Return the scaling that gives these rows mean 0 and variance 1, or the range 0 to 1."""
    minimum, maximum, mean, deviation = _core.summarise(matrix, rows)
    centre, spread = (mean, deviation) if method == "standard" else (minimum, maximum - minimum)
    usable = _varies(minimum, maximum, _ROUNDING_NOISE) & (spread > 1e-150)
    return Scaling(centre, np.where(usable, spread, 1.0))


def check_survives_float32(matrix: Matrix, name: str) -> None:
    """Refuse an unscaled column whose differences would be lost when it is rounded to float32."""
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
            f'Give the network scale_{name}="standard", or subtract the mean first.'
        )
