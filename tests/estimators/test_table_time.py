"""Table models that predict the future: time folds, and trends."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

import scarecrow as sc
from scarecrow.estimators import TableClassifier, TableRegressor
from scarecrow.estimators.table.reading import read_training_data
from scarecrow.estimators.table.trend import find_trend

Regressor = partial(TableRegressor, effort="low", random_state=0)
PAST, AT = 800, np.arange(1000)
DAYS = pd.date_range("2021-01-01", periods=1000)
Z, NOISE = np.random.default_rng(0).normal(size=(2, 1000))
SHOP = np.random.default_rng(1).integers(30, size=1000)
SEASONS = 20 * np.sin(2 * np.pi * AT / 365.25) + 15 * np.asarray(DAYS.day_of_week >= 5)
LINE = 100 + 0.2 * AT


@pytest.mark.parametrize(
    "settings",
    [
        {"cv": TimeSeriesSplit()},
        {"cv": TimeSeriesSplit(2, max_train_size=50, gap=20), "time_limit": 60},
        {"cv": PredefinedSplit(np.where(AT[:400] < 300, -1, 0))},
    ],
)
def test_rows_that_no_fold_trains_on_are_learned(settings):
    new = AT[:400] > 350
    model = Regressor(**settings).fit({"new": new, "z": Z[:400]}, Z[:400] + 10 * new)
    assert model.predict({"new": [True], "z": [0.0]})[0] == pytest.approx(10, abs=0.5)


def test_a_class_that_only_the_latest_rows_have():
    y = np.where((AT > 850) & (NOISE > 0), "new", np.where(Z > 0, "up", "down"))
    x = pd.DataFrame({"z": Z, "sign": y == "new"})
    model = TableClassifier(effort="low", cv=TimeSeriesSplit(), random_state=0).fit(x, y)
    assert model.score(x, y) > 0.98
    assert model.predict_proba(x).mean(axis=0)[1] == pytest.approx((y == "new").mean(), abs=0.01)


def daily_slope(x, y):
    """Return the slope that is found in the past rows, which are shuffled; or None."""
    rows = np.random.default_rng(0).permutation(PAST)
    columns, y, _ = read_training_data(pd.DataFrame(x).iloc[rows], (y + 3 * NOISE)[rows], None, "")
    schema, folds = columns.schema.fitted(columns), [(AT[200:PAST], AT[:200])]
    matrix = schema.encode(columns)
    if not (trend := find_trend(columns, schema, matrix, y[:, None], np.ones(PAST), folds)):
        return None
    usual = (rows > 10) & (trend.at(matrix)[:, 0] != trend.at(0 * matrix)[:, 0])
    return np.polyfit(rows[usual], trend.at(matrix)[usual, 0], 1)[0]


@pytest.mark.parametrize(
    ("x", "y", "slope"),
    [
        ({"day": DAYS}, LINE + SEASONS, 0.2),
        ({"day": DAYS}, SEASONS - LINE / 5, -0.04),
        (
            {"day": DAYS, "z": Z, "shop": np.char.add(SHOP.astype(str), "a")},
            LINE + 40 * Z + SHOP**2,
            0.2,
        ),
        ({"day": DAYS, "large": AT + 900 * Z > 500}, LINE + 200 * (AT + 900 * Z > 500), 0.2),
        ({"day": DAYS, "year": DAYS.year, "month": DAYS.month}, LINE + SEASONS, 0.2),
        ({"day": DAYS.where(Z < 1)}, LINE + SEASONS, 0.2),
        ({"day": DAYS.where(AT > 5, pd.Timestamp("1900"))}, LINE, 0.2),
        ({"dayNumber": AT, "z": Z}, LINE + SEASONS, 0.2),
        ({"vintage": 2000 + AT // 50}, 10 * (AT // 50), 0.2),
    ],
)
def test_a_steady_trend_is_found(x, y, slope):
    assert daily_slope(x, y) == pytest.approx(slope, rel=0.05)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ({"day": DAYS}, 50 * (AT > 400)),
        ({"day": DAYS}, 50 * (AT > 700)),
        ({"day": DAYS}, np.minimum(LINE, 200)),
        ({"day": DAYS}, np.minimum(LINE, 235)),
        ({"day": DAYS}, 100 * np.tanh(AT / 150 - 2.5)),
        ({"day": DAYS}, SEASONS),
        ({"day": DAYS, "born": DAYS[np.argsort(Z)]}, np.argsort(Z)),
        ({"weight": AT + Z}, LINE),
        *[({"day": DAYS}, np.random.default_rng(n).normal(0, 3, 1000).cumsum()) for n in range(8)],
    ],
)
def test_nothing_else_is_extrapolated(x, y):
    assert daily_slope(x, y) is None


@pytest.fixture(scope="module")
def forecaster():
    y = np.c_[LINE + SEASONS, 170 - 0.2 * AT, SEASONS] + NOISE[:, None]
    return Regressor().fit({"day": DAYS[:PAST]}, y[:PAST])


def test_each_target_goes_its_own_way_and_a_count_stops_at_zero(forecaster):
    expected = np.c_[LINE + SEASONS, np.maximum(170 - 0.2 * AT, 0), SEASONS][PAST:]
    errors = forecaster.predict({"day": DAYS[PAST:]}) - expected
    assert (np.sqrt((errors**2).mean(axis=0)) < 2).all()
    assert forecaster.oof_scores_["rmse"] == pytest.approx(1, abs=0.4)


@pytest.mark.filterwarnings("ignore::scarecrow.estimators.ColumnWarning")
def test_a_wild_or_missing_date_gets_a_bounded_prediction(forecaster):
    days = np.array(["9999-12-31", "1900-01-01", "NaT"], "datetime64[D]")
    assert_allclose(forecaster.predict({"day": days})[:, 0], [740, 100, 180], atol=40)


def test_a_trend_is_saved_and_pickled(forecaster, tmp_path):
    forecaster.save(tmp_path / "model.safetensors")
    pickled = pickle.dumps(forecaster)
    assert b"Trend" not in pickled
    for model in (sc.load(tmp_path / "model.safetensors"), pickle.loads(pickled)):
        assert_array_equal(model.predict({"day": DAYS}), forecaster.predict({"day": DAYS}))


def test_time_folds_show_which_number_is_the_time_and_the_trend_can_be_turned_off():
    x, y = np.c_[1.5 * AT, Z][:300], (LINE + Z)[:300]
    model = Regressor(cv=TimeSeriesSplit(3))
    assert abs(model.fit(x[:200], y[:200]).predict(x[200:]) - y[200:]).mean() < 0.2
    assert model.set_params(trend=False).fit(x[:200], y[:200]).predict(x).max() <= y[:200].max()


@pytest.mark.slow
def test_growing_counts_keep_the_poisson_recipe(random):
    mean = 1 + AT / 50
    model = TableRegressor(random_state=0).fit({"day": DAYS[:PAST]}, random.poisson(mean[:PAST]))
    assert "counts" in [recipe["name"] for recipe in model.recipes_]
    assert model.predict({"day": DAYS[PAST:]}).mean() == pytest.approx(mean[PAST:].mean(), rel=0.07)
