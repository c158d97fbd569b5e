"""Knowledge distillation (Hinton and others, 2015): one network that imitates an ensemble."""

import numpy as np

from scarecrow._base.arrays import Floats
from scarecrow.estimators.table.recipes import Recipe
from scarecrow.estimators.table.stopping import train_whole
from scarecrow.model.network import Sequential
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.tabular.schema import Columns, Layout, Schema

STUDENT = Recipe("distilled", 96, waves=16, frequencies=(0.1, 5), input_dropout=0, decay=0.003)
_COPIES, _MIN_ROWS, _MAX_CELLS = 8, 30_000, 20_000_000
_MAX_SWAPPED = 0.4


def synthetic_rows(schema: Schema, columns: Columns, seed: int) -> Floats:
    """Return the matrix of the rows, and of copies in which some cells come from another row.

    The rows alone would show the ensemble only where it has fitted their noise.
    """
    random, rows = np.random.default_rng(seed), len(columns.lines)
    if not rows:
        raise ValueError("X has no rows to distill on.")
    count = max(min(max(_COPIES * rows, _MIN_ROWS), _MAX_CELLS // schema.layout.inputs), rows)
    own, other = np.arange(count) % rows, random.integers(rows, size=count)
    chances = random.uniform(0, _MAX_SWAPPED, count) * (np.arange(count) >= rows)
    mixed = {
        name: values[np.where(random.random(count) < chances, other, own)]
        for name, values in columns.items()
    }
    return schema.encode(Columns(mixed, schema, own, columns.unit))


def distilled(executor: Executor, layout: Layout, seed: int) -> Sequential:
    """Return a network that has learned the executor's targets, which are an ensemble's outputs."""
    rows, outputs = executor.shared.y.shape
    net = STUDENT.network(layout, outputs, seed)
    trainer = STUDENT.trainer(rows, STUDENT.epochs, "mse", seed)
    train_whole(executor, [Job(net, trainer)], lambda _: None)
    return net
