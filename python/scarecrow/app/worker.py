"""Training in a thread of its own, so that the page goes on answering."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Thread
from typing import NamedTuple
from urllib.parse import quote

from scarecrow._base.errors import DivergenceError
from scarecrow.app import views
from scarecrow.app.choices import DataSpec
from scarecrow.app.html import part
from scarecrow.app.training_run import TrainingRun
from scarecrow.app.wording import for_the_page
from scarecrow.estimators.table.design import Design
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.training import assess

MISTAKES = (ValueError, OSError, MemoryError)  # those that a visitor can put right
_ABANDONED_SECONDS = 120


class Display(NamedTuple):
    """A run at one moment: a sentence, and the rest as HTML. Only the last has a summary."""

    status: str
    plots: str = ""
    table: str = ""
    summary: str = ""


class Worker:
    """Starts a run. Only its thread touches the model until the run ends.

    Args:
        seconds: The least time that the run takes.
        folder: For the model's file.

    Attributes:
        problem: Why the run ended without a model.
    """

    def __init__(
        self, spec: DataSpec, data: Dataset, design: Design | None, seconds: float, folder: Path
    ) -> None:
        self.spec, self.run = spec, TrainingRun(data, design, Event())
        self.display, self.problem = Display("Training..."), ""
        self._watched = time.monotonic()
        self._thread = Thread(target=self._work, args=(seconds, folder))
        self._thread.start()

    def has_ended(self, seconds: float) -> bool:
        """Wait at most so long for the end. A run that nobody asks about is stopped."""
        self._watched = time.monotonic()
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def stop(self) -> None:
        """End the run with the model so far, and wait for that."""
        self.run.stop.set()
        self._thread.join()

    def _work(self, seconds: float, folder: Path) -> None:
        run = self.run
        try:
            for _ in run.frames(seconds):
                scores = run.history[f"val_{run.score}"]
                self.display = self._drawn("Training", scores[-1] if scores else None)
                if time.monotonic() > self._watched + _ABANDONED_SECONDS:
                    run.stop.set()
            self.display = self._concluded(folder)
        except DivergenceError:
            self.problem = "The network's numbers overflowed. Lower the rate."
        except MISTAKES as error:
            self.problem = for_the_page(error)
        except Exception as error:
            self.problem = f"Training failed with {error!r}. The terminal has the traceback."
            raise

    def _drawn(self, state: str, score: float | None, summary: str = "") -> Display:
        run = self.run
        return Display(
            views.status(run, state, score), views.progress(run), views.coloured_table(run), summary
        )

    def _concluded(self, folder: Path) -> Display:
        run, path = self.run, Path(mkdtemp(dir=folder)) / "model.safetensors"
        run.model.save(path)
        outcome = assess(run.data, run.holdout, run.model)
        outcome = replace(outcome, warnings=[*map(for_the_page, outcome.warnings)])
        summary = part("summary", outcome, f"/gradio_api/file={quote(path.as_posix())}")
        state = "Stopped" if run.stop.is_set() else "Finished"
        return self._drawn(state, outcome.scores.model[run.score], summary)
