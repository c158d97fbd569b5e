"""Runs whose epochs come in parts: blocks of a stream, or rounds on a cluster.

The engine takes each part's steps, and still applies early stopping and `ReduceOnPlateau` at the
end of each epoch. The loop over epochs is here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from scarecrow import _core
from scarecrow.model import scoring
from scarecrow.model.objective import Objective
from scarecrow.model.state import State
from scarecrow.model.subsets import Subset
from scarecrow.training import schedules
from scarecrow.training.data import native_subset
from scarecrow.training.history import History
from scarecrow.training.progress_bar import ProgressBar
from scarecrow.training.run import ENDINGS, SLICE_SECONDS, BaseRun, Callback, StepFeeder
from scarecrow.training.settings import Settings
from scarecrow.training.survey import Survey


class PartTrainer(NamedTuple):
    """What it takes to train on a part of an epoch, here or on another machine."""

    trainer: Settings
    length: schedules.Length
    batch_rows: int
    seed: int

    def train(
        self,
        state: State,
        part: Subset,
        first_row: int = 0,
        threads: int = 0,
        device: _core.Device | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> bool:
        """Take the part's rows in order, from one of them on. Return False if that diverged."""
        trainer, engine, progress = self.trainer, state.engine, state.engine.progress
        objective = scoring.additive_part(state, trainer._objective(state))
        progress.row = first_row
        engine.progress = progress
        settings = _core.EpochSettings(1, self.batch_rows, False, self.seed, is_part=True)
        session = _core.Session(
            engine,
            objective.native,
            trainer._config,
            settings,
            native_subset(objective, part),
            None,
            threads,
            device,
            trainer._bfloat16,
        )
        feeder = StepFeeder(
            session, trainer, objective, part.targets, self.length, schedules.FactorCache()
        )
        feeder.plan_factors(progress.step)
        session.open()
        with closing(session):
            while session.advance(False, SLICE_SECONDS) not in ENDINGS:
                feeder.answer()
                on_progress()
        return session.pause == _core.Pause.finished


class RunInParts(BaseRun, ABC):
    """Its place in an epoch follows from the count of steps, so it resumes as any run does."""

    def _part_trainer(self) -> PartTrainer:
        return PartTrainer(self.trainer, self.length, self.batch_rows, self._record.seed)

    def _steps_into_epoch(self) -> int:
        progress = self.state.engine.progress
        return progress.step - progress.epoch * self.length.steps_per_epoch

    @abstractmethod
    def _train_epoch(self, on_progress: Callable[[], None]) -> int | None:
        """Train to the epoch's end. Return how many rows it had, or None if it diverged."""

    @abstractmethod
    def _chunk_scores(
        self, objective: Objective, of_validation: bool
    ) -> Iterable[scoring.ChunkScores]:
        """Score the training or the validation rows."""

    def _run(
        self,
        net: object,
        survey: Survey | None,
        columns: tuple[str, ...] | None,
        callbacks: Sequence[Callback],
        progress: bool | None,
    ) -> History:
        """Train until the run ends. `net` is what the callbacks are given."""
        if (history := self.result_without_training()) is not None:
            return history
        self._begin((survey.summaries if survey else {}).__getitem__, columns)
        engine, scores = self.state.engine, list[float]()

        def status() -> tuple[int, str]:
            return self._progress_text(engine.progress, scores)

        # Without a survey the number of steps is unknown, so there is no bar.
        with ProgressBar(survey is not None and progress, self.steps, status) as bar:
            while engine.progress.epoch < self._epochs and not engine.progress.stopped_early:
                if (rows := self._train_epoch(bar.refresh)) is None:
                    return self._end(diverged=True)
                engine.end_epoch(self._settings, scores := self._scores(rows))
                if self._asks_to_stop(net, callbacks):
                    break
        return self._end(diverged=False)

    def _scores(self, rows: int) -> list[float]:
        """Return the epoch's row of the history."""
        state, objective = self.state, self.objective
        additive = scoring.additive_part(state, objective)
        running = state.engine.epoch_scores(additive.native, rows)
        training = dict(zip(additive.names, running, strict=True))
        if additive.names != objective.names:  # the other metrics need a pass of their own
            chunks = self._chunk_scores(objective, of_validation=False)
            training = scoring.joined_scores(state, objective, chunks) | training
        scores = [training[name] for name in objective.names]
        if len(self.columns) > len(scores):
            with self._averaged():
                held = scoring.joined_scores(state, objective, self._chunk_scores(objective, True))
            scores += [held[name] for name in objective.names]
        return scores
