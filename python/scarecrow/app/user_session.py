"""What one browser tab has loaded and trained."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from threading import Event

from scarecrow.app.training_run import TrainingRun
from scarecrow.files.options import Options
from scarecrow.workflow.dataset import Dataset, make_dataset
from scarecrow.workflow.html import part
from scarecrow.workflow.sheet import Sheet, read_sheet
from scarecrow.workflow.training import assess


class UserSession:
    """A tab's state.

    Attributes:
        run: The latest run that ended with a model.
    """

    def __init__(self) -> None:
        self.path: Path | None = None
        self.sheet: Sheet | None = None
        self.run: TrainingRun | None = None
        self.stop = Event()

    def load(self, options: Options) -> Sheet:
        """Read the file."""
        self.sheet = self.run = None
        if self.path is None:
            raise ValueError("Upload a table, or pick an example.")
        self.sheet = read_sheet(self.path, options)
        return self.sheet

    def dataset(self, target: str | None, task: str | None, dropped: Sequence[str]) -> Dataset:
        """Return the table, with a target."""
        if self.sheet is None or target is None or target not in self.sheet.values:
            raise ValueError("Upload a table or pick an example, and choose a target.")
        return make_dataset(self.sheet, target, task, dropped=dropped)

    def conclude(self, run: TrainingRun, folder: Path) -> tuple[str, Path]:
        """Return a run's summary, and the file of its model."""
        path = Path(mkdtemp(dir=folder)) / "model.safetensors"
        run.model.save(path)
        self.run = run
        return part("summary", assess(run.data, run.holdout, run.model)), path
