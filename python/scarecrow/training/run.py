"""One run of epochs. The engine does the work in slices; Python looks in between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from scarecrow import _core, checks
from scarecrow.arrays import Doubles
from scarecrow.errors import DivergenceError
from scarecrow.objective import Objective
from scarecrow.state import RunRecord, State
from scarecrow.training import schedules
from scarecrow.training.data import Subset
from scarecrow.training.history import History
from scarecrow.training.progress_bar import ProgressBar
from scarecrow.training.settings import Settings
from scarecrow.training.watching import EarlyStopping, ReduceOnPlateau

Callback: TypeAlias = Callable[[Any, History], object]

# Ctrl-C waits for a slice to end. Starting one costs microseconds.
SLICE_SECONDS = 0.05
_SCHEDULE_STEPS = 4096


def divergence(trainer: Settings, state: State, when: str) -> DivergenceError:
    """Return the error for a loss or weight that is no longer finite."""
    unscaled = [f'scale_{side}="standard"' for side, method in state.methods.items() if not method]
    scaling = f", give the network {' or '.join(unscaled)}" if unscaled else ""
    return DivergenceError(
        f"Training diverged {when}: the loss or the weights stopped being finite. The network has "
        f"its last finite weights. Lower the rate from {trainer.rate:g}{scaling}, or set clip_norm."
    )


class Run:
    """A trainer, a network and its data. Making one checks them all and changes nothing."""

    def __init__(
        self,
        trainer: Settings,
        state: State,
        objective: Objective,
        training: Subset,
        validation: Subset | None,
        resume: bool = False,
    ) -> None:
        if trainer.epochs is None:
            raise ValueError(
                f"train needs a number of epochs, as in {type(trainer).__name__}(epochs=100)."
            )
        self.trainer, self.state, self.objective = trainer, state, objective
        self.training, self.validation = training, validation
        self.batch_rows = trainer._batch_rows(state, training.size)
        self.length = schedules.Length(trainer.epochs, -(-training.size // self.batch_rows))
        self.steps = self.length.epochs * self.length.steps_an_epoch
        self.columns = objective.names
        if validation:
            self.columns += tuple(f"val_{name}" for name in objective.names)

        identity = trainer._identity() | {
            "training data": training.fingerprint(),
            "validation data": validation.fingerprint() if validation else "None",
        }
        self.resumes = resume and state.record is not None
        if self.resumes and state.record:
            _check_same_run(state.record.identity, identity)
            self.record = state.record
        else:
            self.record = RunRecord(identity, checks.seed_or_fresh(trainer.seed), self.columns)
        self.settings = self._native_settings()
        self.first_step = 0
        self.factors: Doubles | None = None
        self.plan_factors(state.engine.progress.step if self.resumes else 0)
        self.history = History({name: [] for name in self.columns})
        self._scores_read = 0

    def _native_settings(self) -> _core.RunSettings:
        stopping, plateau = self.trainer.early_stopping, self.trainer.schedule
        if not isinstance(plateau, ReduceOnPlateau):
            plateau = None
        return _core.RunSettings(
            self.length.epochs,
            self.batch_rows,
            self.trainer.shuffle,
            self.record.seed,
            stopping._watch(self.columns) if isinstance(stopping, EarlyStopping) else _core.Watch(),
            plateau._watch(self.columns) if plateau else _core.Watch(),
            plateau.factor if plateau else 1,
            plateau.lowest if plateau else 0,
        )

    def plan_factors(self, step: int) -> None:
        """Evaluate the schedule for some steps, `step` among them."""
        schedule = self.trainer.schedule
        if schedule is None or isinstance(schedule, ReduceOnPlateau):
            return
        self.first_step = step - step % _SCHEDULE_STEPS
        last = min(self.first_step + _SCHEDULE_STEPS, self.steps)
        self.factors = schedules.factors(schedule, self.first_step, last, self.length)

    def begin(self) -> None:
        """Make this the network's run."""
        state = self.state
        for side in state.unfitted_scalings():
            state.fit_scaling(side, getattr(self.training, side), self.training.rows)
        if not self.resumes:
            state.record = None
            state.engine.begin_run()
            state.record = self.record
            state.manual_steps = 0
        state.latest_objective, state.stepping_trainer = self.objective, None

    def open(self, threads: int) -> _core.Session:
        """Return the engine's side of the run, with its working memory."""
        return _core.Session(
            self.state.engine,
            self.objective.native,
            self.trainer._rule,
            self.settings,
            self.training.native(self.objective),
            self.validation.native(self.objective) if self.validation else None,
            threads,
        )

    def read_history(self) -> History:
        """Return the history, brought up to date."""
        scores = self.state.engine.history(self._scores_read)
        self._scores_read += len(scores)
        self.history._extend(self.columns, scores)
        if self.trainer.early_stopping and (best := self.state.engine.progress.best_epoch) >= 0:
            self.history.best_epoch = best
        return self.history

    def conclude(self) -> History:
        """End the run: with early stopping, at its best weights."""
        if self.trainer.early_stopping:
            self.state.record = self.record._replace(concluded=True)
        self.state.engine.conclude()
        return self.read_history()

    def abandon(self) -> DivergenceError:
        """End a run that diverged, and return the error that says so."""
        epoch = self.state.engine.progress.epoch
        self.read_history()
        self.state.record = None
        self.state.engine.begin_run()
        return divergence(self.trainer, self.state, f"in epoch {epoch + 1}")

    def execute(
        self, net: object, callbacks: Sequence[Callback], threads: int, progress: bool | None
    ) -> History:
        """Train until the run ends. `net` is what the callbacks are given."""
        if self.record.concluded:
            return self.read_history()
        if self.length.epochs == 0:
            return self.history
        session = self.open(threads)
        self.begin()
        bar = ProgressBar(progress, self.steps, "step", lambda: self._status(session))
        try:
            while True:
                pause = session.advance(
                    self.first_step, self.factors, bool(callbacks), SLICE_SECONDS
                )
                if pause in (_core.Pause.finished, _core.Pause.diverged):
                    break
                if pause == _core.Pause.epoch:
                    history = self.read_history()
                    # Every callback sees the epoch, even if an earlier one has asked to stop.
                    if any([_is_true(callback(net, history)) for callback in callbacks]):  # noqa: C419
                        break
                else:
                    self.answer(session, pause, threads)
                bar.refresh()
        finally:
            bar.close()
        if pause == _core.Pause.diverged:
            raise self.abandon()
        return self.conclude()

    def answer(self, session: _core.Session, pause: _core.Pause, threads: int) -> None:
        """Give the engine what it paused for."""
        if pause == _core.Pause.factors:
            self.plan_factors(self.state.engine.progress.step)
        elif pause == _core.Pause.gradient:
            rows, outputs = session.preview_batch()
            session.give_gradient(
                *self.objective.call_function(outputs, self.training.targets[rows])
            )
        elif pause == _core.Pause.validation_loss and self.validation:
            inputs, targets, _, held = self.validation
            session.give_validation_loss(
                self.state.function_loss(self.objective, inputs, targets, held, threads)
            )

    def _status(self, session: _core.Session) -> tuple[int, str]:
        progress, history = self.state.engine.progress, self.read_history()
        scores = {name: values[-1] for name, values in history.items() if values}
        if progress.row and not scores:
            running = zip(self.objective.names, session.running_scores(), strict=True)
            scores = {name: value for name, value in running if value == value}
        epoch = f"epoch {progress.epoch + bool(progress.row)}/{self.length.epochs}"
        return progress.step, " ".join(
            [epoch, *(f"{name}={value:.3g}" for name, value in scores.items())]
        )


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
