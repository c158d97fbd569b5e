"""Training many jobs in one call."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

from numpy.typing import ArrayLike

from scarecrow._base import checks, devices
from scarecrow.data.weighting import ClassWeight
from scarecrow.model.network import state_of
from scarecrow.parallel.jobs import Job, make_runs
from scarecrow.parallel.remote import Cluster
from scarecrow.training.history import History
from scarecrow.training.population import train_locally
from scarecrow.training.progress_bar import ProgressBar
from scarecrow.training.shared_data import SharedData


class Executor:
    """Runs lists of jobs over one set of data: on local threads, a GPU or a cluster."""

    def __init__(
        self, shared: SharedData, threads: int | None, device: str, progress: bool | None
    ) -> None:
        self.shared = shared
        self.threads = checks.thread_count(threads)
        self._progress = checks.optional_flag("progress", progress)
        self._cluster = Cluster.active(shared)
        self._device_name = checks.choice("device", device, devices.NAMES)
        # On a cluster, it is the workers that need the GPU.
        self._device = None if self._cluster else devices.resolve(device)

    def train(
        self,
        jobs: Sequence[Job],
        resume: bool = False,
        on_progress: Callable[[float], None] | None = None,
    ) -> list[History]:
        """Train the jobs, and return their histories.

        While some are unfinished, `on_progress` gets the fraction of steps done. It may raise.
        """
        _check_distinct(jobs)
        with ExitStack() as locks:
            for job in jobs:
                locks.enter_context(state_of(job.net))
            runs = make_runs(jobs, self.shared, resume, self.threads, self._device)
            for job in jobs:
                job.history = None
            total, steps = sum(run.steps for run in runs), 0

            def status() -> tuple[int, str]:
                # A job that stopped early counts as a whole one.
                ended = [
                    run for job, run in zip(jobs, runs, strict=True) if job.history is not None
                ]
                done = max(steps, sum(run.steps for run in ended))
                return min(done, total), f"{len(ended):,}/{len(jobs):,} networks"

            def report(done: int) -> None:
                nonlocal steps
                steps = done
                bar.refresh()
                if on_progress and any(job.history is None for job in jobs):
                    on_progress(done / max(total, 1))

            with ProgressBar(self._progress, total, status) as bar:
                if self._cluster and jobs:
                    self._cluster.train(jobs, runs, resume, self.threads, self._device_name, report)
                else:
                    train_locally(jobs, runs, self.threads, report)
        return [job.history for job in jobs if job.history is not None]


def _check_distinct(jobs: Sequence[Job]) -> None:
    first_use: dict[int, int] = {}
    for number, job in enumerate(jobs):
        if not isinstance(job, Job):
            raise TypeError(f"Item {number} of the list is {job!r:.60}, not an sc.Job.")
        if (earlier := first_use.setdefault(id(job.net), number)) != number:
            raise ValueError(f"Jobs {earlier} and {number} have the same network. Use net.copy().")


def warn_of_divergence(histories: Sequence[History], noun: str) -> None:
    """Warn the caller's caller, once, if any of the runs diverged."""
    failed = [number for number, history in enumerate(histories) if history.error]
    if failed:
        warnings.warn(
            f"{len(failed):,} of {checks.plural(len(histories), noun)} diverged. The first is "
            f"{noun} {failed[0]}. {histories[failed[0]].error}",
            RuntimeWarning,
            stacklevel=3,
        )


def train_many(
    jobs: Iterable[Job],
    x: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    resume: bool = False,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> list[History]:
    """Train every job's network in place, over one copy of the data, and return their histories.

    Each gets the same bits as if its trainer had been given its rows alone. The arguments are those
    of `Trainer.train`. Inside `joblib.parallel_config`, the jobs go to that backend's workers.

    A job that diverges has the reason in its history's `error`, and a warning is given; the others
    finish. After Ctrl-C, finished jobs have their `history`, and `resume=True` finishes the rest.
    """
    executor = Executor(SharedData(x, y, sample_weight, class_weight), threads, device, progress)
    histories = executor.train(checks.as_list("jobs", jobs), checks.flag("resume", resume))
    warn_of_divergence(histories, "job")
    return histories
