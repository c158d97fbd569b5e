"""The form that predicts one row. Its text is read by the model's schema, as a file's would be."""

from functools import partial
from typing import Any

import gradio as gr

from scarecrow.app import views
from scarecrow.app.controls import QUIET, html
from scarecrow.app.training_run import TrainingRun
from scarecrow.app.user_session import UserSession
from scarecrow.tabular.encoders import Category, Encoder
from scarecrow.workflow.applying import predict_record
from scarecrow.workflow.html import part

_MAX_FIELDS = 60
_MAX_CHOICES = 500


def row_form(session: UserSession) -> None:
    """Make a field for each input, filled in from a validation row."""
    if (run := session.run) is None:
        return
    data, encoders = run.data, run.model.schema_.encoders
    first = data.rows[run.holdout.test[:1]]
    record = {name: data.sheet.frame.columns[name].texts(first)[0] for name in data.inputs}
    more = f" (its first {_MAX_FIELDS} columns)" if len(record) > _MAX_FIELDS else ""
    html("form-title", value=f"<h2>Predict one row{more}</h2>")
    with gr.Row(elem_id="form"):
        fields = [_field(name, record[name], encoders[name]) for name in [*record][:_MAX_FIELDS]]
    button = gr.Button("Predict", variant="primary")
    answer = html("answer", value="<p></p>", preserved_by_key=None, key=f"answer{id(run)}")
    button.click(partial(_predict, run, record), fields, answer, **QUIET)


def _field(name: str, text: str, encoder: Encoder) -> Any:
    look: dict[str, Any] = {"label": name, "min_width": 130, "interactive": True}
    if not isinstance(encoder, Category):
        return gr.Textbox(text, max_lines=1, **look)
    choices = sorted(filter(None, encoder.levels[:_MAX_CHOICES]))
    return gr.Dropdown(choices, value=text or None, allow_custom_value=True, **look)


def _predict(run: TrainingRun, record: dict[str, str], *fields: str | None) -> str:
    """Return the prediction for a record whose first cells are replaced by the form's."""
    try:
        outputs, notes = predict_record(run.model, record | dict(zip(record, fields, strict=False)))
    except ValueError as error:
        return views.problem(error)
    (prediction,) = views.predictions(run.model, outputs)
    return part("remarks", [f"{run.data.target}: {prediction}"], "answer") + part(
        "remarks", notes, "note"
    )
