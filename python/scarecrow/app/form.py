"""The form that predicts one row."""

from functools import partial
from typing import Any

import gradio as gr
import numpy as np
from numpy.typing import NDArray

from scarecrow.app import views
from scarecrow.app.controls import QUIET, html
from scarecrow.app.training_run import TrainingRun
from scarecrow.app.user_session import UserSession
from scarecrow.files.columns import Columns
from scarecrow.tabular.dates import date_readings
from scarecrow.workflow.dataset import missing_mask
from scarecrow.workflow.html import part
from scarecrow.workflow.scores import outputs_of

_MAX_FIELDS = 60
_MAX_CHOICES = 500


def row_form(session: UserSession) -> None:
    """Make a field for each input, filled in from a validation row."""
    if (run := session.run) is None:
        return
    row = [*run.data.take(run.holdout.test[:1]).items()]
    more = f" (by its first {_MAX_FIELDS} columns)" if len(row) > _MAX_FIELDS else ""
    html("form-title", value=f"<h2>Predict one row{more}</h2>")
    levels = run.model.encoding_.levels()
    with gr.Row(elem_id="form"):
        fields = [_field(name, cell, levels.get(name)) for name, cell in row[:_MAX_FIELDS]]
    button = gr.Button("Predict", variant="primary")
    answer = html("answer", value="<p></p>", preserved_by_key=None, key=f"answer{id(run)}")
    button.click(partial(_predict, run), fields, answer, **QUIET)


def _field(name: str, cell: NDArray[Any], levels: list[str | None] | None) -> Any:
    value = None if missing_mask(cell)[0] else cell[0]
    look: dict[str, Any] = {"label": name, "min_width": 130, "interactive": True}
    if levels is not None:
        choices = sorted(filter(None, levels[:_MAX_CHOICES]))
        return gr.Dropdown(choices, value=value, allow_custom_value=True, **look)
    if cell.dtype.kind == "M":
        return gr.Textbox(value and str(np.datetime_as_string(value, "auto")), **look)
    return gr.Number(value if value is None or value % 1 else int(value), **look)


def _predict(run: TrainingRun, *fields: float | str | None) -> str:
    """Return the prediction for a form, whose fields are the first inputs. Others are missing."""
    data = run.data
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
    (prediction,) = views.predictions(run.model, outputs_of(run.model, row))
    return part("remarks", [f"{data.target}: {prediction}"], "answer")
