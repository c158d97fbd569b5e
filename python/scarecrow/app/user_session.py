"""What follows from one visitor's choices: the table, the dataset and the model."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from scarecrow.app.choices import PACES, Choices, DataSpec
from scarecrow.app.wording import LABELS, for_the_page
from scarecrow.app.worker import MISTAKES, Worker
from scarecrow.workflow import describing
from scarecrow.workflow.dataset import Dataset, make_dataset
from scarecrow.workflow.roles import Roles
from scarecrow.workflow.sheet import Sheet, read_sheet
from scarecrow.workflow.training import refuse_outliers

_POLL_SECONDS = 0.2


@dataclass
class State:
    """All that the page shows. Each attribute is filled in if those before it could be.

    Attributes:
        sheet: The file, with every column's kind inferred.
        worker: The run on this very dataset, in progress or complete.
    """

    choices: Choices
    status: str = ""
    problem: str = ""
    sheet: Sheet | None = None
    spec: DataSpec | None = None
    data: Dataset | None = None
    worker: Worker | None = None
    training: bool = False


class UserSession:
    """A tab's model, and caches. The tab holds its choices, so a new session can take over.

    Args:
        folder: For models.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._running: Worker | None = None
        self._trained: Worker | None = None
        self._failure: tuple[Choices, str] | None = None  # of the last Train, with its choices
        self._sheet, self._dataset = lru_cache(1)(read_sheet), lru_cache(1)(self._read_dataset)

    def state(self, path: Path | None, choices: Choices, action: str | None) -> State:
        """Return the state for a file and some choices, after any "train" or "stop"."""
        state = State(choices)
        try:
            self._read(state, path)
        except MISTAKES as error:
            state.problem = for_the_page(error)
        if self._running and self._running.spec != state.spec:
            self.close()
        if action == "stop" and self._running:
            self._running.run.stop.set()
        if action == "train" and not self._running:
            self._start(state)
        self._add_model(state)
        return state

    def close(self) -> None:
        """Abandon any run."""
        if running := self._running:
            running.stop()
            self._running = None

    def _read(self, state: State, path: Path | None) -> None:
        if path is None:
            state.status = "Pick an example, or upload a table."
            return
        state.sheet = sheet = self._sheet(path, state.choices.options())
        state.spec = spec = state.choices.data_spec(path, [*sheet.values])
        state.status = f"Choose a target: the column of {sheet.name} to predict."
        if spec.roles.target not in sheet.values:
            return
        try:
            state.data = self._dataset(spec)
        except ValueError as error:
            if "target" in state.choices or spec.roles != Roles(spec.roles.target):
                raise
            # Nobody asked for the last column, so this is no mistake of theirs.
            state.spec = spec._replace(roles=Roles(target=""))
            state.status += f" The last one will not do. {for_the_page(error)}"
        else:
            state.status = describing.task_sentence(state.data)

    def _read_dataset(self, spec: DataSpec) -> Dataset:
        path, options, roles = spec
        # The page still lists and plots a dropped column, so that is read like any other.
        if (read_as := roles._replace(dropped=())).kinds():
            return make_dataset(read_sheet(path, options, roles=read_as), roles)
        return make_dataset(self._sheet(path, options), roles)

    def _start(self, state: State) -> None:
        choices, self._failure = state.choices, None
        if not (state.spec and state.data):
            return
        try:
            if not choices["keep-outliers"]:
                refuse_outliers(state.data, f"tick “{LABELS['keep-outliers']}”")
            design, seconds = choices.design(), PACES[choices.pace]
            self._running = Worker(state.spec, state.data, design, seconds, self._folder)
        except MISTAKES as error:
            self._failure = choices, for_the_page(error)

    def _add_model(self, state: State) -> None:
        if (running := self._running) and running.has_ended(_POLL_SECONDS):
            self._running = None
            if running.problem:
                self._failure = state.choices, running.problem
            else:
                self._trained = running
        if self._failure and self._failure[0] == state.choices:
            state.problem = self._failure[1]
        worker, state.training = self._running or self._trained, bool(self._running)
        if worker and worker.spec == state.spec:
            state.worker = worker
        elif worker and state.spec and state.data and worker.spec.path == state.spec.path:
            state.status += " Train again, or undo the change to get your model back."
