"""What the page does when its controls are used."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast

import gradio as gr

from scarecrow._base import checks
from scarecrow._base.errors import DivergenceError
from scarecrow.app import views
from scarecrow.app.controls import AUTOMATIC, OWN, PACES, QUIET, TASKS, Controls
from scarecrow.app.examples import EXAMPLES
from scarecrow.app.form import row_form
from scarecrow.app.training_run import TrainingRun
from scarecrow.app.user_session import UserSession
from scarecrow.estimators.table.design import Design
from scarecrow.files.options import Options
from scarecrow.tabular.cells import is_missing
from scarecrow.workflow import describing
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.html import part

Values: TypeAlias = dict[Any, Any]  # by component

_MISTAKES = (ValueError, OSError, MemoryError)
_DESIGN_LIMITS = {"layers": 10, "neurons": 1024, "epochs": 10_000, "batch_size": 1_000_000}


class Page:
    """The controls, wired up.

    Args:
        folder: For examples and models.
        start: A file to show at first.
    """

    def __init__(self, folder: Path, start: Path | None) -> None:
        self._folder, self._start = folder, start
        with gr.Blocks(title="scarecrow", analytics_enabled=False, fill_width=True) as self.blocks:
            self._controls = controls = Controls()
            self._session, self._finished = gr.State(UserSession), gr.State(0)
            with controls.form:
                gr.render(self._session, triggers=[self._finished.change], show_progress="hidden")(
                    row_form
                )
            self._wire(controls)

    def _wire(self, controls: Controls) -> None:
        inputs = {self._session, self._finished, *controls.lockable} - {controls.upload}
        displays = [
            value for value in vars(controls).values() if isinstance(value, gr.blocks.Block)
        ]
        outputs = {self._finished, *displays, *controls.lockable} - {controls.form}
        on = partial(gr.on, inputs=inputs, outputs=outputs, **QUIET)
        on(self.blocks.load, self._open_start)
        on(controls.example.input, self._open_example)
        on(controls.upload.upload, self._open_upload, inputs=inputs | {controls.upload})
        on(controls.reread.click, self._open)
        on(
            [controls.target.input, controls.task.input, controls.dropped.input],
            self._describe,
            trigger_mode="always_last",
        )
        on([axis.input for axis in controls.axes], self._describe, trigger_mode="always_last")
        on(controls.train.click, self._train, concurrency_limit=None)
        controls.kind.change(
            lambda kind: gr.Group(visible=kind == OWN),
            controls.kind,
            controls.design_panel,
            **QUIET,
        )
        controls.stop.click(lambda session: session.stop.set(), self._session, queue=False, **QUIET)

    def _open_start(self, values: Values) -> Values:
        values[self._session].path = self._start
        return self._open(values) if self._start else {self._finished: 0}

    def _open_upload(self, values: Values) -> Values:
        values[self._session].path = Path(values[self._controls.upload])
        return self._open(values) | {self._controls.example: None, self._controls.kind: AUTOMATIC}

    def _open_example(self, values: Values) -> Values:
        controls, name = self._controls, values[self._controls.example]
        example = EXAMPLES[name]
        values[self._session].path = path = self._folder / f"{name}.csv"
        if not path.exists():
            example.table().to_csv(path, index=False, float_format="%.10g")
        settings = {each: each.value for each in controls.reading} | {controls.kind: OWN}
        settings |= dict(zip(controls.design, example.design, strict=True))
        return settings | self._open(values | settings, example.scatter)

    def _open(self, values: Values, axes: tuple[str, str] | None = None) -> Values:
        controls = self._controls
        encoding, decimal, dates, missing, sheet, header = (
            (values[each] or "").strip() for each in controls.reading
        )
        cleared = {controls.progress: "", controls.results: gr.Row(visible=False)}
        try:
            has_header = {"yes": True, "no": False}.get(header)
            sentinels = (missing,) if missing else ()
            options = Options(
                encoding or "utf-8",
                decimal or None,
                dates or None,
                sentinels,
                has_header,
                sheet or None,
            )
            table = values[self._session].load(options)
        except _MISTAKES as error:
            return cleared | {
                controls.status: views.problem(error),
                controls.table: "",
                controls.overview: gr.Row(visible=False),
                controls.reading_panel: gr.Accordion(open="--" in str(error)),
            }
        names = [*table.values]
        numbers = [
            name
            for name in names
            if table.kinds[name] == "number" and not is_missing(table.values[name]).all()
        ]
        chosen = {controls.target: names[-1], controls.dropped: []}
        chosen |= dict(zip(controls.axes, axes or [*numbers, *names[::-1], *names], strict=False))
        menus = {menu: gr.Dropdown(names, value=value) for menu, value in chosen.items()}
        guessed = {controls.task: controls.task.value}
        return cleared | menus | guessed | self._describe(values | chosen | guessed)

    def _describe(self, values: Values) -> Values:
        controls, session = self._controls, values[self._session]
        shown = {
            controls.table: views.plain_table(session.sheet) if session.sheet else "",
            controls.progress: "",
            controls.results: gr.Row(visible=False),
        }
        try:
            data = self._dataset(values)
        except _MISTAKES as error:
            return shown | {
                controls.status: views.problem(error),
                controls.overview: gr.Row(visible=False),
            }
        return shown | {
            controls.status: part("remarks", [describing.task_sentence(data)], "status"),
            controls.overview: gr.Row(visible=True),
            controls.scatter: views.scatter(data, *(values[axis] for axis in controls.axes)),
            controls.columns: part("columns", data),
        }

    def _train(self, values: Values) -> Iterator[Values]:
        controls, session = self._controls, values[self._session]
        session.stop.clear()
        yield self._locked(True) | {controls.status: part("remarks", ["Training..."], "status")}
        try:
            data = self._dataset(values)
            run = TrainingRun(data, self._design(values), session.stop)
            hidden = {
                controls.results: gr.Row(visible=False),
                controls.overview: gr.Row(visible=False),
            }
            for _ in run.frames(PACES[values[controls.pace]]):
                yield self._frame(run, "Training") | hidden
                hidden = {}
            summary, path = session.conclude(run, self._folder)
            ending = self._frame(run, "Stopped" if session.stop.is_set() else "Finished") | {
                controls.results: gr.Row(visible=True),
                controls.summary: summary,
                controls.download: str(path),
                self._finished: values[self._finished] + 1,
            }
        except DivergenceError:
            ending = {
                controls.status: views.problem("The network's numbers overflowed. Lower the rate.")
            }
        except _MISTAKES as error:
            ending = {controls.status: views.problem(error)}
        except Exception:
            yield self._locked(False)
            raise
        yield self._locked(False) | ending

    def _dataset(self, values: Values) -> Dataset:
        controls, session = self._controls, cast(UserSession, values[self._session])
        return session.dataset(
            values[controls.target], TASKS[values[controls.task]], values[controls.dropped] or []
        )

    def _design(self, values: Values) -> Design | None:
        if values[self._controls.kind] != OWN:
            return None
        design = Design(*(values[each] for each in self._controls.design))
        for name, most in _DESIGN_LIMITS.items():
            checks.integer(name.replace("_", " ").capitalize(), getattr(design, name) or 0, 1, most)
        checks.real("Rate", design.rate or 0, above=0)
        return design

    def _locked(self, locked: bool) -> Values:
        states = dict.fromkeys(self._controls.lockable, not locked) | {self._controls.stop: locked}
        return {control: gr.update(interactive=state) for control, state in states.items()}

    def _frame(self, run: TrainingRun, state: str) -> Values:
        return {
            self._controls.status: views.status(run, state),
            self._controls.progress: views.progress(run),
            self._controls.table: views.coloured_table(run),
        }
