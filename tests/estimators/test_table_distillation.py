"""One small network in place of a table model's ensemble."""

import tracemalloc

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import scarecrow as sc
from scarecrow.cli import main
from scarecrow.estimators import TableClassifier, TableRegressor
from scarecrow.export import to_onnx

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(4000, 3)), columns=[*"abc"])
X["shop"] = RANDOM.choice([*"defghijklmno"], 4000)
Y = np.sin(2 * X.a) + X.b * X.c + (X.shop < "j") + RANDOM.normal(0, 0.5, 4000) + 9


@pytest.mark.parametrize(
    ("kind", "y"), [(TableRegressor, Y), (TableClassifier, pd.qcut(Y, 3, ["low", "mid", "high"]))]
)
def test_it_stays_near_the_ensemble_and_leaves_that_alone(kind, y, tmp_path):
    teacher = kind(effort="low", random_state=0).fit(X[:1500], y[:1500])
    before, student = teacher.predict(X), teacher.distill(X[:1500])
    assert (type(student), len(student.networks_), student.oof_scores_) == (kind, 1, {})
    assert_array_equal(teacher.predict(X), before)
    assert len(teacher.oof_predictions_) == 1500
    errors = [1 - each.score(X[1500:], y[1500:]) for each in (teacher, student)]
    assert errors[1] < 1.03 * errors[0]  # 1 - R² is the square of the error
    student.save(tmp_path / "model")
    assert_array_equal(sc.load(tmp_path / "model").predict(X), student.predict(X))
    to_onnx(student, tmp_path / "model.onnx")
    session, x = onnxruntime.InferenceSession(tmp_path / "model.onnx"), student.transform(X)
    (outputs, *_) = session.run(None, {session.get_inputs()[0].name: x})
    assert_allclose(outputs, student.outputs_for(x), atol=1e-4)


def test_it_needs_a_fitted_model():
    with pytest.raises(NotFittedError):
        TableRegressor().distill(X)


def test_the_command_scores_and_saves_the_small_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y)[:1500].to_csv("data.csv", index=False)
    assert not main(
        [
            "train",
            "data.csv",
            "--target",
            "y",
            "-o",
            "model",
            "--effort",
            "low",
            "--distill",
            "--report",
            "r.html",
        ]
    )
    assert len((model := sc.load("model")).networks_) == 1
    assert model.score(X[1500:], Y[1500:]) > 0.8


def test_predicting_never_holds_the_whole_matrix(random):
    x = {f"c{n}": random.choice(np.array([*"abcdefgh"], object), 100_000) for n in range(20)}
    model = TableRegressor(effort="low", cv=2).fit(pd.DataFrame(x)[:200], random.normal(size=200))
    tracemalloc.start()
    model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * model.transform(x).nbytes
