"""Jobs, and the runs that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scarecrow import _core
from scarecrow._base.arrays import as_rows
from scarecrow.model import subsets
from scarecrow.model.network import Sequential, state_of
from scarecrow.training import data, schedules
from scarecrow.training.history import History
from scarecrow.training.run import Run
from scarecrow.training.shared_data import SharedData
from scarecrow.training.trainer import Trainer

RowChoice: TypeAlias = ArrayLike | slice | None

# The most steps of schedules that the jobs of one call hold between them: 64 MB.
_SCHEDULE_STEPS = 2**21


@dataclass(eq=False)
class Job:
    """A network, and how `train_many` is to train it.

    Args:
        net: Trained in place.
        trainer: Any trainer.
        rows: The training rows: row numbers, a mask or a slice. By default, all the others.
        validation_rows: Likewise, and none of them a training row. By default, none.
        pause_after: Leave the run unfinished after this many epochs, for `resume=True` to go on.

    Attributes:
        history: None until the job has ended. It is set at once, so it outlasts a Ctrl-C.
    """

    net: Sequential
    trainer: Trainer
    rows: RowChoice = None
    validation_rows: RowChoice = None
    pause_after: int | None = field(default=None, kw_only=True)
    history: History | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.net, Sequential) or not isinstance(self.trainer, Trainer):
            raise TypeError(
                "A Job takes a Sequential and then a trainer, not "
                f"{type(self.net).__name__} and {type(self.trainer).__name__}."
            )


def make_runs(
    jobs: Sequence[Job], shared: SharedData, resume: bool, threads: int, device: _core.Device | None
) -> list[Run]:
    """Return a run for each job. If any job is invalid, no network has changed."""
    splits: dict[tuple[int, int, int], data.Split] = {}
    # Whole schedules if they fit, since a job that runs out of factors holds up the others.
    factor_cache = schedules.FactorCache(max(256, _SCHEDULE_STEPS // max(len(jobs), 8)))
    runs = []
    for number, job in enumerate(jobs):
        try:
            objective, all_rows = shared.checked(job.net, job.trainer)
            key = id(objective), id(job.rows), id(job.validation_rows)
            if key not in splits:
                splits[key] = data.weigh(objective, *_subsets(job, all_rows), shared.class_weight)
            run = Run(
                job.trainer,
                state_of(job.net),
                objective,
                splits[key],
                resume=resume,
                threads=threads,
                device=device,
                factor_cache=factor_cache,
                pause_after=job.pause_after,
            )
        except ValueError as error:
            raise ValueError(f"Job {number}: {error}") from error
        runs.append(run)
    return runs


def _subsets(job: Job, all_rows: subsets.Subset) -> tuple[subsets.Subset, subsets.Subset | None]:
    count = all_rows.size
    rows = None if job.rows is None else as_rows(job.rows, count, "rows")
    if job.validation_rows is None:
        return all_rows._replace(rows=rows), None
    held = as_rows(job.validation_rows, count, "validation_rows")
    if rows is None:
        others = np.bincount(held, minlength=count) == 0
        rows = as_rows(others, count, "What validation_rows leaves for training")
    elif (shared := np.isin(held, rows)).any():
        raise ValueError(
            f"Row {held[shared.argmax()]:,} is in both rows and validation_rows, so the validation "
            "scores would leak. Leave out rows= to train on all the others."
        )
    return all_rows._replace(rows=rows), all_rows._replace(rows=held)
