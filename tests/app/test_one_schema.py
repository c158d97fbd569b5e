"""A file, a frame, a record and the page's form give one model the same predictions."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import scarecrow as sc
from scarecrow.app.examples import EXAMPLES
from scarecrow.cli import main
from scarecrow.estimators import TableClassifier, TableRegressor
from scarecrow.files.options import Options
from scarecrow.workflow.applying import predict_file, read_record

pytestmark = pytest.mark.filterwarnings("ignore::scarecrow.estimators.ColumnWarning")

WORDS = [
    "a",
    "very",
    "good,",
    "bad",
    "or",
    "plain",
    "“café”",
    "with",
    "no",
    "view",
    "of",
    "the",
    "sea",
    "at",
    "all",
]


def sales():
    """Return a table as a spreadsheet shows it."""
    random, rows = np.random.default_rng(0), 200
    days = pd.Timestamp("2021") + pd.to_timedelta(random.integers(700, size=rows), "D")
    cost, weight, share = random.uniform([500, 1, 5], [9000, 40, 60], (rows, 3)).T
    return pd.DataFrame(
        {
            "No.": np.arange(rows) + 1,
            " Sold ": days.strftime("%d/%m/%Y"),
            "cost": [f"${each:,.2f}" for each in cost],
            "weight": [f"{each:.1f} kg" if each > 3 else "?" for each in weight],
            "discount": [f"{each:.0f}%" for each in share],
            "zip": random.choice(["02134", "02139", "10001"], rows),
            "new": random.choice(["TRUE", "FALSE", ""], rows),
            "doors": random.choice(["2", "4", "5+"], rows),
            "remarks": [" ".join(random.choice(WORDS, 9)) for _ in range(rows)],
            "price": (cost * (1 - share / 100) + 30 * weight + 99 * days.month).to_numpy().round(),
        }
    )


SAMPLES = {name: each.table for name, each in EXAMPLES.items()} | {"Sales": sales}


@pytest.mark.parametrize("trained_in", ["command", "Python"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_every_form_of_a_row_has_the_same_prediction(sample, trained_in, tmp_path):
    path, saved = tmp_path / "table.csv", tmp_path / "model"
    SAMPLES[sample]()[:300].to_csv(path, index=False)
    frame, texts = pd.read_csv(path), pd.read_csv(path, dtype=str, keep_default_na=False)
    target = frame.columns[-1]
    classifies = frame[target].dtype.kind != "f"
    if trained_in == "command":
        assert not main(["train", str(path), f"--target={target}", "--effort=low", f"-o{saved}"])
    else:
        model = (TableClassifier if classifies else TableRegressor)(effort="low", random_state=0)
        model.fit(frame.drop(columns=target), frame[target]).save(saved)
    model = sc.load(saved)
    predict = model.predict_proba if classifies else lambda x: model.predict(x)[:, None]

    expected = predict(frame)
    assert model.score(frame, frame[target]) > 0.6
    predict_file(model, path, Options(), output := io.BytesIO())
    written = pd.read_csv(io.BytesIO(output.getvalue())).iloc[:, -expected.shape[1] :]
    assert_allclose(written, expected, rtol=1e-6, atol=1e-6)
    for other in (texts, pl.read_csv(path, infer_schema_length=None), frame.to_dict("records")):
        assert_allclose(predict(other), expected, rtol=1e-6, atol=1e-6)
    for row in range(0, len(frame), 7):
        outputs = expected[row : row + 1]
        assert_allclose(predict(frame.iloc[row].to_dict()), outputs, rtol=1e-5, atol=1e-6)
        typed, _ = read_record(model.schema_, texts.iloc[row].to_dict())
        assert_allclose(model.outputs_of(typed), outputs, rtol=1e-5, atol=1e-6)
