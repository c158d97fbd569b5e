"""Finding rows that were copied, as by oversampling."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Rows


def duplicate_groups(columns: Iterable[NDArray[Any]], numbers: int) -> Rows | None:
    """Return a group number for each row, shared by its copies; or None if few rows are copies.

    A copy on the other side of a split would make memorising look like learning. Rows may also be
    equal by chance, but hardly so in two columns of many different values.

    Args:
        numbers: How many of the columns, from the first, hold numbers.
    """
    keys, counts = np.zeros(1, np.int64), []
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        kinds, keys = np.unique(keys * len(values) + codes, return_inverse=True)
        if len(kinds) > 0.98 * len(keys):
            return None
        counts.append(len(values))
    rich = sum(count > max(len(kinds) / 2, 20) for count in counts[:numbers])
    return keys if rich >= 2 else None
