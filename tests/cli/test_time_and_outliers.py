"""What `train` does about the future, wild targets and its time limit."""

import json

import numpy as np
import pandas as pd
import pytest

import scarecrow as sc
from scarecrow.cli import main
from scarecrow.estimators import ColumnWarning
from scarecrow.workflow import training

AT, Z = np.arange(200), np.random.default_rng(0).normal(size=200).round(3)


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(columns, *options):
        pd.DataFrame(columns).to_csv("data.csv", index=False)
        common = "--target", "y", "-o", "model.safetensors", "--effort", "low", "--json"
        status = main(["train", "data.csv", *common, *options])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)["scores"]

    return run


def test_the_model_for_the_future_has_learned_the_latest_rows(train):
    table = {"when": AT / 2, "new": AT > 170, "z": Z, "y": Z + 10 * (AT > 170)}
    row = {"when": [99.0], "new": [True], "z": [0.0]}
    scores = train(table, "--time", "when")
    assert scores["rmse"] > 5
    assert sc.load("model.safetensors").predict(row)[0] == pytest.approx(10, abs=1)
    assert train(table, "--time", "when", "--no-refit") == scores
    with pytest.warns(ColumnWarning, match="never met"):
        assert sc.load("model.safetensors").predict(row)[0] < 3


def test_a_trend_follows_any_column_given_as_the_time(train):
    assert train({"n": AT / 2, "z": Z, "y": AT + Z}, "--time", "n")["rmse"] < 1


@pytest.mark.parametrize("dropped", ["z", "n"])
def test_the_time_keeps_its_type_beside_a_dropped_column(train, dropped):
    table = {"n": [f"{each:04}" for each in AT], "z": Z, "x": Z[::-1], "y": 2 * Z[::-1]}
    assert "--time needs dates or numbers" in train(table, "--time", "n")
    assert train(table, "--type", "n=number", "--time", "n", "--drop", dropped)["rmse"] < 0.5


def test_a_wild_target_is_named_by_its_line(train):
    table = {"z": Z, "y": np.where(AT == 70, 1e9, np.where(AT < 3, np.nan, 5 + Z))}
    message = train(table)
    assert all(each in message for each in ("(line 72)", "--missing 1000000000", "--keep-outliers"))
    assert train(table, "--missing", "1000000000")["rmse"] < 0.2
    assert train(table, "--keep-outliers")["rmse"] > 1000


def test_the_fits_and_the_report_share_the_time_limit(train, monkeypatch):
    limits, fit = [], training.fit

    def record(*arguments, **settings):
        limits.append(settings["time_limit"])
        return fit(*arguments, **settings)

    monkeypatch.setattr(training, "fit", record)
    train({"z": Z, "y": Z**2}, "--refit", "--time-limit", "80", "--report", "report.html")
    assert limits == [30, 30]
