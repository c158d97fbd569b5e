"""Table models at their limits: failed fits, many classes and columns, and edited files."""

import copy
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import inspection

import scarecrow as sc
from scarecrow.estimators import TableClassifier, TableRegressor
from scarecrow.estimators.table import recipes, selection
from scarecrow.model import model_file
from scarecrow.parallel.remote import Cluster

X = np.random.default_rng(0).normal(size=(2000, 3))


@pytest.fixture(autouse=True)
def one_small_recipe(monkeypatch):
    monkeypatch.setitem(recipes.EFFORTS, "medium", recipes.Effort((recipes.Recipe("", 8, 1, 3),)))


@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
def test_a_failed_fit_keeps_the_model_whole(kind, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = kind(random_state=0).fit(X[:100], X[:100, 0] > 0)
    before, other = dict(vars(model)), ({"a": X[:90, 1]}, np.arange(90) % 3)
    with pytest.raises(ValueError, match="groups"):
        model.fit(*other, groups=[1])
    monkeypatch.setattr(selection, "train_together", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*other)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is each for name, each in before.items())


def test_a_new_fit_inherits_nothing():
    model = TableRegressor().fit({"year": np.arange(1950, 2000)}, np.arange(50) + X[:50, 0])
    assert model.trend_.column == "year"
    assert model.fit(X[:50], X[:50, 0] ** 2).trend_ is None
    assert not hasattr(model, "feature_names_in_")


def test_memory_with_many_classes_is_flat_in_the_rows():
    def peak(method, rows):
        tracemalloc.start()
        try:
            return -method(np.resize(X, (rows, 3))).nbytes + tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    model = TableClassifier(cv=2).fit(X, X[:, 0].argsort().argsort() // 2)
    assert max(peak(model.predict, 6000), peak(model.predict_proba, 6000)) < 25e6
    assert_array_equal(model.predict_proba(X)[-1:], model.predict_proba(X[-1:]))


def test_a_time_limit_is_not_spent_on_starting_processes(monkeypatch):
    monkeypatch.delattr(Cluster, "train")
    with joblib.parallel_config(n_jobs=2):
        assert TableRegressor(time_limit=60).fit(X, X[:, 0] + X[:, 1]).oof_scores_["r2"] > 0.9
        with pytest.raises(AttributeError, match="train"):
            TableRegressor().fit(X, X[:, 0] + X[:, 1])


@pytest.mark.slow
def test_twenty_thousand_columns(random, tmp_path):
    y = np.arange(60) % 2
    x = random.normal(size=(60, 20_000)) + y[:, None]
    TableClassifier(cv=2, random_state=0).fit(x[:40], y[:40]).save(tmp_path / "model.safetensors")
    assert sc.load(tmp_path / "model.safetensors").score(x[40:], y[40:]) == 1


def bars(model, x, y, **settings):
    ax = sc.plot.permutation_importance(model, x, y, ax=Figure().subplots(), **settings)
    names = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(names[::-1], [bar.get_width() for bar in ax.patches][::-1], strict=True))


@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
def test_importance_agrees_with_scikit_learn(kind):
    x = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "u", "v"), "c": X[:, 2]})
    y = 3 * x.a + 2 * (x.b == "u") + X[::-1, 0]
    y, scoring = (y > 1, "log_loss") if kind is TableClassifier else (y, "root_mean_squared_error")
    model = kind(random_state=0).fit(x, y)
    theirs = inspection.permutation_importance(
        model, x, y, scoring=f"neg_{scoring}", random_state=0
    )
    ours = bars(model, x[["c", "a", "b"]], y)
    assert_allclose([ours[name] for name in x], theirs.importances_mean, rtol=0.1, atol=0.01)


def test_importance_screens_a_wide_table(random, monkeypatch):
    x = random.normal(size=(2000, 400)).round()
    y = 2 * x[:, 7] + x[:, 300]
    model, rows = TableRegressor(cv=2, random_state=0).fit(x, y), []
    outputs_for = model.outputs_for
    monkeypatch.setattr(model, "outputs_for", lambda x: rows.append(len(x)) or outputs_for(x))
    assert [*bars(model, x[:100], y[:100], repeats=1, most=5)][:2] == ["input 7", "input 300"]
    assert sum(rows) < 100 * 100  # shuffling each column would take 100 * 400
    whole, rows[:] = sum(rows), []
    bars(model, x[:100], y[:100], repeats=1, most=5, time_limit=1e-6)
    assert sum(rows) < whole / 3


def edits(value):
    """Yield copies of a description's part, each with one invalid change."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield {name: other for name, other in value.items() if name != key}
            yield from (value | {key: edited} for edited in edits(each))
    if isinstance(value, list) and value:
        yield from (value[1:], value + value[:1])
        yield from ([edited, *value[1:]] for edited in edits(value[0]))
    yield from (None, np.nan, np.inf, 10**400, -1e308, -1, "x", [[]])


@pytest.mark.filterwarnings("ignore::scarecrow.estimators.ColumnWarning")
@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
def test_an_edited_file_is_refused_or_still_predicts(kind, tmp_path, monkeypatch):
    x = {"day": pd.date_range("2020", periods=60), "z": X[:60, 0], "level": ["a", "b", "c"] * 20}
    y = np.arange(60) + X[:60, 1] if kind is TableRegressor else np.arange(60) % 3
    kind(cv=2, random_state=0).fit(x, y).save(path := tmp_path / "model.safetensors")
    saved, refused = model_file.read(path), 0
    assert kind is TableClassifier or saved.description["targets"]["trend"]
    for key in ("targets", "baseline", "shares", "settings", "oof_scores", "recipes", "schema"):
        for edited in edits(saved.description[key]):
            snapshot = saved._replace(description=copy.deepcopy(saved.description | {key: edited}))
            monkeypatch.setattr(model_file, "read", lambda _, snapshot=snapshot: snapshot)
            try:
                model = sc.load(path)
            except sc.ModelFileError:
                refused += 1
                continue
            if key != "schema":  # another valid schema may rightly refuse these columns
                assert np.isfinite(getattr(model, "predict_proba", model.predict)(x)).all(), edited
    assert refused > 200
