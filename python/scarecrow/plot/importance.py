"""Permutation importance: how much a model relies on each column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow.plot.drawing import axes, plain
from scarecrow.plot.models import Inputs


def permutation_importance(
    model: Any,
    x: Any,
    y: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    repeats: int = 5,
    most: int = 15,
    seed: int | None = 0,
    time_limit: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how far the loss rises when each column is shuffled. Use rows that were held out.

    Columns that stand in for each other share their worth, and so each looks smaller. Of a table
    model with over `4 * most` columns, groups are shuffled first, and the best are taken apart.

    Args:
        names: For the columns, in place of `x`'s own.
        repeats: How many shuffles each bar is the mean of. Its whisker is their deviation.
        most: How many of the longest bars to draw.
        time_limit: For a table model, about how many seconds to take, by using fewer rows.
    """
    inputs, random = Inputs(x, y), np.random.default_rng(seed)
    names = inputs.names if names is None else list(names)
    if len(names) != len(inputs.names):
        raise ValueError(f"There are {len(names)} names for {len(inputs.names)} columns.")
    checks.integer("repeats", repeats, 1)
    checks.integer("most", most, 1)
    if hasattr(model, "schema_"):
        from scarecrow.estimators.table.importance import rises_in_loss

        limit = np.inf if time_limit is None else checks.real("time_limit", time_limit, above=0)
        title, found = rises_in_loss(model, x, y, repeats, most, limit, random)
        # Columns go by name, as they do in `predict`.
        known = [*model.schema_.fields]
        by_name = model.schema_.named and {*found} <= {*map(str, inputs.names)}
        order = [*map(str, inputs.names)] if by_name else known
        measured = [at for at, name in enumerate(order) if name in found]
        names = [names[at] for at in measured]
        rises = np.array([found[order[at]] for at in measured])
    else:
        title, loss = _loss(model, y)
        orders = [random.permutation(inputs.rows) for _ in range(repeats)]
        losses = [[loss(inputs.reordered(at, each)) for each in orders] for at in range(len(names))]
        rises = np.array(losses) - loss(inputs.reordered(0, np.arange(inputs.rows)))
    rises = rises.reshape(-1, repeats)
    shown = np.argsort(-rises.mean(axis=1), kind="stable")[:most][::-1]
    ax = axes(ax)
    ax.barh(
        range(len(shown)), rises[shown].mean(axis=1), xerr=rises[shown].std(axis=1), ecolor="grey"
    )
    ax.set_yticks(range(len(shown)), [plain(names[each], 24) for each in shown])
    ax.locator_params("x", nbins=4)
    ax.set_xlabel(f"rise in {title} when shuffled")
    return ax


def _loss(model: Any, y: Any) -> tuple[str, Callable[[Any], float]]:
    if hasattr(model, "evaluate"):
        return "loss", lambda x: model.evaluate(x, y)["loss"]
    truth = np.asarray(y)
    if not hasattr(model, "predict_proba"):
        return "RMSE", lambda x: np.sqrt(
            np.mean((model.predict(x).reshape(truth.shape) - truth) ** 2)
        )
    if truth.size != len(truth):
        raise ValueError("Importance needs one class a row.")
    is_true = truth.reshape(-1, 1) == model.classes_
    return (
        "log loss",
        lambda x: -np.log(np.maximum((model.predict_proba(x) * is_true).sum(axis=1), 1e-15)).mean(),
    )
