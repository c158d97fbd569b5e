"""The plots of a report or a page, each as an image that a browser needs no file for."""

import base64
import io
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scarecrow import plot
from scarecrow._base.arrays import Doubles, Rows
from scarecrow.estimators.table.model import TableModel
from scarecrow.plot.drawing import plain
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.training import Outcome

# The browser draws the text, since it has fonts for every script.
_STYLE: Any = {"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}
_DRAWING = threading.Lock()  # Matplotlib's settings are global
_MAX_IMPORTANCE_CELLS = 40_000
_AXIS_CHARACTERS = 36  # about as many as fit along a plot's foot


class Image(NamedTuple):
    """A title, and a `data:` address."""

    title: str
    address: str


def plot_image(title: str, draw: Callable[[Axes], object]) -> Image:
    """Return what `draw` puts on some axes."""
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, file = Figure((4.2, 3.15), layout="constrained"), io.BytesIO()
        draw(ax := figure.subplots())
        _thin_ticks(ax)
        figure.savefig(file, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date"]))
    return Image(title, "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode())


def _thin_ticks(ax: Axes) -> None:
    """Keep long numbers apart. Matplotlib spaces its ticks for labels of about four digits."""
    if isinstance(locator := ax.xaxis.get_major_locator(), MaxNLocator):
        longest = max((len(label.get_text()) for label in ax.get_xticklabels()), default=0)
        if longest > 4:
            locator.set_params(nbins=max(_AXIS_CHARACTERS // (longest + 2), 2))


def fit_plot(data: Dataset, model: TableModel) -> Image | None:
    """Return the model itself over the rows, if it has few enough inputs to be drawn."""
    if set(data.kinds.values()) - {"number", "ignored"} or len(data.inputs) != 1 + data.classifies:
        return None
    if not data.classifies and len(model.baseline_) > 1:  # several quantiles
        return None
    if data.classifies:
        return plot_image(
            "Decision boundary",
            lambda ax: plot.decision_boundary(model, data.inputs, data.y, ax=ax),
        )
    return plot_image(
        "Fitted curve",
        lambda ax: plot.fitted_curve(model, data.inputs, data.y, ax=ax).set_ylabel(
            plain(data.target)
        ),
    )


def result_plot(data: Dataset, model: TableModel, rows: Rows, outputs: Doubles) -> Image:
    """Return the predictions for some rows against the truth."""
    if data.classifies:
        predicted = model.classes_[outputs.argmax(axis=1)]
        return plot_image(
            "Confusion matrix", lambda ax: plot.confusion_matrix(data.y[rows], predicted, ax=ax)
        )
    middle = outputs[:, outputs.shape[1] // 2]  # of several quantiles
    return plot_image(
        "Predicted against actual",
        lambda ax: plot.predicted_against_actual(data.y[rows], middle, ax=ax),
    )


def importance_plot(outcome: Outcome, seconds: float) -> Image:
    """Return what each column is worth on the test rows, measured within about so long."""
    data, test = outcome.data, outcome.holdout.test
    count = max(_MAX_IMPORTANCE_CELLS // len(data.inputs), 50)
    rows = np.random.default_rng(0).permutation(test)[:count]
    limit = max(seconds, 1e-3) if seconds < np.inf else None
    return plot_image(
        "What each column is worth",
        lambda ax: plot.permutation_importance(
            outcome.model, data.inputs.take(rows), data.y[rows], repeats=3, time_limit=limit, ax=ax
        ),
    )
