"""A table model's losses, exposure, intervals, class weights and metrics."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import scarecrow as sc
from scarecrow.estimators import ColumnWarning, TableClassifier, TableRegressor
from scarecrow.estimators.table.regression_scores import mean_loss

Regressor = partial(TableRegressor, effort="low", random_state=0)
Classifier = partial(TableClassifier, effort="low", random_state=0)
RANDOM, ROWS = np.random.default_rng(0), 4000
X = pd.DataFrame({"age": RANDOM.uniform(-1, 1, 2 * ROWS), "plan": RANDOM.choice([*"AB"], 2 * ROWS)})
RATE = np.exp(X.age + (X.plan == "B")).to_numpy()
YEARS = RANDOM.uniform(0.05, 2, 2 * ROWS)
COUNTS = RANDOM.poisson(RATE * YEARS / 4)
CLAIMS = RANDOM.gamma(2 * COUNTS, 500)
AMOUNTS = RATE * RANDOM.gamma(4, 1 / 4, 2 * ROWS)


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_the_deviance_is_scikit_learns(power):
    y = AMOUNTS if power == 2 else CLAIMS
    expected = metrics.mean_tweedie_deviance(y, RATE, sample_weight=YEARS, power=power)
    assert mean_loss(sc.TweedieLoss(power), y, RATE[:, None], YEARS) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "y", "mean", "error"),
    [
        ("poisson", COUNTS, 1 / 4, 0.1),
        ("tweedie", CLAIMS, 250, 0.12),
        ("squared_error", CLAIMS, 250, 0.2),
    ],
)
def test_rates_are_learned_from_totals_and_exposures(loss, y, mean, error):
    model = Regressor(loss=loss).fit(X[:ROWS], y[:ROWS], exposure=YEARS[:ROWS])
    assert abs(model.predict(X) / (mean * RATE) - 1).mean() < error
    totals = model.predict(X[:ROWS], exposure=YEARS[:ROWS])
    assert_allclose(totals, model.predict(X[:ROWS]) * YEARS[:ROWS])
    assert totals.sum() == pytest.approx(y[:ROWS].sum(), rel=0.002)
    assert model.oof_predictions_.sum() == pytest.approx(y[:ROWS].sum(), rel=0.02)
    student = model.distill(X[:ROWS])
    assert student.predict(X[:ROWS], exposure=YEARS[:ROWS]).sum() == pytest.approx(
        totals.sum(), rel=0.01
    )


def test_an_exposure_may_be_a_column_which_saving_remembers(tmp_path):
    x = X[:600].assign(years=YEARS[:600])
    model = Regressor(loss=sc.TweedieLoss(1.25)).fit(x, CLAIMS[:600], exposure="years")
    by_array = Regressor(loss="tweedie:1.25").fit(X[:600], CLAIMS[:600], exposure=YEARS[:600])
    model.save(tmp_path / "model")
    for each in (model, sc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.predict(x), by_array.predict(X[:600], exposure=YEARS[:600]))
        assert_array_equal(each.predict_interval(x), by_array.predict_interval(x, exposure=x.years))
    assert sc.load(tmp_path / "model").loss == "tweedie:1.25"
    found = model.explain(x[:5])
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(x[:5]))
    with pytest.raises(ValueError, match="lacks 'years'"):
        model.predict(X)
    with pytest.raises(ValueError, match="'years', is missing on row 1"):
        model.predict([{"age": 0, "plan": "A", "years": 1}, {"age": 0, "plan": "A"}])


def test_gamma_and_the_median():
    gamma = Regressor(loss="gamma").fit(X[:ROWS], AMOUNTS[:ROWS])
    assert abs(gamma.predict(X) / RATE - 1).mean() < 0.04
    median = Regressor(loss="absolute_error").fit(X[:ROWS], AMOUNTS[:ROWS]).predict(X[ROWS:])
    assert (AMOUNTS[ROWS:] < median).mean() == pytest.approx(0.5, abs=0.03)


def test_quantiles_hold_their_shares_and_never_cross():
    model = Regressor(loss=sc.QuantileLoss([0.1, 0.5, 0.51, 0.9])).fit(X[:ROWS], AMOUNTS[:ROWS])
    predicted = model.predict(X[ROWS:])
    assert_allclose(
        (AMOUNTS[ROWS:, None] < predicted).mean(axis=0), [0.1, 0.5, 0.51, 0.9], atol=0.03
    )
    assert (np.diff(predicted) >= 0).all()
    one = Regressor(loss="quantile:0.9").fit(X[:ROWS], AMOUNTS[:ROWS])
    assert abs(one.predict(X) / (RATE * stats.gamma.ppf(0.9, 4) / 4) - 1).mean() < 0.07
    expected = metrics.d2_pinball_score(AMOUNTS, one.predict(X), alpha=0.9)
    assert one.score(X, AMOUNTS) == pytest.approx(expected, abs=1e-4)
    weights = np.where(np.median(AMOUNTS) < AMOUNTS, 20, 1)
    expected = metrics.d2_pinball_score(AMOUNTS, one.predict(X), alpha=0.9, sample_weight=weights)
    assert one.score(X, AMOUNTS, weights) == pytest.approx(expected, abs=1e-4)
    for wrong in (AMOUNTS[1:], np.tile(AMOUNTS, 4), np.tile(AMOUNTS, (4, 1)).T):
        with pytest.raises(ValueError, match="y has shape"):
            model.score(X, wrong)
    assert one.oof_scores_["pinball"] == pytest.approx(
        metrics.mean_pinball_loss(AMOUNTS[:ROWS], one.oof_predictions_, alpha=0.9)
    )
    with pytest.raises(ValueError, match="several quantiles"):
        model.predict_interval(X)


@pytest.mark.parametrize(
    ("settings", "y", "exposure", "message"),
    [
        ({"loss": "huber"}, [1, 2], None, "loss must be one of 'squared_error'"),
        ({"loss": "tweedie:3"}, [1, 2], None, "power must be at least 1 and at most 2"),
        ({"loss": "quantile:0.9,0.1"}, [1, 2], None, "ascending order"),
        ({"loss": "poisson"}, [1, -2], None, "is -2 on row 1, but the loss 'poisson'"),
        ({"loss": "gamma"}, [0, 2], None, "is 0 on row 0.*Use 'tweedie'"),
        ({}, [1, 2], [1, 0] * 10, "is 2 on row 1, whose exposure is zero"),
        ({}, [1, 2], [1, -1] * 10, "exposure is -1 on row 1"),
        ({}, [1, 2], [1, 1], r"exposure has shape \(2,\), but X has 20 rows"),
        ({}, [1, 2], "yrs", "exposure names 'yrs'"),
        ({"metric": "f2"}, [1, 2], None, "metric must be one of 'rmse'"),
    ],
)
def test_mistakes_are_named(settings, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**settings).fit(X[:20], y * 10, exposure=exposure)


def test_intervals_cover_their_level_and_are_wider_where_the_noise_is(tmp_path):
    Regressor().fit(X[:ROWS], AMOUNTS[:ROWS]).save(tmp_path / "model")
    model, rate, y = sc.load(tmp_path / "model"), RATE[ROWS:], AMOUNTS[ROWS:]
    for level in (0.5, 0.99, 0.9):
        lower, upper = model.predict_interval(X[ROWS:], level).T
        assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(level, abs=0.025)
    for rows in (rate < 0.8, rate > 4):
        assert ((lower <= y) & (y <= upper))[rows].mean() == pytest.approx(0.9, abs=0.05)
    assert (upper - lower)[rate > 4].mean() > 4 * (upper - lower)[rate < 0.8].mean()


def test_intervals_of_several_targets_and_of_few_rows():
    y = np.c_[AMOUNTS, -1e6 * X.age, np.full(2 * ROWS, 7)]
    model = Regressor().fit(X[:30], y[:30])
    ends = model.predict_interval(X[:500])
    assert ends.shape == (500, 3, 2)
    assert ends[:, 0].min() >= 0 > ends[:, 1].min()
    assert (ends[:, 2] == 7).all()
    with pytest.raises(
        ValueError, match=r"30 residuals allow a level of at most 0\.935, not 0\.99"
    ):
        model.predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="level must be above 0 and below 1, not 90"):
        model.predict_interval(X, 90)


LEFT = np.where(RANDOM.random(2 * ROWS) < RATE**2 / 150, "left", "stayed")


def test_class_weights_multiply_the_odds(tmp_path):
    plain, balanced, given = (
        Classifier(class_weight=each).fit(X[:ROWS], LEFT[:ROWS])
        for each in (None, "balanced", {"left": 3})
    )
    odds = [np.divide(*each.predict_proba(X).T) for each in (plain, balanced, given)]
    assert_allclose(
        odds[1], odds[0] * (LEFT[:ROWS] == "stayed").sum() / (LEFT[:ROWS] == "left").sum()
    )
    assert_allclose(odds[2], odds[0] * 3)
    assert metrics.balanced_accuracy_score(LEFT, balanced.predict(X)) > 0.7
    given.save(tmp_path / "model")
    assert sc.load(tmp_path / "model").class_weight == {"left": 3}
    with pytest.raises(ValueError, match="class_weight names 'gone'"):
        Classifier(class_weight={"gone": 2}).fit(X[:200], LEFT[:200])


@pytest.mark.parametrize(
    ("metric", "name", "expected"),
    [
        ("f1", "f1", lambda y, p: metrics.f1_score(y == "left", p > 0.5)),
        (
            "average_precision",
            "average_precision",
            lambda y, p: metrics.average_precision_score(y == "left", p),
        ),
        (
            "balanced_accuracy",
            "balanced_accuracy",
            lambda y, p: metrics.balanced_accuracy_score(y == "left", p > 0.5),
        ),
        (
            metrics.make_scorer(
                metrics.brier_score_loss,
                response_method="predict_proba",
                pos_label="left",
                greater_is_better=False,
            ),
            "score",
            lambda y, p: -metrics.brier_score_loss(y == "left", p),
        ),
    ],
)
def test_metrics_are_scikit_learns(metric, name, expected):
    model = Classifier(metric=metric, class_weight="balanced").fit(X[:1000], LEFT[:1000])
    assert model.oof_scores_[name] == pytest.approx(
        expected(LEFT[:1000], model.oof_probabilities_[:, 0])
    )
    assert model.oof_scores_["roc_auc"] > 0.7


def test_a_scorer_sees_the_targets_units_and_picks_the_epoch():
    seen = []

    def worst(estimator, x, y):
        seen.append(abs(estimator.predict(x) - y).mean())
        return seen[-1]

    y = 1000 * RATE[:1000] + 1e6
    good, bad = (
        Regressor(metric=each).fit(X[:1000], y) for each in ("neg_median_absolute_error", worst)
    )
    assert 1 < min(seen) < 100
    assert bad.oof_scores_["mae"] > 2 * good.oof_scores_["mae"]


def test_records_may_lack_keys():
    x = X[:400].mask(RANDOM.random((400, 2)) < 0.2)
    model = Regressor().fit(x, RATE[:400])
    records = [{"age": 0.5}, {"plan": "A", "age": None, "other": [1]}, {}, {"age": 1, "plan": "b"}]
    expected = model.predict(
        pd.DataFrame({"age": [0.5, None, None, 1], "plan": [None, "A", None, "b"]})
    )
    assert_array_equal(model.predict(records), expected)
    assert_array_equal([model.predict([each])[0] for each in records], expected)
    assert_array_equal(model.predict({"Age": 0.5}), expected[:1])
    assert_array_equal(model.predict({}), expected[2:3])
    with pytest.warns(ColumnWarning, match="'plan' as missing, though 'plann' looks like it"):
        model.predict({"age": 0.5, "plann": "A"})
    with pytest.raises(ValueError, match="lacks 'age', 'plan'"):
        model.predict({"height": 2})
