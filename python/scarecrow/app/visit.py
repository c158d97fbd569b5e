"""What one browser tab has loaded and trained."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from threading import Event

import numpy as np

from scarecrow.app import views
from scarecrow.app.lesson import Lesson
from scarecrow.files.columns import Columns
from scarecrow.files.dates import date_readings
from scarecrow.files.options import Options
from scarecrow.study.dataset import Dataset, make_dataset
from scarecrow.study.html import part
from scarecrow.study.scores import outputs_of
from scarecrow.study.sheet import Sheet, read_sheet
from scarecrow.study.training import assess

MOST_FORM_FIELDS = 60


class Visit:
    """A tab's state.

    Attributes:
        lesson: The latest run that ended with a model.
    """

    def __init__(self) -> None:
        self.path: Path | None = None
        self.sheet: Sheet | None = None
        self.lesson: Lesson | None = None
        self.stop = Event()

    def load(self, options: Options) -> Sheet:
        """Read the file."""
        self.sheet = self.lesson = None
        if self.path is None:
            raise ValueError("Upload a table, or pick an example.")
        self.sheet = read_sheet(self.path, options)
        return self.sheet

    def dataset(self, target: str | None, task: str | None, dropped: Sequence[str]) -> Dataset:
        """Return the table, with a target."""
        if self.sheet is None or target not in self.sheet.values:
            raise ValueError("Upload a table or pick an example, and choose a target.")
        return make_dataset(self.sheet, target, task, dropped=dropped)

    def conclude(self, lesson: Lesson, folder: Path) -> tuple[str, Path]:
        """Return a run's summary, and the file of its model."""
        path = Path(mkdtemp(dir=folder)) / "model.safetensors"
        lesson.model.save(path)
        self.lesson = lesson
        return part("summary", assess(lesson.data, lesson.division, lesson.model)), path


def predict_row(lesson: Lesson, *fields: float | str | None) -> str:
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
