"""One run of epochs. The engine does the work in slices; Python runs between them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Matrix
from scarecrow._base.errors import DivergenceError
from scarecrow.model import snapshot
from scarecrow.model.model_file import Snapshot
from scarecrow.model.objective import OF_TWO_CLASSES, Objective
from scarecrow.model.scaling import ColumnSummary
from scarecrow.model.state import RunRecord, State
from scarecrow.training import schedules
from scarecrow.training.data import Split, check_two_classes
from scarecrow.training.history import History
from scarecrow.training.monitors import EarlyStopping, ReduceOnPlateau
from scarecrow.training.progress_bar import ProgressBar
from scarecrow.training.settings import Settings

Callback: TypeAlias = Callable[[Any, History], object]

# Ctrl-C waits for a slice to end. Starting one costs microseconds.
SLICE_SECONDS = 0.05
ENDINGS = (_core.Pause.finished, _core.Pause.diverged)


def divergence(
    trainer: Settings, state: State, when: str, kept: str = "last finite"
) -> DivergenceError:
    """Return the error for a loss or weight that is no longer finite."""
    unscaled = [
        f'scale_{side}="standard"' for side, method in state.scaling_methods.items() if not method
    ]
    scaling = f", give the network {' or '.join(unscaled)}" if unscaled else ""
    return DivergenceError(
        f"Training diverged {when}: the loss or the weights stopped being finite. The network has "
        f"its {kept} weights. Lower the rate from {trainer.rate:g}{scaling}, or set clip_norm."
    )


class BaseRun:
    """What every kind of run has: its settings, its record and its history.

    Args:
        rows: How many an epoch takes, on each replica if there are several.
        data_identity: What a resumed run's data must match.
        pause_after: The run is left unfinished after that many of its epochs, to be resumed.
    """

    def __init__(
        self,
        trainer: Settings,
        state: State,
        objective: Objective,
        rows: int,
        validates: bool,
        data_identity: dict[str, str],
        resume: bool,
        pause_after: int | None = None,
    ) -> None:
        if trainer.epochs is None:
            raise ValueError(
                f"Training needs a number of epochs, as in {type(trainer).__name__}(epochs=100)."
            )
        self.trainer, self.state, self.objective = trainer, state, objective
        self.batch_rows = trainer._batch_rows(state, rows)
        self.length = schedules.Length(trainer.epochs, -(-rows // self.batch_rows))
        self._epochs = trainer.epochs
        if pause_after is not None:
            self._epochs = min(checks.integer("pause_after", pause_after), trainer.epochs)
        self.steps = self._epochs * self.length.steps_per_epoch
        self.columns = objective.names + (objective.validation_names if validates else ())
        identity = trainer._identity | objective.identity | data_identity
        if trainer.ema and state.blueprint.has_sparse_updates:
            raise ValueError(
                "ema would update every row of a layer with sparse=True. Use only one of them."
            )
        self._resumes = resume and state.record is not None
        if self._resumes and state.record:
            _check_same_run(state.record.identity, identity)
            self._record = state.record
        else:
            self._record = RunRecord(identity, checks.seed_or_fresh(trainer.seed), self.columns)
        self._settings = self._native_settings(self.batch_rows)
        self.history = History({name: [] for name in self.columns})
        self._scores_read = 0

    def _native_settings(self, batch_rows: int) -> _core.EpochSettings:
        trainer = self.trainer
        monitors: dict[str, Any] = {}
        if isinstance(stopping := trainer.early_stopping, EarlyStopping):
            monitors["stopping"] = stopping._monitor(self.columns)
        if isinstance(plateau := trainer.schedule, ReduceOnPlateau):
            monitors["plateau"] = plateau._monitor(self.columns)
            monitors |= {"plateau_factor": plateau.factor, "min_rate_factor": plateau.lowest}
        seed = self._record.seed
        return _core.EpochSettings(self._epochs, batch_rows, trainer.shuffle, seed, **monitors)

    def result_without_training(self) -> History | None:
        """Return the history, if there is no step to take."""
        if self._record.concluded:
            return self.read_history()
        return None if self._epochs else self.history

    def _begin(
        self, summary_of: Callable[[str], ColumnSummary], columns: tuple[str, ...] | None
    ) -> None:
        """Make this the network's run. `summary_of` gives that of the "inputs" or the "targets"."""
        state = self.state
        for side in state.unfitted_scalings:
            state.fit_scaling(side, summary_of(side), self.objective)
        if not self._resumes:
            state.record = state.outer_velocity = None
            state.engine.begin_run()
            state.record = self._record
            state.schedules.positions.clear()
        state.columns = columns or state.columns
        state.latest_objective, state.stepping_trainer = self.objective, None

    def read_history(self) -> History:
        """Return the history, brought up to date."""
        scores = self.state.engine.history(self._scores_read)
        self._scores_read += len(scores)
        self.history._extend(self.columns, scores)
        if self.trainer.early_stopping and (best := self.state.engine.progress.best_epoch) >= 0:
            self.history.best_epoch = best
        return self.history

    def _end(self, diverged: bool) -> History:
        """End the run: with early stopping, at its best weights. A divergence is in the history."""
        state, history = self.state, self.read_history()
        if diverged:
            kept = "last finite" if history.best_epoch is None else "best"
            history.error = divergence(self.trainer, state, f"in epoch {history.epochs + 1}", kept)
            state.record = None
            state.engine.end_run()
            state.engine.begin_run()
        elif self._epochs == self.length.epochs or state.engine.progress.stopped_early:
            state.engine.end_run()
            if self.trainer.early_stopping or self.trainer.ema:
                state.record = self._record._replace(concluded=True)
        return history

    def _asks_to_stop(self, net: object, callbacks: Sequence[Callback]) -> bool:
        history = self.read_history()
        # Every callback sees the epoch, even if an earlier one has asked to stop.
        answers = [callback(net, history) for callback in callbacks]
        return any(map(_is_true, answers))

    def _progress_text(self, progress: _core.Progress, scores: Sequence[float]) -> tuple[int, str]:
        """Return the steps done, and the text beside a progress bar."""
        is_begun = progress.step > progress.epoch * self.length.steps_per_epoch
        parts = [f"epoch {progress.epoch + is_begun}/{self.length.epochs}"]
        named = zip(self.columns, scores, strict=False)
        parts += [f"{name}={value:.3g}" for name, value in named if not math.isnan(value)]
        return progress.step, " ".join(parts)

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        """Put any average of the weights in their place for a while."""
        swap = self.state.engine.swap_average if self.trainer.ema else lambda: None
        swap()
        try:
            yield
        finally:
            swap()


