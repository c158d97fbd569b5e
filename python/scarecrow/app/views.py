"""What the page shows, as HTML."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from scarecrow import plot
from scarecrow._base.arrays import Doubles
from scarecrow.app.examples import COLOUR_COLUMNS
from scarecrow.app.training_run import TrainingRun
from scarecrow.estimators.table.model import TableModel
from scarecrow.plot.drawing import class_colours, class_legend, dots, plain
from scarecrow.workflow import plots
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.html import part
from scarecrow.workflow.scores import figure
from scarecrow.workflow.sheet import Sheet

_MAX_SHOWN_ROWS, _MAX_SHOWN_CELLS, _MAX_SHOWN_COLUMNS = 1500, 15_000, 30
_MAX_SCATTERED_LEVELS = 12
_SWATCHES = 24


def problem(message: object) -> str:
    """Return an error."""
    return part("remarks", [message], "problem")


def _shown(sheet: Sheet) -> tuple[list[str], int]:
    names = [*sheet.frame.columns][:_MAX_SHOWN_COLUMNS]
    return names, min(_MAX_SHOWN_ROWS, _MAX_SHOWN_CELLS // len(names))


def plain_table(sheet: Sheet) -> str:
    """Return the first rows, as the file has them."""
    names, count = _shown(sheet)
    rows = zip(*(sheet.frame.columns[name].texts(slice(count)) for name in names), strict=True)
    return part("data_table", names, [("", row) for row in rows], len(sheet.frame.lines))


def coloured_table(run: TrainingRun) -> str:
    """Return the first rows, each with its prediction, and in the colour of it."""
    data, (names, count) = run.data, _shown(run.data.sheet)
    rows = np.arange(min(count, len(data.y)))
    outputs = run.model.outputs_of(data.inputs.take(rows))
    names = [data.target, *(name for name in names if name != data.target)]
    sides = np.where(np.isin(rows, run.holdout.test), "validation", "training")
    columns = [
        predictions(run.model, outputs),
        *(data.sheet.frame.columns[name].texts(data.rows[rows]) for name in names),
        sides,
    ]
    styled = zip(_colours(data, outputs), zip(*columns, strict=True), strict=True)
    return part("data_table", ["prediction", *names, "used for"], list(styled), len(data.y))


def predictions(model: TableModel, outputs: Doubles) -> list[str]:
    """Return each row's number, or its class and how sure that is."""
    if not hasattr(model, "classes_"):
        return [figure(value) for value in outputs[:, 0].tolist()]
    labels = model.classes_[outputs.argmax(axis=1)]
    return [
        f"{label} ({probability:.0%})"
        for label, probability in zip(labels, outputs.max(axis=1), strict=True)
    ]


def _colours(data: Dataset, outputs: Doubles) -> list[str]:
    """Return a hue for the class, stronger when surer; or from blue to red for a number."""
    if data.classifies:
        classes = outputs.shape[1]
        hues, strengths = (
            class_colours(classes)[outputs.argmax(axis=1)],
            (classes * outputs.max(axis=1) - 1) / (classes - 1),
        )
    else:
        low, high = np.quantile(data.y, [0.02, 0.98])
        hues = colormaps["coolwarm"]((outputs[:, 0] - low) / (high - low or 1))[:, :3]
        strengths = np.ones(len(hues))
    return [
        f"rgba({red:.0f}, {green:.0f}, {blue:.0f}, {0.7 * strength:.2f})"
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
        if data.classifies:
            classes, labels = np.unique(data.y, return_inverse=True)
            dots(ax, places[0], places[1], class_colours(len(classes))[labels])
            class_legend(ax, classes.tolist())
        else:
            dots(ax, places[0], places[1], "C0" if data.target in (across, up) else data.y)
            if data.target not in (across, up):
                ax.figure.colorbar(ax.collections[0], label=plain(data.target))
        if places[0].dtype != np.float64 or data.sheet.kinds[across] == "category":
            ax.tick_params("x", labelrotation=30)

    return part("gallery", [plots.plot_image("Scatter", draw)])


def _spread_levels(axis: Any, values: NDArray[Any]) -> Doubles:
    levels, places = np.unique(values.astype(str), return_inverse=True)
    if len(levels) <= _MAX_SCATTERED_LEVELS:
        axis.set_ticks(range(len(levels)), [plain(level, 14) for level in levels])
    return places + np.random.default_rng(ord(axis.axis_name)).uniform(-0.25, 0.25, len(places))


def progress(run: TrainingRun) -> str:
    """Return the curves so far, and the model as it is."""

    def curves(score: str, ax: Axes) -> None:
        history = {name: run.history[name] for name in (score, f"val_{score}")}
        plot.training_curves(history, score, ax=ax).set(xlabel=run.unit, xlim=(0, run.total + 0.5))

    data, model, rows = run.data, run.model, run.holdout.test[:2000]
    drawn = [
        plots.plot_image("Loss", partial(curves, "loss")),
        plots.plot_image("Accuracy" if data.classifies else "R²", partial(curves, run.score)),
        plots.fit_plot(data, model)
        or plots.result_plot(data, model, rows, model.outputs_of(data.inputs.take(rows))),
    ]
    return part("gallery", drawn) + _swatches(run)


def _swatches(run: TrainingRun) -> str:
    """Return, for a table of colours, the network's choice of text beside the formula's."""
    data, rows = run.data, run.holdout.test[:_SWATCHES]
    if [data.kinds.get(name) for name in COLOUR_COLUMNS] != ["number"] * 3 or set(data.y) != {
        "black",
        "white",
    }:
        return ""
    colours = np.nan_to_num([data.inputs[name][rows] for name in COLOUR_COLUMNS]).T.clip(0, 255)
    chosen = run.model.classes_[run.model.outputs_of(data.inputs.take(rows)).argmax(axis=1)]
    return part("swatches", zip(colours.astype(int).tolist(), chosen, data.y[rows], strict=True))


def status(run: TrainingRun, state: str) -> str:
    """Return a line on how far the run is."""
    text = f"{state}: {run.unit} {run.done:,}"
    if run.design:
        text += f" of {run.total:,}"
    else:
        text += f", {len(run.model.networks_)} networks"
    if run.done:
        name = "accuracy" if run.data.classifies else "R²"
        text += f". Validation {name}: {run.history['val_' + run.score][-1]:.3f}"
    return part("remarks", [text], "status")
