"""A network's built-in scaling of its inputs or targets."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from scarecrow import _core, checks
from scarecrow.arrays import Doubles, Rows, Table

METHODS = ("standard", "minmax")

# A column that varies by less than this share of its size differs only by float64's own rounding,
# as 0.1 + 0.2 does from 0.3.
_ROUNDING_NOISE = 2.0**-48
# Below this share, float32 leaves a column some sixteen distinct values or fewer.
_FLOAT32_BLUR = 2.0**-20


class Scaling(NamedTuple):
    """The network sees (value - centre) / spread. Both are [columns], in float64."""

    centre: Doubles
    spread: Doubles


def as_method(name: str, method: object) -> str | None:
    """Return the name of a scaling method, or None for no scaling."""
    return None if method is None else checks.choice(name, method, METHODS)


def _varies(lowest: Doubles, highest: Doubles, share: float) -> np.ndarray:
    return highest - lowest > share * np.maximum(np.abs(lowest), np.abs(highest))


def fit(method: str, table: Table, rows: Rows | None) -> Scaling:
    """Return the scaling that gives these rows mean 0 and variance 1, or the range 0 to 1."""
    lowest, highest, mean, deviation = _core.summarise(table, rows)
    centre, spread = (mean, deviation) if method == "standard" else (lowest, highest - lowest)
    usable = _varies(lowest, highest, _ROUNDING_NOISE) & (spread > 1e-150)
    return Scaling(centre, np.where(usable, spread, 1.0))


def check_survives_float32(table: Table, name: str) -> None:
    """Refuse an unscaled column whose differences would be lost when it is rounded to float32."""
    if table.dtype == np.float32:
        return
    lowest, highest, _, _ = _core.summarise(table, None)
    erased = _varies(lowest, highest, _ROUNDING_NOISE) & ~_varies(lowest, highest, _FLOAT32_BLUR)
    if erased.any():
        column = erased.argmax()
        raise ValueError(
            f"Column {column} of {name} runs from {lowest[column]:.15g} to {highest[column]:.15g}, "
            f"and float32 erases differences so small beside its size. Give the network "
            f'scale_{name}="standard", or subtract the mean first.'
        )
