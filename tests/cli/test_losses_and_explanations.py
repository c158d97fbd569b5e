"""The commands' losses, exposure, intervals and explanations."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance

import scarecrow as sc
from scarecrow.cli import main

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RANDOM.integers(18, 80, 1200),
        "=plan": RANDOM.choice(["<b>A", "B"], 1200),
        "Years": RANDOM.uniform(0.1, 1, 1200).round(2),
    }
)
TABLE["claims"] = RANDOM.poisson(TABLE.Years * np.where(TABLE["=plan"] == "B", 0.5, 2))
TRAIN = ["train", "data.csv", "--target=claims", "-omodel", "--effort=low"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("data.csv", index=False)
    TABLE[:20].to_csv("new.csv", index=False, sep=";", decimal=",")


def predicted(*options):
    assert not main(["predict", "model", "new.csv", "-oout.csv", *options])
    return pd.read_csv("out.csv", sep=";", decimal=",").iloc[:, 4:]


def test_counts_with_an_exposure(capsys):
    assert not main([*TRAIN, "--loss=poisson", "--exposure=years", "--report=report.html"])
    assert re.search(r"Years +exposure.*deviance", capsys.readouterr().out, re.S)
    model, found = sc.load("model"), predicted("--interval=0.8", "--explain")
    assert [*found] == ["prediction", "lower", "upper", "base", "effect_age", "effect_=plan"]
    assert_allclose(found.prediction, model.predict(TABLE[:20]))
    assert_allclose(found[["lower", "upper"]], model.predict_interval(TABLE[:20], 0.8))
    assert_allclose(found.iloc[:, 3:].sum(axis=1), found.prediction, rtol=1e-8)
    assert model.predict({"age": 40, "=plan": "B", "Years": 10}) == pytest.approx(5, rel=0.25)
    capsys.readouterr()
    assert not main(["evaluate", "model", "data.csv", "--json"])
    scores, mean = json.loads(capsys.readouterr().out), model.baseline_ * TABLE.Years
    assert scores["scores"]["deviance"] == pytest.approx(
        mean_poisson_deviance(TABLE.claims, model.predict(TABLE))
    )
    assert scores["baseline"]["deviance"] == pytest.approx(
        mean_poisson_deviance(TABLE.claims, mean)
    )
    drivers = Path("report.html").read_text("utf-8").split("What drives the predictions")[1]
    assert re.search(r"=plan.*claims.*&lt;b&gt;A \(\+0\.\d+\).*B \(-0\.\d+\).*\n.*age", drivers)


def test_several_quantiles():
    assert not main([*TRAIN, "--loss=quantile:0.1,0.9", "--report=report.html"])
    assert not main(["evaluate", "model", "data.csv"])
    assert [*predicted()] == ["prediction_0.1", "prediction_0.9"]


def test_a_class_is_explained_by_the_probability_of_the_one_predicted(capsys):
    TABLE.assign(claims=TABLE.claims > 0).to_csv("data.csv", index=False)
    assert not main(TRAIN)
    found = predicted("--explain")
    assert_allclose(found.iloc[:, 3:].sum(axis=1), found.iloc[:, 1:3].max(axis=1), atol=1e-5)
    assert main(["predict", "model", "new.csv", "--interval=0.9"]) == 1
    assert "--interval is for numbers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loss=gamma"], "The target is 0 on line"),
        (["--loss=logistic"], "loss must be one of"),
        (["--exposure=claims"], "'claims' is the exposure"),
        (["--exposure==plan"], "'=plan' should hold numbers"),
        (["--loss=poisson", "--task=classification"], "are for numbers"),
    ],
)
def test_mistakes_are_named(options, message, capsys):
    assert main([*TRAIN, *options]) == 1
    assert message in capsys.readouterr().err
