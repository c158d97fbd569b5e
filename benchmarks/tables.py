"""Scores the table models beside CatBoost, by the protocol that docs/performance.md states."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error, zero_one_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

import catalogue
from catalogue import Entry
from harness import figure, print_header, print_row, seconds_of
from scarecrow.estimators import TableClassifier, TableRegressor

MEASURES = ("error", "log loss", "fit", "predict", "one row")
MAX_TRAINING_ROWS = 10_000
# One split of a smaller table is too noisy, so it gets three.
MIN_ROWS_FOR_ONE_SPLIT = 3500

Scores = dict[str, float]


def tables(source: str) -> Iterator[tuple[str, Entry, pd.DataFrame]]:
    """Yield the prepared tables of a suite in the catalogue, or of a folder."""
    if source in catalogue.SUITES:
        for name, entry in catalogue.SUITES[source].items():
            yield name, entry, catalogue.load(name, entry)
    else:
        for entry in json.loads(Path(source, "index.json").read_text("utf-8")):
            name = entry["name"]
            yield name, entry, catalogue.read_prepared(Path(source, f"{name}.csv.gz"))


def splits(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield training and test rows. A random quarter is the test set."""
    for seed in [0] if rows >= MIN_ROWS_FOR_ONE_SPLIT else [0, 1, 2]:
        test, rest = np.split(np.random.default_rng(seed).permutation(rows), [rows // 4])
        yield rest[:MAX_TRAINING_ROWS], test


def evaluate(model: Any, task: str, x: pd.DataFrame, y: np.ndarray) -> Scores:
    if task == "regression":
        return {"error": root_mean_squared_error(y, model.predict(x))}
    # Float32 probabilities sum to 1 less exactly than log_loss demands of float64.
    probabilities = normalize(model.predict_proba(x).astype(float), "l1")
    return {
        "error": zero_one_loss(y, np.take(model.classes_, probabilities.argmax(axis=1))),
        "log loss": log_loss(y, probabilities, labels=model.classes_),
    }


def score(new_model: Callable[[], Any], task: str, x: pd.DataFrame, y: np.ndarray) -> list[Scores]:
    """Return the means, over the splits, of the test scores and the seconds that a fit takes."""
    results = []
    for train, test in splits(len(y)):
        model = new_model()
        seconds = seconds_of(model.fit, x.iloc[train], y[train])
        results.append(evaluate(model, task, x.iloc[test], y[test]) | {"fit": seconds})
    return [{measure: fmean(result[measure] for result in results) for measure in results[0]}]


def score_whole(
    new_model: Callable[[], Any], task: str, x: pd.DataFrame, y: np.ndarray
) -> list[Scores]:
    """Return the scores on a shuffled table's first quarter, then those of any distilled model."""
    cut, model = len(y) // 4, new_model()
    training, test = x.iloc[cut:], x.iloc[:cut]

    def scores(fitted: Any, seconds: float) -> Scores:
        predict = fitted.predict if task == "regression" else fitted.predict_proba
        found = evaluate(fitted, task, test, y[:cut]) | {"fit": seconds}
        if len(getattr(fitted, "classes_", ())) == 2:
            found["error"] = 1 - roc_auc_score(y[:cut], predict(test)[:, 1])
        for measure, rows, repeats in (("predict", test, 3), ("one row", test.iloc[:1], 30)):
            found[measure] = min(seconds_of(predict, rows) for _ in range(repeats))
        return found

    results = [scores(model, fit := seconds_of(model.fit, training, y[cut:]))]
    if getattr(model, "effort", None) == "medium":
        start, student = perf_counter(), model.distill(training)
        results.append(scores(student, fit + perf_counter() - start))
    return results


def ours(effort: str, task: str) -> Any:
    kind = TableRegressor if task == "regression" else TableClassifier
    return kind(effort=effort, random_state=0, progress=False)


def catboost(entry: Entry, x: pd.DataFrame, y: np.ndarray) -> Any:
    """Every column that is not numeric is categorical, unless the entry lists it as free text."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    strings, text = list(x.select_dtypes(exclude="number")), entry.get("text", [])
    options = {
        "cat_features": [name for name in strings if name not in text],
        "text_features": text or None,
        "verbose": 0,
        "allow_writing_files": False,
    }
    # With many classes, its target encoding takes more than half an hour.
    if entry["task"] != "regression" and len(np.unique(y)) > 10:
        options["one_hot_max_size"] = 255
    # Only where it is needed, since this would be most of the time that one row takes.
    incomplete = [name for name in strings if x[name].isna().any()]
    fill_missing = FunctionTransformer(lambda x: x.fillna(dict.fromkeys(incomplete, "missing")))
    kind = CatBoostRegressor if entry["task"] == "regression" else CatBoostClassifier
    return make_pipeline(fill_missing, kind(**options)) if incomplete else kind(**options)


def cell(values: Scores, measures: tuple[str, ...], show: Callable[[float], str]) -> str:
    return " / ".join(show(values[measure]) if measure in values else "-" for measure in measures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables",
        nargs="?",
        default="tuning",
        help=f"{' or '.join(catalogue.SUITES)}; or a folder of <name>.csv.gz files, each with a"
        ' column "target", and an index.json that lists each one\'s "name" and "task"',
    )
    parser.add_argument("--efforts", nargs="+", default=["low", "medium", "high"])
    parser.add_argument(
        "--whole",
        action="store_true",
        help="train on three quarters of the rows, score by ROC AUC, and time prediction too",
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    loaded = list(tables(options.tables))  # so that a failed download ends the run at once

    scorer, measures = (score_whole, MEASURES) if options.whole else (score, MEASURES[:3])
    ratios: dict[str, list[Scores]] = {effort: [] for effort in options.efforts}
    if options.whole and "medium" in ratios:
        ratios["distilled"] = []
    title = f"{' / '.join(measures)}: CatBoost's, in seconds, and ours as ratios to them"
    print_header(title, "table", "CatBoost", *ratios)
    for name, entry, table in loaded:
        task, x, y = entry["task"], table.drop(columns="target"), table["target"].to_numpy()
        (theirs,) = scorer(partial(catboost, entry, x, y), task, x, y)
        for effort in options.efforts:
            results = scorer(partial(ours, effort, task), task, x, y)
            for column, scores in zip((effort, "distilled"), results, strict=False):
                ratios[column].append({each: scores[each] / theirs[each] for each in theirs})
        print_row(
            name,
            cell(theirs, measures, lambda value: figure(value) if value >= 1 else f"{value:.3g}"),
            *(cell(found[-1], measures, figure) for found in ratios.values()),
        )
    means = [
        {
            measure: geometric_mean(present)
            for measure in MEASURES
            if (present := [table[measure] for table in found if measure in table])
        }
        for found in ratios.values()
    ]
    print_row("**geometric mean**", "", *(cell(mean, measures, "{:.3f}".format) for mean in means))


if __name__ == "__main__":
    main()
