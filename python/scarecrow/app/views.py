"""What the page shows, as HTML."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from scarecrow import plot
from scarecrow.app.examples import COLOUR_COLUMNS
from scarecrow.app.lesson import Lesson
from scarecrow.arrays import Doubles
from scarecrow.estimators.table.model import TableModel
from scarecrow.plot.drawing import class_colours, class_legend, dots, plain
from scarecrow.study import pictures
from scarecrow.study.dataset import Dataset
from scarecrow.study.html import part
from scarecrow.study.scores import figure, outputs_of
from scarecrow.study.sheet import Sheet

_MOST_SHOWN_ROWS, _MOST_SHOWN_CELLS, _MOST_SHOWN_COLUMNS = 1500, 15_000, 30
_MOST_SCATTERED_LEVELS = 12
_SWATCHES = 24


def problem(message: object) -> str:
    """Return an error."""
    return part("remarks", [message], "problem")


def _shown(sheet: Sheet) -> tuple[list[str], int]:
    names = [*sheet.texts][:_MOST_SHOWN_COLUMNS]
    return names, min(_MOST_SHOWN_ROWS, _MOST_SHOWN_CELLS // len(names))


def plain_table(sheet: Sheet) -> str:
    """Return the first rows, as the file has them."""
    names, count = _shown(sheet)
    rows = zip(*(sheet.texts[name][:count] for name in names), strict=True)
    return part("data_table", names, [("", row) for row in rows], len(sheet.lines))


def coloured_table(lesson: Lesson) -> str:
    """Return the first rows, each with its prediction, and in the colour of it."""
    data, (names, count) = lesson.data, _shown(lesson.data.sheet)
    rows = np.arange(min(count, len(data.y)))
    outputs = outputs_of(lesson.model, data.take(rows))
    names = [data.target, *(name for name in names if name != data.target)]
    sides = np.where(np.isin(rows, lesson.division.test), "validation", "training")
    columns = [
        predictions(lesson.model, outputs),
        *(data.sheet.texts[name][data.rows[rows]] for name in names),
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
        f"{label} ({chance:.0%})" for label, chance in zip(labels, outputs.max(axis=1), strict=True)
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

    return part("gallery", [pictures.picture("Scatter", draw)])


def _spread_levels(axis: Any, values: NDArray[Any]) -> Doubles:
    levels, places = np.unique(values.astype(str), return_inverse=True)
    if len(levels) <= _MOST_SCATTERED_LEVELS:
        axis.set_ticks(range(len(levels)), [plain(level, 14) for level in levels])
    return places + np.random.default_rng(ord(axis.axis_name)).uniform(-0.25, 0.25, len(places))


def progress(lesson: Lesson) -> str:
    """Return the curves so far, and the model as it is."""

    def curves(score: str, ax: Axes) -> None:
        history = {name: lesson.history[name] for name in (score, f"val_{score}")}
        plot.training_curves(history, score, ax=ax).set(
            xlabel=lesson.unit, xlim=(0, lesson.total + 0.5)
        )

    data, model, rows = lesson.data, lesson.model, lesson.division.test[:2000]
    drawn = [
        pictures.picture("Loss", partial(curves, "loss")),
        pictures.picture("Accuracy" if data.classifies else "R²", partial(curves, lesson.score)),
        pictures.fit_picture(data, model)
        or pictures.result_picture(data, model, rows, outputs_of(model, data.take(rows))),
    ]
    return part("gallery", drawn) + _swatches(lesson)


def _swatches(lesson: Lesson) -> str:
    """Return, for a table of colours, the network's choice of text beside the formula's."""
    data, rows = lesson.data, lesson.division.test[:_SWATCHES]
    if [data.kinds.get(name) for name in COLOUR_COLUMNS] != ["number"] * 3 or set(data.y) != {
        "black",
        "white",
    }:
        return ""
    colours = np.nan_to_num([data.inputs[name][rows] for name in COLOUR_COLUMNS]).T.clip(0, 255)
    chosen = lesson.model.classes_[outputs_of(lesson.model, data.take(rows)).argmax(axis=1)]
    return part("swatches", zip(colours.astype(int).tolist(), chosen, data.y[rows], strict=True))


def status(lesson: Lesson, state: str) -> str:
    """Return a line on how far the run is."""
    text = f"{state}: {lesson.unit} {lesson.done:,}"
    if lesson.design:
        text += f" of {lesson.total:,}"
    else:
        text += f", {len(lesson.model.networks_)} networks"
    if lesson.done:
        name = "accuracy" if lesson.data.classifies else "R²"
        text += f". Validation {name}: {lesson.history['val_' + lesson.score][-1]:.3f}"
    return part("remarks", [text], "status")
