"""Early stopping for all of a recipe's folds together, at one shared epoch.

If each network kept its own best epoch, it would overfit its few validation rows. On a small table
the out-of-fold scores would then be far too good, and the probabilities overconfident.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job

EVALUATIONS = 15  # so that each cycle of the schedule ends with one


def train_together(
    executor: Executor,
    jobs: list[Job],
    validation_loss: Callable[[], float],
    on_progress: Callable[[float], None],
) -> tuple[int, float]:
    """Leave the networks as they were when `validation_loss` was lowest, also after an error.

    Args:
        on_progress: Gets the fraction of the work that is done, and may raise.

    Returns:
        After how many epochs that was, and the loss.
    """
    epochs = jobs[0].trainer.epochs or 0
    min_loss, best_epoch, best = math.inf, epochs, [job.net.parameters for job in jobs]

    def report(start: int, end: int, share: float) -> None:
        on_progress(min(start + share * end, end) / epochs)

    checkpoints = sorted({number * epochs // EVALUATIONS for number in range(EVALUATIONS + 1)})
    try:
        for start, end in pairwise(checkpoints):
            _advance(executor, jobs, start, end, partial(report, start, end))
            if (loss := validation_loss()) <= min_loss:
                min_loss, best_epoch, best = loss, end, [job.net.parameters for job in jobs]
            if end < epochs:
                on_progress(end / epochs)
    finally:
        for job, parameters in zip(jobs, best, strict=True):
            job.net.forget_training()
            if min_loss < math.inf:
                job.net.parameters = parameters
    return best_epoch, min_loss


def train_whole(executor: Executor, jobs: list[Job], on_progress: Callable[[float], None]) -> None:
    """Train to the end of the schedule, with no validation."""
    _advance(executor, jobs, 0, jobs[0].trainer.epochs or 0, on_progress)
    for job in jobs:
        job.net.forget_training()


def _advance(
    executor: Executor, jobs: list[Job], start: int, end: int, on_progress: Callable[[float], None]
) -> None:
    for job in jobs:
        job.pause_after = end
    for history in executor.train(jobs, resume=start > 0, on_progress=on_progress):
        if history.error:
            raise history.error
