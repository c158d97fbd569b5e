"""Many runs together, on this machine's cores, or its GPU."""

from collections.abc import Callable, Sequence
from typing import Protocol

from scarecrow import _core
from scarecrow.training.history import History
from scarecrow.training.run import ENDINGS, SLICE_SECONDS, Run


class _HasHistory(Protocol):
    """Where a run's history goes once it has ended."""

    history: History | None


def train_locally(
    jobs: Sequence[_HasHistory], runs: Sequence[Run], threads: int, report: Callable[[int], None]
) -> None:
    """Give each job its history. `report(steps done)` is called now and then."""
    native: list[tuple[_HasHistory, Run]] = []
    others: list[tuple[_HasHistory, Run]] = []
    for job, run in zip(jobs, runs, strict=True):
        job.history = run.result_without_training()
        if job.history is None:
            (others if run.objective.function else native).append((job, run))
    population = _core.Population([run.session for _, run in native], threads)
    for _, run in native + others:
        run.begin()

    unfinished, steps = len(native), 0
    try:
        while unfinished:
            for number in population.advance(SLICE_SECONDS):
                job, run = native[number]
                if run.session.pause in ENDINGS:
                    job.history = run.end()
                    unfinished -= 1
                else:
                    run.answer()
                    population.enqueue(number)
            report(steps := population.steps_done())
    finally:
        for job, run in native if unfinished else ():
            run.session.close()
            # Ctrl-C arrives just as a slice returns, before the jobs that ended in it are recorded.
            if job.history is None and run.session.pause in ENDINGS:
                job.history = run.end()

    # A loss function needs the interpreter at every step, so its jobs go one at a time.
    for job, run in others:
        job.history = run.execute(None, (), False)
        report(steps := steps + run.steps)
