"""Jobs, and the one copy of the data that they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scarecrow import _core
from scarecrow.arrays import Rows, as_numbers, as_table, check_column_order, column_names
from scarecrow.network import Sequential
from scarecrow.objective import Objective
from scarecrow.training import data, schedules
from scarecrow.training.history import History
from scarecrow.training.run import Run
from scarecrow.training.trainer import Trainer
from scarecrow.weighting import ClassWeight

RowChoice: TypeAlias = ArrayLike | slice | None

# The most steps of schedules that the jobs of one call hold between them: 64 MB.
_SCHEDULE_STEPS = 2**21


@dataclass(eq=False)
class Job:
    """A network, and how `train_many` is to train it.

    Args:
        net: Trained in place.
        trainer: Any trainer.
        rows: The training rows: row numbers, a mask or a slice. By default, all but the next.
        validation_rows: Likewise. By default, none.

    Attributes:
        history: None until the job has ended. It is set at once, so it outlasts a Ctrl-C.
    """

    net: Sequential
    trainer: Trainer
    rows: RowChoice = None
    validation_rows: RowChoice = None
    history: History | None = field(default=None, init=False)
    # Successive halving leaves a job unfinished after this many epochs.
    _until: int | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.net, Sequential) or not isinstance(self.trainer, Trainer):
            raise TypeError(
                "A Job takes a Sequential and then a trainer, not "
                f"{type(self.net).__name__} and {type(self.trainer).__name__}."
            )


def as_rows(choice: RowChoice, count: int, name: str) -> Rows:
    """Return checked row numbers."""
    rows = np.arange(count)[choice] if isinstance(choice, slice) else np.asarray(choice)
    if rows.dtype == bool:
        if rows.shape != (count,):
            raise ValueError(
                f"{name} is a mask of shape {rows.shape}, but there are {count:,} rows."
            )
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"{name} is empty.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ValueError(f"{name} must be row numbers, a mask or a slice.")
    if rows.size == count > 2 and rows.min() >= 0 and rows.max() <= 1:
        raise ValueError(f"{name} has a 0 or 1 for each row. For a mask, pass booleans.")
    for row in (rows.min(), rows.max()):
        if not 0 <= row < count:
            raise ValueError(f"{name} has {row}, but the rows are 0 to {count - 1:,}.")
    # A copy: the engine trusts these numbers while other threads run.
    return rows.astype(np.int64)


class SharedData:
    """The arrays of one call. Whatever its jobs have in common is checked and converted once."""

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        class_weight: ClassWeight | None,
    ) -> None:
        inputs = as_numbers(x, "inputs")
        self.x = as_table(inputs[:, None] if inputs.ndim == 1 else inputs, "inputs")
        self.y = as_numbers(y, "targets")
        self.sample_weight = (
            None if sample_weight is None else as_numbers(sample_weight, "sample_weight")
        )
        self.class_weight = class_weight
        self.columns = column_names(x)
        self._fitted: dict[object, tuple[Objective, data.Subset]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            SharedData,
            (self.x, self.y, self.sample_weight, self.class_weight),
            {"columns": self.columns},
        )

    def fit(self, net: Sequential, trainer: Trainer) -> tuple[Objective, data.Subset]:
        """Return a job's objective, and all the rows, checked against it."""
        state, loss = net._state, trainer.loss
        key = (
            id(loss) if callable(loss) else loss,
            trainer.metrics,
            state.ending,
            state.inputs,
            state.methods["inputs"],
        )
        check_column_order(state.columns, self.columns, "inputs")
        if key not in self._fitted:
            objective = trainer._objective(state)
            everything = data.checked(state, objective, self.x, self.y, self.sample_weight)
            data.check_precision(state, objective, everything)
            self._fitted[key] = objective, everything._replace(columns=self.columns)
        return self._fitted[key]

    def runs(
        self, jobs: Sequence[Job], resume: bool, threads: int, device: _core.Device | None
    ) -> list[Run]:
        """Return a run for each job. If any is at fault, nothing has changed."""
        divisions: dict[tuple[int, int, int], data.Division] = {}
        # Whole schedules if they fit, since a job that runs out of factors holds up the others.
        tables = schedules.Tables(max(256, _SCHEDULE_STEPS // max(len(jobs), 8)))
        runs = []
        for number, job in enumerate(jobs):
            try:
                objective, everything = self.fit(job.net, job.trainer)
                key = id(objective), id(job.rows), id(job.validation_rows)
                if key not in divisions:
                    divisions[key] = self._divide(job, objective, everything)
                run = Run(
                    job.trainer,
                    job.net._state,
                    objective,
                    divisions[key],
                    resume=resume,
                    threads=threads,
                    device=device,
                    tables=tables,
                    until=job._until,
                )
            except ValueError as error:
                raise ValueError(f"Job {number}: {error}") from error
            runs.append(run)
        return runs

    def _divide(self, job: Job, objective: Objective, everything: data.Subset) -> data.Division:
        count = everything.size
        rows = None if job.rows is None else as_rows(job.rows, count, "rows")
        validation = None
        if job.validation_rows is not None:
            held = as_rows(job.validation_rows, count, "validation_rows")
            validation = everything._replace(rows=held)
            if rows is None:
                others = np.bincount(held, minlength=count) == 0
                rows = as_rows(others, count, "What validation_rows leaves for training")
        return data.weigh(objective, everything._replace(rows=rows), validation, self.class_weight)
