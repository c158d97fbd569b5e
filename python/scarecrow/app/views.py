"""The page's tables and plots, as HTML."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import NDArray

from scarecrow import plot
from scarecrow._base import checks
from scarecrow._base.arrays import Doubles
from scarecrow.app.examples import COLOUR_COLUMNS
from scarecrow.app.html import part
from scarecrow.app.training_run import MAX_SCORED_ROWS, TrainingRun
from scarecrow.app.wording import rounded
from scarecrow.plot.drawing import class_colours, class_legend, dots, plain
from scarecrow.workflow import plots
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.sheet import Sheet

_MAX_SHOWN_ROWS, _MAX_SHOWN_CELLS, _MAX_SHOWN_COLUMNS = 1500, 15_000, 30
_MAX_SCATTERED_LEVELS = 12
_SWATCHES = 24
_MAX_KEYED_CLASSES = 10  # as many as there are hues
_BLUE, _RED = (0.15, 0.45, 0.95), (0.9, 0.27, 0.2)
_MAX_OPACITY = 0.5  # so that both dark and light text stay readable


def _shown(sheet: Sheet) -> tuple[list[str], int]:
    names = [*sheet.frame.columns][:_MAX_SHOWN_COLUMNS]
    return names, min(_MAX_SHOWN_ROWS, _MAX_SHOWN_CELLS // len(names))


def plain_table(sheet: Sheet) -> str:
    """Return the first rows, as the file has them."""
    names, count = _shown(sheet)
    rows = zip(*(sheet.frame.columns[name].texts(slice(count)) for name in names), strict=True)
    return part("data_table", names, [("none", row) for row in rows], len(sheet.frame.lines))


def coloured_table(run: TrainingRun) -> str:
    """Return the first rows, each with its prediction, and in the colour of it."""
    data, (names, count) = run.data, _shown(run.data.sheet)
    rows = np.arange(min(count, len(data.y)))
    outputs = run.outputs(rows)
    names = [data.target, *(name for name in names if name != data.target)]
    sides = np.where(np.isin(rows, run.holdout.test), "validation", "training")
    columns = [
        _predictions(run, outputs),
        *(data.sheet.frame.columns[name].texts(data.rows[rows]) for name in names),
        sides,
    ]
    colours, key = (
        _class_colours(run, outputs) if data.classifies else _number_colours(run, outputs)
    )
    styled = list(zip(colours, zip(*columns, strict=True), strict=True))
    return key + part("data_table", ["prediction", *names, "used for"], styled, len(data.y))


def _predictions(run: TrainingRun, outputs: Doubles) -> list[str]:
    """Return each row's number, or its class and that class's probability."""
    if not run.data.classifies:
        return rounded(outputs[:, 0].tolist(), run.error)
    labels = run.model.classes_[outputs.argmax(axis=1)]
    return [
        f"{label} ({probability:.0%})"
        for label, probability in zip(labels, outputs.max(axis=1), strict=True)
    ]


def _class_colours(run: TrainingRun, outputs: Doubles) -> tuple[list[str], str]:
    """Return each row's colour, a hue for its class that is stronger when surer, and the key."""
    count = outputs.shape[1]
    hues, strengths = class_colours(count), (count * outputs.max(axis=1) - 1) / (count - 1)
    key = [*zip(_rgba(hues, np.ones(count)), run.model.classes_, strict=True)]
    remark = "Fainter is less sure."
    if count > _MAX_KEYED_CLASSES:
        remark += " Further classes reuse the hues."
    colours = _rgba(hues[outputs.argmax(axis=1)], strengths)
    return colours, part("key", key[:_MAX_KEYED_CLASSES], remark)


def _number_colours(run: TrainingRun, outputs: Doubles) -> tuple[list[str], str]:
    """Return each row's colour, from blue for a low prediction to red for a high, and the key."""
    low, high = np.quantile(run.data.y, [0.02, 0.98])

    def colours(values: Doubles) -> list[str]:
        signed = (2 * (values - low) / (high - low or 1) - 1).clip(-1, 1)
        return _rgba(np.where(signed[:, None] < 0, _BLUE, _RED), abs(signed))

    marks = np.linspace(low, high, 5)
    key = zip(colours(marks), rounded(marks.tolist(), (high - low) / 4), strict=True)
    return colours(outputs[:, 0]), part("key", key, "")


