"""Shapley values by raw column, and the synthetic rows that they are taken against."""

import itertools
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc
from scarecrow.estimators import TableClassifier, TableRegressor, table
from scarecrow.estimators.table import target_statistics
from scarecrow.table_model import shapley

pytestmark = pytest.mark.filterwarnings("ignore::scarecrow.estimators.ColumnWarning")
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(1500, 2)), columns=["a", "b"])
X["shop"] = RANDOM.choice([f"s{n}" for n in range(35)], 1500)
X["plan"] = RANDOM.choice(["A", "B", None], 1500)
X["noise"] = X.a / 2 + RANDOM.normal(size=1500)
Y = 3 * X.a + X.a * X.b * (X.plan == "A") + (X.shop < "s2") + RANDOM.normal(0, 0.1, 1500)


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table.fitting, "is_better", lambda *_: True)
        patch.setattr(target_statistics, "_MIN_EVIDENCE", -np.inf)
        return TableRegressor(effort="low", random_state=0).fit(X, Y)


def raw_background(model):
    """Find the cells that the model's encoded background rows stand for."""
    encoded, schema, cells = model.transform(X), model.schema_, {}
    for name, positions in schema.own_positions.items():
        same = (model.background_.x[:, None, positions] == encoded[:, positions]).all(axis=2)
        cells[name] = X[name].to_numpy()[same.argmax(axis=1)]
    return pd.DataFrame(cells)


def test_values_are_those_of_enumerating_every_order_through_predict(model):
    assert ("shop", "plan") in model.schema_.target_encoding.pairs
    background, rows = raw_background(model), X[:3]
    found = model.explain(rows)
    for values, (_, row) in zip(found.values, rows.iterrows(), strict=True):
        worth = {
            frozenset(names): model.predict(background.assign(**row[[*names]])).mean()
            for size in range(6)
            for names in itertools.combinations(X, size)
        }
        gains = [
            [
                worth[frozenset(order[: order.index(name) + 1])]
                - worth[frozenset(order[: order.index(name)])]
                for name in X
            ]
            for order in itertools.permutations(X)
        ]
        assert_allclose(values, np.mean(gains, axis=0), atol=1e-6)
    assert_allclose(found.base_values, worth[frozenset()])
    assert found.feature_names == [*X]
    assert found.data[0].tolist() == rows.iloc[0].replace({np.nan: None}).tolist()


def test_sampled_values_add_up_and_are_near_the_exact_ones(model, monkeypatch):
    exact = model.explain(X[:20]).values
    monkeypatch.setattr(shapley, "_MAX_EXACT_COLUMNS", 0)
    found = model.explain(X[:20])
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X[:20]))
    assert 0 < abs(found.values - exact).mean() < 0.02 * abs(exact).mean()
    assert_allclose(model.explain(X[7:8]).values[0], found.values[7], atol=1e-12)


def test_the_background_has_the_tables_shape_but_none_of_its_rows(model):
    background = raw_background(model)
    for pair in itertools.combinations(["a", "b", "noise"], 2):
        assert len(background.merge(X, on=[*pair])) <= 1
    assert_allclose(background[["a", "b"]].mean(), X[["a", "b"]].mean(), atol=0.05)
    assert background.a.corr(background.noise) == pytest.approx(X.a.corr(X.noise), abs=0.25)
    assert background.plan.isna().mean() == pytest.approx(X.plan.isna().mean(), abs=0.02)


def test_importances_are_by_raw_column_and_survive_saving(model, tmp_path):
    shares = dict(zip(X, importances := model.feature_importances_, strict=True))
    assert importances.sum() == pytest.approx(1)
    assert shares["a"] > 0.5 > shares["shop"] > 3 * shares["noise"]
    model.save(tmp_path / "model")
    for copy in (sc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.explain(X[:2]).values, model.explain(X[:2]).values)


def test_classes_text_dates_and_ignored_columns(random):
    liked = random.random(600) < 0.5
    x = (
        pd.DataFrame(random.normal(size=(600, 7)))
        .add_prefix("x")
        .assign(
            id=np.arange(600),
            day=pd.date_range("2020", periods=600),
            note=np.where(liked, "good tea", "bad tea"),
        )
    )
    model = TableClassifier(effort="low", column_types={"note": "text"}, random_state=0)
    found = model.fit(x, np.where(liked, "yes", np.where(x.x0 > 0, "no", "never"))).explain(x[:4])
    assert (found.values.shape, found.base_values.shape) == ((4, 10, 3), (4, 3))
    assert_allclose(
        found.values.sum(axis=1) + found.base_values, model.predict_proba(x[:4]), atol=1e-12
    )
    assert not found.values[:, 7].any()
    assert found.data[1, 8] == "2020-01-02"
    assert x.columns[np.argsort(model.feature_importances_)[-2:]].tolist() == ["x0", "note"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::shap", "ignore::FutureWarning")
def test_shap_takes_them_as_they_are(model):
    import shap

    found = model.explain(X[:30])
    explanation = shap.Explanation(**vars(found))
    assert_array_equal(explanation[:, "a"].values, found.values[:, 0])
    for plot, part in (
        (shap.plots.waterfall, explanation[0]),
        (shap.plots.bar, explanation),
        (shap.plots.beeswarm, explanation),
    ):
        plot(part, show=False)
        assert any(
            "plan" in label.get_text() for ax in plt.gcf().axes for label in ax.get_yticklabels()
        )
        plt.close("all")


def test_a_released_model_says_to_refit():
    for path in (Path(__file__).parents[1] / "models").rglob("*egressor*"):
        model = pickle.loads(path.read_bytes())
        if isinstance(model, TableRegressor):
            break
    row = dict.fromkeys(model.feature_names_in_)
    assert not hasattr(model, "feature_importances_")
    for call in (model.explain, model.predict_interval):
        with pytest.raises(ValueError, match=r"older release\. Refit it"):
            call(row)