class StepFeeder(NamedTuple):
    """Gives a session what its steps pause for: more of the schedule, or a function's gradient."""

    session: _core.Session
    trainer: Settings
    objective: Objective
    targets: Matrix
    length: schedules.Length
    factor_cache: schedules.FactorCache

    def plan_factors(self, step: int) -> None:
        """Evaluate the schedules from a step on."""
        schedule, fade = self.trainer.schedule, self.trainer.fade
        rate = None if isinstance(schedule, ReduceOnPlateau) else schedule
        if rate is not None or fade is not None:
            self.session.set_factors(*self.factor_cache.covering(rate, fade, self.length, step))

    def answer(self) -> None:
        """Do nothing after any other pause."""
        session = self.session
        if session.pause == _core.Pause.factors:
            self.plan_factors(session.status()[0].step)
        elif session.pause == _core.Pause.gradient:
            rows, outputs = session.preview_batch()
            session.give_gradient(*self.objective.call_function(outputs, self.targets[rows]))


class Run(BaseRun):
    """A trainer, a network and data in memory. Making one checks them all and changes nothing."""

    def __init__(
        self,
        trainer: Settings,
        state: State,
        objective: Objective,
        split: Split,
        *,
        resume: bool,
        threads: int,
        device: _core.Device | None,
        factor_cache: schedules.FactorCache,
        pause_after: int | None = None,
    ) -> None:
        self.training, self.validation, self._threads = split.training, split.validation, threads
        rows, validates = split.training.size, bool(split.validation)
        super().__init__(
            trainer, state, objective, rows, validates, split.identity, resume, pause_after
        )
        for setting in (trainer.early_stopping, trainer.schedule):
            monitor = getattr(setting, "monitor", None)
            if monitor and monitor.removeprefix("val_") in OF_TWO_CLASSES:
                check_two_classes(split, monitor, objective.outputs)
        self.session = _core.Session(
            state.engine,
            objective.native,
            trainer._config,
            self._settings,
            *split.native,
            threads,
            device,
            trainer._bfloat16,
        )
        self._feeder = StepFeeder(
            self.session, trainer, objective, self.training.targets, self.length, factor_cache
        )
        self._feeder.plan_factors(state.engine.progress.step if self._resumes else 0)

    def begin(self) -> None:
        """Make this the network's run."""
        training = self.training
        self._begin(
            lambda side: ColumnSummary.of(getattr(training, side), training.weighted_rows()),
            training.columns,
        )

    def end(self) -> History:
        """End the run. A divergence is in the history."""
        return self._end(self.session.pause == _core.Pause.diverged)

    def adopt(self, trained: Snapshot) -> None:
        """Take the result of this run from a copy of the network that was trained elsewhere."""
        snapshot.overwrite(self.state, trained)
        self.state.latest_objective, self.state.stepping_trainer = self.objective, None

    def execute(self, net: object, callbacks: Sequence[Callback], progress: bool | None) -> History:
        """Train until the run ends. `net` is what the callbacks are given."""
        if (history := self.result_without_training()) is not None:
            return history
        self.session.open()
        self.begin()
        with closing(self.session), ProgressBar(progress, self.steps, self._status) as bar:
            while (pause := self.session.advance(bool(callbacks), SLICE_SECONDS)) not in ENDINGS:
                if pause != _core.Pause.epoch:
                    self.answer()
                elif self._asks_to_stop(net, callbacks):
                    break
                bar.refresh()
        return self.end()

    def answer(self) -> None:
        """Give the engine what it paused for."""
        if self.session.pause != _core.Pause.scores:
            self._feeder.answer()
            return
        objective, predict = self.objective, partial(self.state.predict, threads=self._threads)
        inputs, targets, _, rows, _ = self.training
        for column, score in objective.function_scores(predict, inputs, targets, rows).items():
            self.session.give_score(column, score)
        if self.validation:
            inputs, targets, _, rows, _ = self.validation
            with self._averaged():
                scores = objective.function_scores(predict, inputs, targets, rows)
                if objective.function:
                    scores[0] = objective.mean_function_loss(predict, inputs, targets, rows)
            for column, score in scores.items():
                self.session.give_score(len(objective.names) + column, score)

    def _status(self) -> tuple[int, str]:
        return self._progress_text(*self.session.status())


def as_callbacks(callbacks: Callback | Iterable[Callback] | None) -> list[Callback]:
    """Return them as a list, if each is a function."""
    given: Any = () if callbacks is None else callbacks
    listed = list(given) if isinstance(given, Iterable) and not callable(given) else [given]
    if wrong := [each for each in listed if not callable(each) or isinstance(each, type)]:
        raise ValueError(
            f"A callback must be a function (net, history), not {wrong[0]!r}. Early stopping "
            "and schedules are settings of the trainer."
        )
    return listed


def _is_true(answer: object) -> bool:
    # Only a boolean stops a run: a callback that ends in `file.write(...)` returns a number.
    return isinstance(answer, bool | np.bool_) and bool(answer)


def _check_same_run(saved: dict[str, str], given: dict[str, str]) -> None:
    for name, value in saved.items():
        if given.get(name) != value:
            raise ValueError(
                f"Cannot resume: the interrupted run's {name} was {value}, but this one's is "
                f"{given.get(name)}. Pass the same, or leave out resume=True to start a new run."
            )
