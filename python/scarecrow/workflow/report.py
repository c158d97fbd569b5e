"""The report: one HTML file that needs nothing else."""

import math
import time

from scarecrow import __version__
from scarecrow.workflow import plots
from scarecrow.workflow.drivers import drivers
from scarecrow.workflow.html import render
from scarecrow.workflow.training import Outcome


def report(outcome: Outcome, deadline: float = math.inf) -> str:
    """Return the page, by a deadline on `time.monotonic`'s clock."""
    data, model = outcome.data, outcome.model
    start = time.monotonic()
    result = plots.result_plot(data, model, outcome.holdout.test, outcome.outputs)
    drawing = time.monotonic() - start
    fit = plots.fit_plot(data, model)
    # A third of the time that is left, so that the last plot has the rest.
    found = drivers(outcome, (deadline - drawing + 2 * time.monotonic()) / 3)
    drawn = [result, plots.importance_plot(outcome, deadline - drawing - time.monotonic()), fit]
    return render(
        "report.html",
        outcome=outcome,
        plots=filter(None, drawn),
        drivers=found,
        version=__version__,
    )
