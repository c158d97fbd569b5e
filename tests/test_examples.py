"""The examples reach their stated scores, as medians of five seeds."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def results(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(example, name):
        values = []
        for seed in range(5):
            monkeypatch.setattr(sys, "argv", [example, str(seed)])
            values.append(runpy.run_path(EXAMPLES / f"{example}.py")[name])
        assert pyplot.imread(f"{example}.png").std() > 0.05
        pyplot.close("all")
        return values

    return run


def test_xor(results):
    errors = results("xor", "worst_error")
    assert errors[0] < 0.08
    assert np.median(errors) < 0.08


@pytest.mark.parametrize(
    ("example", "target"), [("iris", 0.95), ("titanic", 0.78), ("font_colour", 0.94)]
)
def test_accuracy(results, example, target):
    assert np.median(results(example, "accuracy")) >= target


def test_cars(results):
    curve = np.median(results("cars", "curve_rmse"))
    assert curve <= 4.6
    assert curve < np.median(results("cars", "line_rmse"))


def test_q_learning_finds_a_shortest_path(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["q_learning"])
    walk = runpy.run_path(EXAMPLES / "q_learning.py")
    assert walk["reached_goal"]
    assert len(walk["path"]) == 8
