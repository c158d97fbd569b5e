"""The form that predicts one row. Its text is read by the model's schema, as a file's would be."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from scarecrow._base import checks
from scarecrow.app.choices import Choices
from scarecrow.app.html import part
from scarecrow.app.training_run import TrainingRun
from scarecrow.app.wording import for_the_page, rounded
from scarecrow.table_model.amounts import FittedRegressor
from scarecrow.table_model.background import MAX_COLUMNS
from scarecrow.tabular.cells import is_missing
from scarecrow.tabular.encoders import Category
from scarecrow.tabular.schema import Columns
from scarecrow.workflow.applying import read_record

_LEVEL = 0.9
_MAX_SUGGESTIONS, _MAX_CLASSES, _MAX_EFFECTS = 500, 5, 8

Formatter: TypeAlias = Callable[[Iterable[float]], list[str]]


class Effect(NamedTuple):
    """A column's Shapley value: as text, and as a signed share of the largest."""

    column: str
    text: str
    share: float


def record_of(run: TrainingRun, choices: Choices) -> dict[str, str]:
    """Return every input's text: what was typed, or else the table's first row."""
    data = run.data
    return {
        name: choices.get(f"cell:{name}", data.sheet.frame.columns[name].texts(data.rows[:1])[0])
        for name in data.inputs
    }


def fields(run: TrainingRun, record: dict[str, str]) -> str:
    """Return a field for each input. A category's suggests its levels."""
    levels = {
        name: sorted(filter(None, encoder.levels[:_MAX_SUGGESTIONS]))
        for name, encoder in run.model.schema_.encoders.items()
        if isinstance(encoder, Category)
    }
    return part("form", record, run.data.kinds, levels)


def answer(run: TrainingRun, record: dict[str, str]) -> str:
    """Return a record's prediction, with its uncertainty, its explanation and any notes."""
    if not any(map(str.strip, record.values())):  # as `scarecrow predict` skips an empty row
        return part("remarks", ["Fill in at least one field."], "note")
    try:
        columns, notes = read_record(run.model.schema_, record)
    except ValueError as error:
        return part("remarks", [for_the_page(error)], "problem")
    if missing := [name for name, values in columns.items() if is_missing(values)[0]]:
        notes.insert(0, f"Taken as missing: {checks.quoted(missing, 10)}.")
    outputs = run.model.outputs_of(columns)[0]
    if isinstance(run.model, FittedRegressor):
        texts: Formatter = partial(rounded, error=run.error)
        (prediction,), uncertainty = texts(outputs), _interval(run.model, columns, texts)
    else:
        texts = _percentages
        labels, likeliest = run.model.classes_, np.argsort(-outputs, kind="stable")[:_MAX_CLASSES]
        prediction = str(labels[likeliest[0]])
        uncertainty = ", ".join(map("{} {}".format, labels[likeliest], texts(outputs[likeliest])))
    shown = part("answer", run.data.target, prediction, uncertainty, [*map(for_the_page, notes)])
    return shown + _explanation(run, columns, int(outputs.argmax()), texts)


def _percentages(probabilities: Iterable[float]) -> list[str]:
    return [f"{each:z.1%}" for each in probabilities]


def _interval(model: FittedRegressor, columns: Columns, texts: Formatter) -> str:
    try:
        low, high = texts(model.intervals_of(columns, _LEVEL)[0, 0])
    except ValueError:
        return f"There are too few rows for a {_LEVEL:.0%} interval."
    return f"{_LEVEL:.0%} interval: {low} to {high}"


def _explanation(run: TrainingRun, columns: Columns, output: int, texts: Formatter) -> str:
    """Return the largest Shapley values of one output, and the sum of the others."""
    if len(columns) > MAX_COLUMNS:
        return part("remarks", [f"Explanations take at most {MAX_COLUMNS:,} columns."], "note")
    found = run.model.explanation_of(columns)
    values = found.values[0, :, output]
    largest, others = np.split(np.argsort(-abs(values), kind="stable"), [_MAX_EFFECTS])
    sizes = [(found.feature_names[each], values[each]) for each in largest]
    if len(others):
        sizes.append((checks.plural(len(others), "other column"), values[others].sum()))
    base, *shown = texts([found.base_values[0, output], *(size for _, size in sizes)])
    scale = max(abs(size) for _, size in sizes) or 1
    effects = [
        Effect(name, text if text.startswith("-") else f"+{text}", size / scale)
        for (name, size), text in zip(sizes, shown, strict=True)
    ]
    what = f"probability of {run.model.classes_[output]}" if run.data.classifies else "prediction"
    return part("explanation", what, base, effects)
