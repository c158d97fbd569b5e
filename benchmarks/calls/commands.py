"""Reading a CSV file, and `scarecrow predict`, beside pandas and a script that runs CatBoost."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from contenders import OURS, Work, repeated
from harness import Case
from workloads import Workload

FOLDER = Path(__file__).parents[2] / "build" / "calls"
CATEGORIES = ["shop", "day"]
SCRIPT = """
import sys, catboost, pandas
table = pandas.read_csv(sys.argv[2], engine="pyarrow", dtype={"day": str})
model = catboost.CatBoostRegressor().load_model(sys.argv[1])
table["prediction"] = model.predict(table[model.feature_names_])
table.to_csv(sys.argv[3], index=False)
"""


def sales(rows: int) -> Path:
    """Return a file of about 100 bytes a row: eleven numbers, a category, a date and a target."""
    import pandas as pd

    if not (path := FOLDER / f"sales-{rows}.csv").exists():
        random = np.random.default_rng(0)
        table = pd.DataFrame(random.normal(50, 20, (rows, 11)).round(3)).add_prefix("x")
        table["shop"] = [f"shop {each}" for each in random.integers(40, size=rows)]
        table["day"] = np.datetime64("2020-01-01") + random.integers(1500, size=rows)
        table["amount"] = (table["x0"] * table["x1"] + random.normal(0, 99, rows)).round(2)
        FOLDER.mkdir(parents=True, exist_ok=True)
        table.to_csv(path, index=False)
    return path


def read_ours(workload: Workload) -> Work:
    from scarecrow.files.options import Options
    from scarecrow.workflow.sheet import read_sheet

    return repeated(read_sheet, sales(workload.rows), Options())


def read_pandas(workload: Workload) -> Work:
    import pandas as pd

    return repeated(partial(pd.read_csv, sales(workload.rows), engine="pyarrow"))


def command(*arguments: object) -> Work:
    run = partial(subprocess.run, check=True, capture_output=True)
    return repeated(run, [sys.executable, *map(str, arguments)])


def predict_ours(workload: Workload) -> Work:
    if not (model := FOLDER / "sales.safetensors").exists():
        command("-m", "scarecrow", "train", sales(5000), "--target", "amount", "--output", model)(1)
    output = FOLDER / "ours.csv"
    return command("-m", "scarecrow", "predict", model, sales(workload.rows), "--output", output)


def predict_catboost(workload: Workload) -> Work:
    import catboost
    import pandas as pd

    if not (path := FOLDER / "sales.cbm").exists():
        table = pd.read_csv(sales(5000))
        model = catboost.CatBoostRegressor(verbose=False, allow_writing_files=False)
        model.fit(table.drop(columns="amount"), table["amount"], CATEGORIES).save_model(path)
    return command("-c", SCRIPT, path, sales(workload.rows), FOLDER / "theirs.csv")


def of_rows(count: int) -> Workload:
    return Workload("", (), 1, count)


PREDICTORS = {OURS: predict_ours, "CatBoost": predict_catboost}
CASES = [
    Case(
        "reading a CSV file of 100 MB", {OURS: read_ours, "pandas": read_pandas}, of_rows(10**6), 2
    ),
    Case("`scarecrow predict`, one row", PREDICTORS, of_rows(1), 3),
    Case("`scarecrow predict`, a million rows", PREDICTORS, of_rows(10**6), 1),
]