def _rgba(hues: Doubles, strengths: Doubles) -> list[str]:
    return [
        f"rgba({red:.0f}, {green:.0f}, {blue:.0f}, {_MAX_OPACITY * strength:.3f})"
        for (red, green, blue), strength in zip(
            (255 * hues).tolist(), strengths.tolist(), strict=True
        )
    ]


def scatter(data: Dataset, across: str, up: str) -> str:
    """Return two columns against each other, coloured by the target."""

    def draw(ax: Axes) -> None:
        places = []
        for axis, name in ((ax.xaxis, across), (ax.yaxis, up)):
            values = data.sheet.values[name][data.rows]
            places.append(_spread_levels(axis, values) if values.dtype == object else values)
            axis.set_label_text(plain(name))
            if values.dtype.kind == "M":
                _label_dates(axis)
        if data.classifies:
            classes, labels = np.unique(data.y, return_inverse=True)
            dots(ax, places[0], places[1], class_colours(len(classes))[labels])
            class_legend(ax, classes.tolist())
        else:
            dots(ax, places[0], places[1], "C0" if data.target in (across, up) else data.y)
            if data.target not in (across, up):
                ax.figure.colorbar(ax.collections[0], label=plain(data.target))
        if data.sheet.kinds[across] in ("category", "text"):
            for label in ax.get_xticklabels():
                label.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")

    try:
        return part("plots", [plots.plot_image("Scatter", draw)])
    except (ValueError, OverflowError) as error:
        return part("remarks", [f"These columns cannot be plotted: {error}"], "note")


def _label_dates(axis: Any) -> None:
    """Use few and short labels, since whole dates collide."""
    locator = AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _spread_levels(axis: Any, values: NDArray[Any]) -> Doubles:
    levels, places = np.unique(values.astype(str), return_inverse=True)
    if len(levels) <= _MAX_SCATTERED_LEVELS:
        axis.set_ticks(range(len(levels)), [plain(level, 14) for level in levels])
    else:
        axis.set_ticks([])
    return places + np.random.default_rng(ord(axis.axis_name)).uniform(-0.25, 0.25, len(places))


def progress(run: TrainingRun) -> str:
    """Return the curves so far, and the model as it is."""

    def curves(score: str, ax: Axes) -> None:
        history = {name: run.history[name] for name in (score, f"val_{score}")}
        plot.training_curves(history, score, ax=ax)
        ax.set(xlabel=run.unit, ylabel=score.replace("r2", "R²"), xlim=(0, run.total + 0.5))
        ax.legend(loc="best")  # an ensemble's curves are flat, and may pass through any corner

    data, model, rows = run.data, run.model, run.holdout.test[:MAX_SCORED_ROWS]
    fit = None
    with suppress(ValueError):  # a model is worth having even if its inputs are too large to plot
        fit = plots.fit_plot(data, model)
    drawn = [
        plots.plot_image("Loss", partial(curves, "loss")),
        plots.plot_image("Accuracy" if data.classifies else "R²", partial(curves, run.score)),
        fit or plots.result_plot(data, model, rows, run.outputs(rows)),
    ]
    return part("plots", drawn) + _swatches(run)


def _swatches(run: TrainingRun) -> str:
    """Return, for a table of colours, the network's choice of text beside the formula's."""
    data, rows = run.data, run.holdout.test[:_SWATCHES]
    has_colours = all(data.kinds.get(name) == "number" for name in COLOUR_COLUMNS)
    if not has_colours or set(data.y) != {"black", "white"}:
        return ""
    colours = np.nan_to_num([data.inputs[name][rows] for name in COLOUR_COLUMNS]).T.clip(0, 255)
    chosen = run.model.classes_[run.outputs(rows).argmax(axis=1)]
    return part("swatches", zip(colours.astype(int).tolist(), chosen, data.y[rows], strict=True))


def status(run: TrainingRun, state: str, score: float | None) -> str:
    """Return a line on how far the run is, with any validation score."""
    text = f"{state}: {run.unit} {run.done:,}"
    if run.design:
        text += f" of {run.total:,}"
    else:
        text += f", {checks.plural(len(run.model.networks_), 'network')}"
    if score is not None:
        name = "accuracy" if run.data.classifies else "R²"
        text += f". Validation {name}: {score:.3f}"
    return text
