"""Knowledge distillation (Hinton and others, 2015): one network that imitates an ensemble."""

import numpy as np

from scarecrow._base.arrays import Floats
from scarecrow.estimators.table.recipes import Recipe
from scarecrow.estimators.table.stopping import train_whole
from scarecrow.model.network import Sequential
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.tabular.schema import Columns, Layout, Schema

_STUDENT = Recipe("distilled", waves=16, frequencies=(0.1, 5), input_dropout=0, decay=0.003)
# The first that is close enough to the ensemble is kept.
STUDENTS = (
    _STUDENT._replace(width=32, waves=6, frequencies=(0.1, 2)),
    _STUDENT._replace(width=64),
    _STUDENT._replace(width=128, epochs=30),
)
TOLERANCES = 3  # how close, in multiples of what pruning may add to the loss
_COPIES, _MIN_ROWS, _MAX_CELLS = 8, 30_000, 20_000_000
_MAX_SWAPPED = 0.4
CHECKED_ROWS = 2000  # the last synthetic ones, which a student does not learn from


def synthetic_rows(schema: Schema, columns: Columns, seed: int) -> Floats:
    """Return the matrix of the rows, and of copies in which some cells come from another row.

    The rows alone would show the ensemble only where it has fitted their noise.
    """
    random, rows = np.random.default_rng(seed), len(columns.lines)
    count = max(min(max(_COPIES * rows, _MIN_ROWS), _MAX_CELLS // schema.layout.inputs), rows)
    count += CHECKED_ROWS
    own, other = np.arange(count) % rows, random.integers(rows, size=count)
    probabilities = random.uniform(0, _MAX_SWAPPED, count) * (np.arange(count) >= rows)
    mixed = {
        name: values[np.where(random.random(count) < probabilities, other, own)]
        for name, values in columns.items()
    }
    return schema.encode(Columns(mixed, schema, own, columns.place))


def distilled(recipe: Recipe, executor: Executor, layout: Layout, seed: int) -> Sequential:
    """Return a network that has learned the executor's targets, which are an ensemble's outputs."""
    rows, outputs = executor.shared.y.shape
    net = recipe.network(layout, outputs, seed)
    trainer = recipe.trainer(rows, recipe.epochs, "mse", seed)
    train_whole(executor, [Job(net, trainer)], lambda _: None)
    return net
