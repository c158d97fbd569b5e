"""The page's layout."""

from typing import Any

import gradio as gr

from scarecrow.app.examples import EXAMPLES
from scarecrow.estimators.table.design import Design

AUTOMATIC, OWN = "Automatic", "My own network"
PACES = {"Full speed": 0, "10 seconds": 10, "30 seconds": 30}
TASKS = {"Guess": None, "Classes": "classification", "Numbers": "regression"}
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}  # for events
_ACTIVATIONS = ["relu", "tanh", "sigmoid", "gelu", "elu", "silu"]


def html(name: str, **options: Any) -> gr.HTML:
    """Return a place for the page's own HTML."""
    return gr.HTML(elem_id=name, elem_classes="scarecrow", apply_default_css=False, **options)


class Controls:
    """Every component. They are made inside a `gr.Blocks`."""

    def __init__(self) -> None:
        html("title", value="<h1>scarecrow</h1><p>Watch a neural network learn from a table.</p>")
        with gr.Row():
            with gr.Column(scale=1, min_width=320):
                self._table_controls()
                self._model_controls()
            with gr.Column(scale=3):
                self._displays()

    def _table_controls(self) -> None:
        self.example = gr.Radio([*EXAMPLES], label="Pick an example")
        self.upload = gr.UploadButton(
            "Or upload CSV, xlsx, Parquet or JSON", size="md", elem_id="upload"
        )
        with gr.Accordion("How to read the file", open=False) as self.reading_panel:
            self.reading = [
                gr.Textbox("utf-8", label="--encoding", info="For Excel's CSV, often cp1252"),
                gr.Textbox(label="--decimal", info="A point or a comma"),
                gr.Textbox(label="--date-format", info="Such as %d/%m/%Y"),
                gr.Textbox(label="--missing", info="A value that stands for a missing value"),
                gr.Textbox(label="--sheet", info="Which one of a workbook"),
                gr.Radio(["guess", "yes", "no"], value="guess", label="--header"),
            ]
            self.reread = gr.Button("Read it again", size="md")
        with gr.Row():
            self.target = gr.Dropdown([], label="Target", min_width=130, scale=3)
            self.task = gr.Dropdown(
                [*TASKS], value="Guess", label="It holds", min_width=125, scale=2
            )
        self.dropped = gr.Dropdown([], label="Leave out", multiselect=True)

    def _model_controls(self) -> None:
        with gr.Row():
            self.train = gr.Button("Train", variant="primary", min_width=100)
            self.stop = gr.Button("Stop", variant="stop", min_width=100, interactive=False)
        self.pace = gr.Radio([*PACES], value="10 seconds", label="Pace")
        self.kind = gr.Radio([AUTOMATIC, OWN], value=AUTOMATIC, label="Model")
        usual = Design()
        with gr.Group(visible=False) as self.design_panel, gr.Row():
            self.design = [
                gr.Number(usual.layers, label="Layers", precision=0, min_width=90),
                gr.Number(usual.neurons, label="Neurons", precision=0, min_width=90),
                gr.Dropdown(
                    _ACTIVATIONS, value=usual.activation, label="Activation", min_width=130
                ),
                gr.Number(usual.epochs, label="Epochs", precision=0, min_width=90),
                gr.Number(usual.batch_size, label="Batch size", precision=0, min_width=90),
                gr.Number(usual.rate, label="Rate", step=0.001, min_width=90),
            ]

    def _displays(self) -> None:
        self.status = html(
            "status", value='<p class="status">Pick an example, or upload a table.</p>'
        )
        self.progress = html("progress")
        with gr.Row(visible=False) as self.overview:
            with gr.Column(scale=2):
                self.scatter = html("scatter")
                with gr.Row():
                    self.axes = [
                        gr.Dropdown([], label=name, min_width=120) for name in ("Across", "Up")
                    ]
            with gr.Column(scale=3):
                self.columns = html("columns", max_height=440)
        self.table = html("table", max_height=380)
        with gr.Row(visible=False) as self.results:
            with gr.Column():
                self.summary = html("summary")
                self.download = gr.DownloadButton("Download the model")
            self.form = gr.Column()

    @property
    def lockable(self) -> list[Any]:
        """Those that must not change while a model trains."""
        file = [self.example, self.upload, *self.reading, self.reread]
        return [
            *file,
            self.target,
            self.task,
            self.dropped,
            *self.axes,
            self.train,
            self.pace,
            self.kind,
            *self.design,
        ]
