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

_EVALUATIONS = 15  # so that each cycle of the schedule ends with one


def train_together(
    executor: Executor,
    jobs: list[Job],
    validation_loss: Callable[[], float],
    on_progress: Callable[[float], None],
) -> None:
    """Leave the networks as they were when `validation_loss` was lowest, also after an error.

    Args:
        on_progress: Gets the fraction of the work that is done, and may raise.
    """
    epochs = jobs[0].trainer.epochs or 0
    min_loss, best = math.inf, [job.net.parameters for job in jobs]

    def report(start: int, end: int, share: float) -> None:
        on_progress(min(start + share * end, end) / epochs)

    try:
        for start, end in pairwise(
            sorted({number * epochs // _EVALUATIONS for number in range(_EVALUATIONS + 1)})
        ):
            for job in jobs:
                job.pause_after = end
            for history in executor.train(
                jobs, resume=start > 0, on_progress=partial(report, start, end)
            ):
                if history.error:
                    raise history.error
            if (loss := validation_loss()) <= min_loss:
                min_loss, best = loss, [job.net.parameters for job in jobs]
            if end < epochs:
                on_progress(end / epochs)
    finally:
        for job, parameters in zip(jobs, best, strict=True):
            job.net.forget_training()
            if min_loss < math.inf:
                job.net.parameters = parameters
