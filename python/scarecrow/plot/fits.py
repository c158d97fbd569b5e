"""A model of one or two inputs, drawn over its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from scarecrow._base.arrays import Doubles
from scarecrow.plot.drawing import axes, class_colours, class_legend, dots, plain
from scarecrow.plot.models import Inputs, as_labels, class_probabilities


def _span(values: Doubles, margin: float, steps: int) -> Doubles:
    low, high = np.nanmin(values), np.nanmax(values)
    room = margin * (high - low) if high > low else 1
    return np.linspace(low - room, high + room, steps, dtype=np.float64)


def fitted_curve(
    model: Any,
    x: Any,
    y: ArrayLike | None = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what a model of one input predicts, over a scatter of `x` and `y`.

    Leave `y` out to add another model's curve to the same axes.
    """
    inputs = Inputs(x, y)
    (values,) = inputs.numbers(1, "A curve")
    grid, ax = _span(values, 0, 200), axes(ax)
    if y is not None:
        dots(ax, values, np.asarray(y, np.float64).reshape(len(values)))
        ax.set(xlabel=plain(inputs.names[0]), ylabel=plain(getattr(y, "name", None) or "target"))
    colour = f"C{len(ax.lines) + 1}"
    predictions = model.predict(inputs.made_of([grid]))
    ax.plot(grid, predictions, colour, linewidth=2.5, label=label and plain(label))
    if label:
        ax.legend()
    return ax


def decision_boundary(
    model: Any,
    x: Any,
    y: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane of two inputs by the predicted class, paler where the model is unsure.

    Args:
        names: For a network's class indices, a name for each.
    """
    inputs = Inputs(x, y)
    across, up = inputs.numbers(2, "A decision boundary")
    grid = np.meshgrid(_span(across, 0.08, 100), _span(up, 0.08, 100))
    probabilities = class_probabilities(model, inputs.made_of([side.ravel() for side in grid]))
    classes = np.asarray(getattr(model, "classes_", range(probabilities.shape[1]))).tolist()
    if names is not None and len(names) != len(classes):
        raise ValueError(f"There are {len(names)} names for {len(classes)} classes.")
    colours, ax = class_colours(len(classes)), axes(ax)
    runner_up, best = np.sort(probabilities.clip(0, 1), axis=1)[:, -2:].T
    shades = np.column_stack(
        [colours[probabilities.argmax(axis=1)], 0.35 * np.sqrt(best - runner_up)]
    )
    extent = grid[0].min(), grid[0].max(), grid[1].min(), grid[1].max()
    image = shades.reshape(100, 100, 4)
    ax.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    colour_of, black = dict(zip(classes, colours, strict=True)), np.zeros(3)
    dots(ax, across, up, np.array([colour_of.get(each, black) for each in as_labels(y).tolist()]))
    class_legend(ax, classes if names is None else names)
    ax.set(xlabel=plain(inputs.names[0]), ylabel=plain(inputs.names[1]))
    return ax
