"""Training one network a fold, and keeping them all as they were at one epoch.

Were each to keep its own best epoch, it would fit the few rows that it is judged on. On a small
table the scores out of fold would then be far too good, and the calibration too sure.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from scarecrow.many.jobs import Job
from scarecrow.many.training import Workshop

_LOOKS = 15  # so that each cycle of the schedule ends with one


def train_together(
    workshop: Workshop,
    jobs: list[Job],
    badness: Callable[[], float],
    watch: Callable[[float], None],
) -> None:
    """Leave the networks as they were when `badness` was least, also after an error.

    Args:
        watch: Is told the share of the work that is done, and may raise.
    """
    epochs = jobs[0].trainer.epochs or 0
    least, best = math.inf, [job.net.parameters for job in jobs]

    def report(start: int, end: int, share: float) -> None:
        watch(min(start + share * end, end) / epochs)

    try:
        for start, end in pairwise(sorted({look * epochs // _LOOKS for look in range(_LOOKS + 1)})):
            for job in jobs:
                job._until = end
            for history in workshop.train(
                jobs, resume=start > 0, watch=partial(report, start, end)
            ):
                if history.error:
                    raise history.error
            if (found := badness()) <= least:
                least, best = found, [job.net.parameters for job in jobs]
            if end < epochs:
                watch(end / epochs)
    finally:
        for job, parameters in zip(jobs, best, strict=True):
            job.net._state.forget_training()
            if least < math.inf:
                job.net.parameters = parameters
