"""Training jobs on the active joblib backend, which does all the scheduling and networking."""

from __future__ import annotations

import pickle
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from scarecrow._base import devices
from scarecrow.model.model_file import Snapshot
from scarecrow.parallel.jobs import Job, make_runs
from scarecrow.training.history import History
from scarecrow.training.population import train_locally
from scarecrow.training.run import Run
from scarecrow.training.shared_data import SharedData

# Enough that workers finish together and a lost one costs little, and few enough that tiny jobs are
# not swamped by the cost of a task.
_TASKS_PER_WORKER = 8
_MIN_DASK_WORKERS = 8  # that tasks are cut for

# For each job of a task: its number, its network, and its history.
_Results = list[tuple[int, Snapshot, History | None]]


class Cluster:
    """A joblib backend with worker processes, and the data that has been sent to it."""

    def __init__(self, backend: Any, workers: int, shared: SharedData) -> None:
        self._workers = workers
        self._backend = backend
        self._shared = shared
        self._sent: object = None

    @classmethod
    def active(cls, shared: SharedData) -> Cluster | None:
        """Return the backend that the caller has chosen with `joblib.parallel_config`, if any."""
        if "joblib" not in sys.modules:
            return None
        import joblib

        backend, _ = joblib.parallel.get_active_backend()
        # Threads of our own beat joblib's, and inside a worker the cores are already shared out.
        if getattr(backend, "uses_threads", False) or backend.nesting_level:
            return None
        if hasattr(backend, "client"):
            # Dask's workers are elsewhere however few they are, and an adaptive cluster grows only
            # if tasks are waiting. With no worker, this call waits for one or raises.
            return cls(backend, max(backend.effective_n_jobs(-1), _MIN_DASK_WORKERS), shared)
        workers = joblib.effective_n_jobs(None)
        return cls(backend, workers, shared) if workers > 1 else None

    def _on_joblib(self, groups: list[bytes], *settings: object) -> Iterator[_Results]:
        # joblib's process backends share the large arrays as memory maps.
        import joblib

        streams = self._backend.supports_return_generator
        return_as = "generator_unordered" if streams else "list"
        parallel = joblib.Parallel(return_as=return_as, batch_size=1)
        task = joblib.delayed(_train_group)
        yield from parallel(task(group, self._shared, *settings) for group in groups)

    def _on_dask(self, groups: list[bytes], *settings: object) -> Iterator[_Results]:
        # Through the backend's own client, because joblib.Parallel waits for ever for a task that
        # Dask itself has failed: on a worker without this library, say.
        from distributed import as_completed

        submit = partial(self._backend.client.submit, pure=False, **self._backend.submit_kwargs)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task's result, the data goes to each worker once. Unlike scattered data, it is
            # made again if the workers that hold it die.
            self._sent = self._sent or submit(_identity, self._shared)
            finishing = as_completed(
                [submit(_train_group, group, self._sent, *settings) for group in groups]
            )
        try:
            for future in finishing:
                yield future.result()
        finally:
            finishing.clear()  # Dask drops the tasks that nobody holds

    def train(
        self,
        jobs: Sequence[Job],
        runs: Sequence[Run],
        resume: bool,
        threads: int,
        device: str,
        report: Callable[[int], None],
    ) -> None:
        """Give each job its history and each network its result, as they come back."""
        import cloudpickle

        def work(number: int) -> int:
            run = runs[number]
            return run.length.epochs * run.training.size * jobs[number].net.parameter_count

        # Round-robin from the longest job, so that the groups take about equally long.
        order = sorted(range(len(jobs)), key=work, reverse=True)
        count = min(len(jobs), _TASKS_PER_WORKER * self._workers)
        groups = [
            cloudpickle.dumps({number: jobs[number] for number in order[first::count]})
            for first in range(count)
        ]
        send = self._on_dask if hasattr(self._backend, "client") else self._on_joblib
        steps = 0
        # A backend runs a task for each of its threads, so by default a task takes only one.
        for results in send(groups, resume, threads or 1, device):
            for number, saved, history in results:
                runs[number].adopt(saved)
                jobs[number].history = history
                steps += runs[number].steps
            report(steps)


def _identity(shared: SharedData) -> SharedData:
    return shared


def _train_group(
    pickled: bytes, shared: SharedData, resume: bool, threads: int, device: str
) -> _Results:
    group: dict[int, Job] = pickle.loads(pickled)
    jobs = list(group.values())
    runs = make_runs(jobs, shared, resume, threads, devices.resolve(device))
    train_locally(jobs, runs, threads, lambda steps: None)
    return [(number, job.net.to_snapshot(), job.history) for number, job in group.items()]
