"""Training a model on a dataset, and scoring it on rows that it never met."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scarecrow._base.arrays import Doubles, Rows
from scarecrow.estimators.table.classifier import TableClassifier
from scarecrow.estimators.table.model import TableModel
from scarecrow.estimators.table.outliers import find_wild_totals
from scarecrow.estimators.table.regressor import TableRegressor
from scarecrow.table_model.amounts import exposures_of
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.holdout import Holdout, folds
from scarecrow.workflow.leaks import leaking_columns
from scarecrow.workflow.scores import Scores, score

_FEW_TEST_ROWS = 30


@dataclass(frozen=True)
class Outcome:
    """A model, with its outputs and scores on the test rows, and reasons to doubt them."""

    data: Dataset
    holdout: Holdout
    model: TableModel
    outputs: Doubles
    scores: Scores
    warnings: list[str]


def refuse_outliers(data: Dataset, remedy: str) -> None:
    """Raise if the target has wild values or a code, in any row. `remedy` says how to keep them."""
    if data.classifies:
        return
    inputs, rows = data.inputs, np.arange(len(data.y))
    found = find_wild_totals(
        data.y,
        exposures_of(inputs, None),
        rows,
        lambda: inputs.schema.fitted(inputs).encode(inputs),
    )
    if found:
        raise ValueError(
            f"{found.describe(repr(data.target), inputs)} Correct the file, or pass --missing "
            f"{found.values[0]:.15g} to leave out a value that stands for a missing one. If the "
            f"values are real, {remedy}."
        )


def new_model(data: Dataset, **settings: Any) -> TableModel:
    """Return a model that is yet to be fitted, and takes the columns as they have been read."""
    settings["column_types"] = {name: data.kinds[name] for name in data.inputs}
    if data.classifies:
        return TableClassifier(**settings)
    return TableRegressor(outliers="keep", **settings)  # `refuse_outliers` sees the test rows too


def fit(data: Dataset, rows: Rows, distill: bool = False, **settings: Any) -> TableModel:
    """Return a model of some rows, which remembers how their file was read."""
    model = new_model(data, cv=folds(data, rows), **settings)
    model.fit(inputs := data.inputs.take(rows), data.y[rows], groups=data.groups_of(rows))
    return model.distill(inputs) if distill else model


def assess(data: Dataset, holdout: Holdout, model: TableModel) -> Outcome:
    """Score a model of the training rows on the test rows."""
    outputs = model.outputs_of(inputs := data.inputs.take(holdout.test))
    scores = score(model, outputs, data.y[holdout.test], exposures_of(inputs, None))
    warnings = [
        f"{name!r} alone almost determines {data.target!r}. If it will not be known when you "
        "predict, leave it out (--drop)."
        for name in leaking_columns(data)
    ]
    if not scores.beats_baseline:
        warnings.append("The model does no better than the baseline.")
    if scores.rows < _FEW_TEST_ROWS:
        warnings.append(f"With only {scores.rows} rows to score on, the scores are rough.")
    return Outcome(data, holdout, model, outputs, scores, warnings)
