"""The report: one HTML file that needs nothing else."""

from scarecrow import __version__
from scarecrow.workflow import plots
from scarecrow.workflow.html import render
from scarecrow.workflow.training import Outcome


def report(outcome: Outcome) -> str:
    """Return the page."""
    data, model = outcome.data, outcome.model
    drawn = [
        plots.result_plot(data, model, outcome.holdout.test, outcome.outputs),
        plots.importance_plot(outcome),
        plots.fit_plot(data, model),
    ]
    return render("report.html", outcome=outcome, plots=filter(None, drawn), version=__version__)
