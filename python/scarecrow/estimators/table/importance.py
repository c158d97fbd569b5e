"""Permutation importance for a table model, which encodes its rows only once."""

import math
import time
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base.arrays import Doubles, Floats
from scarecrow.estimators.table import labels
from scarecrow.estimators.table.model import TableModel
from scarecrow.estimators.table.reading import read_new_rows
from scarecrow.table_model.amounts import exposures_of

_BATCH_CELLS = 2**21
_MIN_ROWS = 10


def rises_in_loss(
    model: TableModel,
    X: Any,
    y: ArrayLike,
    repeats: int,
    wanted: int,
    seconds: float,
    random: np.random.Generator,
) -> tuple[str, dict[str, Doubles]]:
    """Return the loss's name, and how far each shuffle of a column raises it.

    A prediction costs in proportion to the columns, so shuffling each would be quadratic. A wide
    table is therefore screened by group testing, for at least the `wanted` best columns.
    """
    deadline, columns = time.monotonic() + seconds, read_new_rows(X, model.schema_, "The model")
    x, exposures = model.transform(columns), exposures_of(columns, None)
    classes, positions = getattr(model, "classes_", None), model.schema_.positions
    truth = np.asarray(y, np.float64) if classes is None else labels.positions(classes, y)
    if len(truth) != len(x):
        raise ValueError(f"y has {len(truth):,} rows, but x has {len(x):,}.")

    def losses(tables: Floats) -> Doubles:
        count, rows, inputs = tables.shape
        outputs = model.outputs_for(tables.reshape(-1, inputs)).reshape(count, rows, -1)
        if classes is None:
            outputs = outputs * exposures[:, None]
            return np.asarray(np.sqrt(((outputs - truth.reshape(rows, -1)) ** 2).mean(axis=(1, 2))))
        right = outputs[:, np.arange(rows), truth] * (truth >= 0)
        return np.asarray(-np.log(np.maximum(right, 1e-15)).mean(axis=1))

    def rises(groups: list[list[str]]) -> Doubles:
        order, found = random.permutation(len(x)), []
        size = max(_BATCH_CELLS // (len(x) * max(x.shape[1], len(model.baseline_))), 1)
        for start in range(0, len(groups), size):
            batch = groups[start : start + size]
            tables = np.repeat(x[None], len(batch), axis=0)
            for table, group in zip(tables, batch, strict=True):
                shuffled = [at for name in group for at in positions[name]]
                table[:, shuffled] = x[:, shuffled][order]
            found.append(losses(tables))
        return np.concatenate([[], *found]) - losses(x[None])

    names, width = [*positions], 4 * wanted
    if math.isfinite(seconds):
        rounds = math.ceil(math.log(max(len(names) / width, 1), 4))
        passes = min(len(names), width) * (rounds + repeats) + rounds + repeats
        sample = np.resize(x, (min(_BATCH_CELLS // 8 // x.shape[1] + 1, 500), x.shape[1]))
        start = time.monotonic()
        model.outputs_for(sample)
        now = time.monotonic()
        affordable = 0.7 * (deadline - now) / max(now - start, 1e-9) * len(sample) / passes
        kept = random.permutation(len(x))[: max(int(affordable), _MIN_ROWS)]
        x, truth, exposures = x[kept], truth[kept], exposures[kept]
    while len(names) > width:
        groups = [names[first::width] for first in range(width)]
        # A quarter of the groups go on, or more if their columns will fit into the last round.
        count = max(wanted, width // len(groups[0]))
        names = [*chain(*(groups[at] for at in np.argsort(-rises(groups), kind="stable")[:count]))]
    singles = np.array([rises([[name] for name in names]) for _ in range(repeats)])
    return "RMSE" if classes is None else "log loss", dict(zip(names, singles.T, strict=True))
