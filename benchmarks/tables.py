"""The table models beside CatBoost, on a folder of tables: `make bench-tables TABLES=folder`.

The folder has its own `protocol.py`, whose `tables(folder)` yields each table's entry, frame and
targets, and whose `score(make_model, task, x, y)` returns "error", "seconds" and, for classes,
"log_loss". An entry has a "name", a "task", and "categorical" columns, which only CatBoost is told.
"""

import argparse
import runpy
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from harness import figure, print_header, print_row
from scarecrow.estimators import TableClassifier, TableRegressor

MEASURES = ("error", "log_loss", "seconds")


def ours(effort: str, task: str) -> Any:
    kind = TableRegressor if task == "regression" else TableClassifier
    return kind(effort=effort, random_state=0, progress=False)


def catboost(categorical: list[str], y: np.ndarray, task: str) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    options = {"cat_features": categorical, "verbose": 0, "allow_writing_files": False}
    # With many classes, its own encoding of levels takes more than half an hour.
    if task != "regression" and len(np.unique(y)) > 10:
        options["one_hot_max_size"] = 255
    as_text = FunctionTransformer(
        lambda x: x.assign(**{name: x[name].fillna("missing").astype(str) for name in categorical})
    )
    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    return make_pipeline(as_text, kind(**options))


def cell(values: dict[str, float], show: Any) -> str:
    return " / ".join(show(values[measure]) if measure in values else "-" for measure in MEASURES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--efforts", nargs="+", default=["low", "medium", "high"])
    options = parser.parse_args()
    protocol = runpy.run_path(str(options.folder / "protocol.py"))
    warnings.simplefilter("ignore")

    title = "Error / log loss / fit seconds: CatBoost's, and ours as ratios to them"
    print_header(title, "table", "CatBoost", *options.efforts)
    ratios: dict[str, list[dict[str, float]]] = {effort: [] for effort in options.efforts}
    for entry, x, y in protocol["tables"](options.folder):
        score = partial(protocol["score"], task=entry["task"], x=x, y=y)
        theirs = score(partial(catboost, entry["categorical"], y))
        for effort, found in ratios.items():
            scores = score(partial(ours, effort))
            found.append({measure: scores[measure] / theirs[measure] for measure in theirs})
        cells = [cell(found[-1], figure) for found in ratios.values()]
        print_row(
            entry["name"],
            cell(theirs, lambda value: figure(value) if value >= 1 else f"{value:.3f}"),
            *cells,
        )
    means = [
        {
            measure: geometric_mean(present)
            for measure in MEASURES
            if (present := [table[measure] for table in found if measure in table])
        }
        for found in ratios.values()
    ]
    print_row("**geometric mean**", "", *(cell(mean, "{:.3f}".format) for mean in means))


if __name__ == "__main__":
    main()
