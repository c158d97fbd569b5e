"""The page as a function of a visitor's state: HTML for each of its regions."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from scarecrow.app import form, views
from scarecrow.app.choices import ACTIVATIONS, PACES
from scarecrow.app.examples import EXAMPLES
from scarecrow.app.html import part
from scarecrow.app.user_session import State
from scarecrow.app.wording import LABELS, READING_LABELS, for_the_page
from scarecrow.app.worker import Display
from scarecrow.tabular.cells import is_missing
from scarecrow.workflow import describing
from scarecrow.workflow.dataset import Dataset

_MAX_LISTED_COLUMNS = 500
_T = TypeVar("_T")


class Regions:
    """Draws one visitor's page, and remembers the parts that are slow to draw."""

    def __init__(self) -> None:
        self._drawn: dict[object, tuple[tuple[object, ...], object]] = {}

    def of(self, state: State) -> dict[str, str]:
        """Return each region's HTML, by its id. One that is left out is empty."""
        worker, sheet = state.worker, state.sheet
        display = worker.display if worker else Display(state.status)
        names = [*sheet.values] if sheet else []
        is_misread = any(f"“{label}”" in state.problem for label in READING_LABELS.values())
        notes = state.data.notes if state.data else sheet.notes if sheet else []
        regions = {
            "controls": part(
                "controls", state, names, is_misread, LABELS, EXAMPLES, PACES, ACTIVATIONS
            ),
            "status": part("status", state.problem, display.status),
            "notes": part("remarks", map(for_the_page, notes), "note"),
            "progress": display.plots,
            "predictions": display.table,
        }
        if worker and not state.training:
            record = form.record_of(worker.run, state.choices)
            regions["summary"] = display.summary
            regions["form"] = form.fields(worker.run, record)
            regions["answer"] = self._cached(form.answer, worker.run, record)
        if sheet:
            regions["columns"] = self._columns(state, names)
            regions["table"] = "" if worker else self._cached(views.plain_table, sheet)
        if data := state.data:
            usual = state.choices.example.scatter if state.choices.example else None
            across, up = (
                state.choices[axis] if state.choices[axis] in data.sheet.values else name
                for axis, name in zip(
                    ("across", "up"), usual or self._cached(_usual_axes, data), strict=True
                )
            )
            if {across, up} <= data.sheet.values.keys():
                plot = self._cached(views.scatter, data, across, up)
                regions["scatter"] = part("scatter", plot, names, across, up)
        return regions

    def _columns(self, state: State, names: list[str]) -> str:
        assert state.sheet
        assert state.spec
        described = self._cached(describing.column_table, state.data) if state.data else []
        remarks = {name: (kind, remark) for name, kind, remark in described}
        rows, target = [], state.spec.roles.target
        for name in [name for name in names if name != target][:_MAX_LISTED_COLUMNS]:
            inferred = state.sheet.kinds[name]
            kind, remark = remarks.get(name) or (inferred, f"such as {state.sheet.example(name)!r}")
            rows.append((name, inferred, kind == "ignored", remark))
        return part("columns", state, rows, len(names), LABELS["type"])

    def _cached(self, draw: Callable[..., _T], source: object, *settings: Any) -> _T:
        """Return `draw(source, *settings)`. Sources hold arrays, so they compare by identity."""
        arguments, drawn = self._drawn.get(draw, ((None,), None))
        if arguments[0] is not source or arguments[1:] != settings:
            drawn = draw(source, *settings)
            self._drawn[draw] = (source, *settings), drawn
        return cast(_T, drawn)


def _usual_axes(data: Dataset) -> tuple[str, str]:
    """Return two columns to plot: numbers if there are any."""
    values, kinds = data.sheet.values, data.sheet.kinds
    names = [name for name in (*data.inputs, data.target) if not is_missing(values[name]).all()]
    across, up, *_ = sorted(names, key=lambda name: kinds[name] != "number") * 2
    return across, up
