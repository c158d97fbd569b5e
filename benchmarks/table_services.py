"""A table model's losses beside LightGBM's, its intervals' coverage, and its Shapley values beside
shap's: `table_services.py [suite or folder]`, which names the tables for the intervals.
"""

import sys
import warnings
from collections.abc import Callable
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from harness import figure, print_header, print_row, seconds_of
from scarecrow.estimators import TableRegressor
from scarecrow.estimators.table.regression_scores import mean_loss
from scarecrow.table_model import shapley
from scarecrow.table_model.losses import table_loss
from tables import splits, tables

OBJECTIVES = {
    "absolute_error": {"objective": "l1"},
    "quantile:0.9": {"objective": "quantile", "alpha": 0.9},
}


def lightgbm(loss: str, x: pd.DataFrame, y: np.ndarray, stops_early: bool) -> Callable[..., Any]:
    """Return `predict` at the defaults, or for the mean of five folds' models that stop early."""
    import lightgbm

    settings = OBJECTIVES.get(loss, {"objective": loss}) | {"verbose": -1}
    if not stops_early:
        return lightgbm.train(settings, lightgbm.Dataset(x, y)).predict
    folds = lightgbm.cv(
        settings | {"learning_rate": 0.05},
        lightgbm.Dataset(x, y),
        2000,
        stratified=False,
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]
    return lambda rows: np.mean(folds.predict(rows, num_iteration=folds.best_iteration), axis=0)


def losses() -> None:
    title = "Deviance or loss over three folds, and ours as a ratio to LightGBM's"
    print_header(
        title, "table", "loss", "scarecrow", "to its defaults", "to early stopping", "total"
    )
    for name, entry, table in tables("amounts"):
        x, y = table.drop(columns="target"), table["target"].to_numpy(float)
        coded = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
        for loss in entry["losses"]:
            predicted = np.zeros((3, len(y), 1))
            for train, test in KFold(3, shuffle=True, random_state=0).split(x):
                model = TableRegressor(loss=loss, outliers="keep", random_state=0, progress=False)
                predicted[0, test, 0] = model.fit(x.iloc[train], y[train]).predict(x.iloc[test])
                for row in (1, 2):
                    predict = lightgbm(loss, coded.iloc[train], y[train], row == 2)
                    predicted[row, test, 0] = predict(coded.iloc[test])
            ours, *theirs = (mean_loss(table_loss(loss), y, each) for each in predicted)
            total = "" if loss in OBJECTIVES else f"{predicted[0].sum() / y.sum():.3f}"
            print_row(name, loss, f"{ours:.4g}", *(f"{ours / each:.3f}" for each in theirs), total)


def intervals(source: str) -> None:
    title = (
        "Test rows within the 0.9 interval: all, and the thirds with the narrowest and the widest"
    )
    print_header(title, "table", "all", "narrowest", "widest", "their ratio of widths")
    for name, entry, table in tables(source):
        if entry["task"] != "regression":
            continue
        x, y, found = table.drop(columns="target"), table["target"].to_numpy(), []
        for train, test in splits(len(y)):
            model = TableRegressor(random_state=0, progress=False).fit(x.iloc[train], y[train])
            lower, upper = model.predict_interval(x.iloc[test], 0.9).T
            within, widths = (lower <= y[test]) & (y[test] <= upper), upper - lower
            narrow, _, wide = np.array_split(widths.argsort(), 3)
            shares = (within[rows].mean() for rows in (slice(None), narrow, wide))
            found.append([*shares, widths[wide].mean() / widths[narrow].mean()])
        print_row(name, *(f"{fmean(each):.3f}" for each in zip(*found, strict=True)))


def explanations() -> None:
    """Both explain one model against one background. Errors are from 30 times our own sample."""
    import shap

    random = np.random.default_rng(0)
    x = random.normal(size=(10_000, 20)) + random.normal(size=(10_000, 1)) / 2
    y = (
        np.sin(x[:, 0] * x[:, 1])
        + x[:, 2:5].prod(axis=1) / 2
        + abs(x[:, 5:12].sum(axis=1))
        + x[:, 12]
    )
    model = TableRegressor(random_state=0, progress=False).fit(x, y + random.normal(0, 0.3, len(y)))
    encoded, schema = model.transform(x), model.schema_
    background = np.column_stack(
        [
            x[
                abs(model.background_.x[:, own[-1], None] - encoded[:, own[-1]]).argmin(axis=1),
                column,
            ]
            for column, own in enumerate(schema.own_positions.values())
        ]
    )
    rows = x[:10]
    with patch.object(shapley, "_MIN_COALITIONS", 30 * 40):
        exact = model.explain(rows).values

    def report(method: str, explain: Callable[[np.ndarray], np.ndarray], seconds: float) -> None:
        error = np.sqrt(np.mean((explain(rows) - exact) ** 2) / np.mean(exact**2))
        print_row(method, figure(seconds), f"{error:.1%}")

    title = f"Explaining 100 rows of 20 columns, with {len(model.networks_)} networks"
    print_header(title, "method", "seconds", "relative error")
    report("`explain`", lambda rows: model.explain(rows).values, seconds_of(model.explain, x[:100]))
    kernel = shap.KernelExplainer(model.predict, background)
    for samples in (100, 200, 400, 800):

        def theirs(rows: np.ndarray, samples: int = samples) -> np.ndarray:
            return kernel.shap_values(rows, nsamples=samples, l1_reg=False, silent=True)

        report(f"`KernelExplainer`, {samples} samples", theirs, 10 * seconds_of(theirs, rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    losses()
    intervals(sys.argv[1] if len(sys.argv) > 1 else "tuning")
    explanations()
