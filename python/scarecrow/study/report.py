"""The report: one HTML file that needs nothing else."""

from __future__ import annotations

from scarecrow import __version__
from scarecrow.study import pictures
from scarecrow.study.html import render
from scarecrow.study.training import Outcome


def report(outcome: Outcome) -> str:
    """Return the page."""
    data, model = outcome.data, outcome.model
    drawn = [
        pictures.result_picture(data, model, outcome.division.test, outcome.outputs),
        pictures.importance_picture(outcome),
        pictures.fit_picture(data, model),
    ]
    return render("report.html", outcome=outcome, pictures=filter(None, drawn), version=__version__)
