"""The form that predicts one row."""

from __future__ import annotations

from functools import partial
from typing import Any

import gradio as gr
import numpy as np
from numpy.typing import NDArray

from scarecrow.app import views
from scarecrow.app.controls import QUIET, html
from scarecrow.app.lesson import Lesson
from scarecrow.app.visit import Visit
from scarecrow.files.columns import Columns
from scarecrow.files.dates import date_readings
from scarecrow.study.dataset import gaps_of
from scarecrow.study.html import part
from scarecrow.study.scores import outputs_of

_MOST_FIELDS = 60
_MOST_CHOICES = 500


def row_form(visit: Visit) -> None:
    """Make a field for each input, filled in from a validation row."""
    if (lesson := visit.lesson) is None:
        return
    row = [*lesson.data.take(lesson.division.test[:1]).items()]
    more = f" (by its first {_MOST_FIELDS} columns)" if len(row) > _MOST_FIELDS else ""
    html("form-title", value=f"<h2>Predict one row{more}</h2>")
    levels = lesson.model._encoding.levels()
    with gr.Row(elem_id="form"):
        fields = [_field(name, cell, levels.get(name)) for name, cell in row[:_MOST_FIELDS]]
    button = gr.Button("Predict", variant="primary")
    answer = html("answer", value="<p></p>", preserved_by_key=None, key=f"answer{id(lesson)}")
    button.click(partial(_predict, lesson), fields, answer, **QUIET)


def _field(name: str, cell: NDArray[Any], levels: list[str | None] | None) -> Any:
    value = None if gaps_of(cell)[0] else cell[0]
    look: dict[str, Any] = {"label": name, "min_width": 130, "interactive": True}
    if levels is not None:
        choices = sorted(filter(None, levels[:_MOST_CHOICES]))
        return gr.Dropdown(choices, value=value, allow_custom_value=True, **look)
    if cell.dtype.kind == "M":
        return gr.Textbox(value and str(np.datetime_as_string(value, "auto")), **look)
    return gr.Number(value if value is None or value % 1 else int(value), **look)


def _predict(lesson: Lesson, *fields: float | str | None) -> str:
    """Return the prediction for a form, whose fields are the first inputs. The rest are gaps."""
    data = lesson.data
    given, row = dict(zip(data.inputs, fields, strict=False)), Columns()
    for name in data.inputs:
        value = given.get(name)
        if data.kinds[name] == "date" and value:
            readings = set(date_readings(str(value).strip()))
            if len(readings) > 1 or np.isnan(seconds := readings.pop()):
                return views.problem(f"Write {name} as year-month-day, such as 2024-04-30.")
            row[name] = np.array([1000 * seconds]).astype("datetime64[ms]")
        else:
            row[name] = np.array([value], object)
    (prediction,) = views.predictions(lesson.model, outputs_of(lesson.model, row))
    return part("remarks", [f"{data.target}: {prediction}"], "answer")
