"""TableClassifier and TableRegressor, from a raw table to a saved model."""

import re
import threading
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scarecrow as sc
from scarecrow.data.folds import Folds
from scarecrow.estimators import ColumnWarning, MLPClassifier, TableClassifier, TableRegressor
from scarecrow.estimators.table import classifier, recipes, selection, stopping
from scarecrow.estimators.table.calibration import uncalibrated

Classifier = partial(TableClassifier, effort="low", random_state=0)
Regressor = partial(TableRegressor, effort="low", random_state=0)


def houses(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "área (m²)": random.lognormal(4, 0.5, rows),
            'a "kind", [of]: house': random.choice(["flat", "farm", None], rows),
            "street": random.integers(30, size=rows).astype(str).astype(object) + " Road",
            "sold": pd.Timestamp("2020") + pd.to_timedelta(random.integers(900, size=rows), "D"),
            "tiny": random.normal(size=rows) * 1e-12,
            "constant": 7,
            "empty": np.nan,
        }
    )
    street = table.street.str.split().str[0].astype(int) % 2
    price = (
        np.log(table.iloc[:, 0])
        + (table.iloc[:, 1] == "farm")
        + street
        + (table.sold.dt.day_of_week > 4)
        + table.tiny * 1e12
    )
    return table, 1e5 * price.to_numpy()


TABLE, PRICE = houses(600)
NEW, NEW_PRICE = houses(500, 1)


@pytest.fixture(scope="module")
def regressor():
    return Regressor().fit(TABLE, PRICE)


@pytest.fixture(scope="module")
def table_classifier():
    return Classifier().fit(TABLE, np.where(PRICE > 5e5, "dear", "cheap"))


def test_a_raw_table_is_learned_from_every_column(regressor):
    # Without any one of the five columns that matter, R² could not pass 0.9.
    assert regressor.score(NEW, NEW_PRICE) > 0.97
    assert list(regressor.column_types_.values())[:5] == [
        "number",
        "category",
        "category",
        "date",
        "number",
    ]


def test_out_of_fold_attributes(regressor, table_classifier):
    assert regressor.oof_scores_["r2"] == pytest.approx(
        metrics.r2_score(PRICE, regressor.oof_predictions_)
    )
    assert regressor.oof_scores_["r2"] < regressor.score(TABLE, PRICE)
    model, dear = table_classifier, PRICE > 5e5
    assert model.oof_scores_ == pytest.approx(
        {
            "log_loss": metrics.log_loss(dear, model.oof_probabilities_),
            "accuracy": ((model.oof_predictions_ == "dear") == dear).mean(),
            "roc_auc": metrics.roc_auc_score(dear, model.oof_probabilities_[:, 1]),
        }
    )


def test_noise_scores_no_better_than_chance_out_of_fold(random):
    model = Classifier().fit(random.normal(size=(1000, 20)), random.integers(2, size=1000))
    assert model.oof_scores_["log_loss"] > 0.68


@pytest.mark.parametrize(
    "make", [Classifier, partial(MLPClassifier, solver="lbfgs", random_state=0)]
)
@pytest.mark.parametrize(
    "labels",
    [[1, 2, 3], [-1, 1], ["no", "sí"], [False, True], [2.0, 5.0], np.array(["a", "b"], object)],
)
def test_labels_come_back_as_they_went_in(make, labels):
    y = np.repeat(labels, 15)
    x = np.repeat(np.eye(len(labels)), 15, axis=0)
    assert_array_equal(make().fit(x, y).predict(x), y, strict=True)


@pytest.mark.parametrize(
    "make", [Classifier, partial(MLPClassifier, solver="lbfgs", random_state=0)]
)
def test_a_class_with_one_row(make):
    x, y = np.repeat(np.eye(3), [20, 20, 1], axis=0), np.repeat(["a", "b", "c"], [20, 20, 1])
    model = make().fit(x, y)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert_array_equal(model.predict(x[:40]), y[:40])
    assert model.predict_proba(x)[:, 2].argmax() == 40


def test_columns_are_matched_by_name(regressor):
    expected = regressor.predict(NEW)
    assert_array_equal(regressor.predict(NEW.iloc[:, ::-1].assign(more=1)), expected)
    with pytest.raises(ValueError, match="lacks 'street'"):
        regressor.predict(NEW.drop(columns="street"))


def test_a_perceptron_names_a_missing_column():
    table = pd.DataFrame(np.eye(3), columns=["é", "b[0]", "c"])
    model = MLPClassifier(solver="lbfgs").fit(table, [0, 1, 1])
    with pytest.raises(ValueError, match=r"b\[0\]"):
        model.predict(table.drop(columns="b[0]"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(table.iloc[:, ::-1])


def test_one_row_cast_to_category_has_the_same_prediction(regressor):
    whole = regressor.predict(NEW)
    for row in range(5):
        assert regressor.predict(NEW.iloc[[row]].astype("category"))[0] == whole[row]


@pytest.mark.parametrize(
    "change",
    [
        {"street": "New Road"},
        {"street": None},
        {"sold": None},
        {"tiny": np.nan},
        {"empty": 5, "constant": 1e9},
    ],
)
def test_new_levels_and_first_missing_values_get_sensible_predictions(change, regressor):
    with warnings.catch_warnings(record=True, action="always") as caught:
        predicted = regressor.predict(NEW.assign(**change))
    named = [name for name in change if regressor.column_types_[name] != "ignored"]
    assert [str(each.message).split("'")[1] for each in caught] == named
    assert metrics.r2_score(NEW_PRICE, predicted) > 0.35
    assert predicted.mean() == pytest.approx(NEW_PRICE.mean(), rel=0.1)


def test_an_identifier_that_gives_the_answer_away_is_left_out():
    order = PRICE.argsort()
    with pytest.warns(ColumnWarning, match="'id'") as caught:
        model = Regressor().fit(TABLE.iloc[order].assign(id=range(600)), PRICE[order])
    assert caught[0].filename == __file__
    assert model.ignored_columns_ == {
        "constant": "always the same",
        "empty": "empty",
        "id": "an identifier",
    }
    assert model.score(NEW, NEW_PRICE) > 0.97


def test_a_table_with_nothing_in_it_predicts_the_mean():
    model = Regressor().fit(np.ones((100, 2)), np.arange(100))
    assert model.predict([[5, 5]])[0] == pytest.approx(49.5, abs=2)


def test_several_targets_of_wild_scales(random):
    x = random.normal(size=(300, 2))
    y = np.c_[1e-20 * x[:, 0], 1e15 + 1e3 * x[:, 1], np.full(300, 0.1)]
    predicted = Regressor().fit(x, y).predict(x)
    assert (metrics.r2_score(y[:, :2], predicted[:, :2], multioutput="raw_values") > 0.99).all()
    assert (predicted[:, 2] == 0.1).all()


def test_a_new_level_does_not_take_after_two_odd_rows():
    levels = [f"level {n % 12}" for n in range(300)] + ["odd"] * 2
    model = Regressor(outliers="keep")
    model.fit({"a": levels}, [100 + n % 3 for n in range(300)] + [500, 480])
    with pytest.warns(ColumnWarning, match="never met"):
        assert model.predict({"a": ["new"]})[0] < 200


def test_a_level_that_lost_its_case_or_its_zeros():
    model = Classifier().fit({"a": ["02134", "Home", "10001"] * 20}, [0, 1, 2] * 20)
    assert model.predict({"a": [2134, "HOME"]}).tolist() == [0, 1]


def test_times_with_and_without_a_zone_do_not_mix(regressor):
    with pytest.raises(ValueError, match="'sold' had no time zone in training, and now has one"):
        regressor.predict(NEW.assign(sold=NEW.sold.dt.tz_localize("Asia/Tokyo")))


def test_doubts_are_said(regressor):
    with pytest.warns(ColumnWarning, match="by position"):
        regressor.predict(NEW.to_numpy())


def test_absolute_error_trains_for_the_median(random):
    y = random.lognormal(size=600)
    assert Regressor(metric="mae").fit(np.zeros((600, 1)), y).predict([[0]])[0] == pytest.approx(
        np.median(y), rel=0.1
    )


def test_in_a_pipeline_that_keeps_frames():
    pipeline = make_pipeline(StandardScaler(), Regressor()).set_output(transform="pandas")
    assert pipeline.fit(TABLE[["tiny"]], TABLE.tiny).score(NEW[["tiny"]], NEW.tiny) > 0.9


def test_clipping_can_be_lifted():
    x = np.linspace(0, 1, 200)[:, None]
    model = Regressor().fit(x, x[:, 0])
    assert model.predict([[1.3]])[0] == 1 < model.set_params(clip=False).predict([[1.3]])[0]


@pytest.mark.slow
def test_the_default_blend_has_a_recipe_for_counts_and_is_unbiased(random):
    x = random.normal(size=(600, 2))
    mean = np.exp(2 + x[:, 0] - x[:, 1] / 2)
    model = TableRegressor(random_state=0).fit(x, counts := random.poisson(mean))
    assert "counts" in [recipe["name"] for recipe in model.recipes_]
    for predicted in (model.predict(x), model.oof_predictions_):
        assert predicted.mean() == pytest.approx(counts.mean(), rel=0.03)
        assert metrics.r2_score(mean, predicted) > 0.9


def test_a_small_table_gets_narrower_networks_except_at_high_effort(random):
    x = random.normal(size=(60, 1))
    widths = {each["width"] for each in TableRegressor(random_state=0).fit(x, x[:, 0]).recipes_}
    assert widths == {96}
    for effort, rows in (("medium", 8000), ("high", 60)):
        assert {each.width for each in recipes.EFFORTS[effort].recipes_for(rows)} == {128}


def test_sample_weights_move_the_answer_and_zero_removes_a_row(random):
    x, y = np.zeros((600, 1)), np.arange(600) % 3
    weights = np.choose(y, [3, 1, 0])
    assert_allclose(
        Classifier().fit(x, y, weights).predict_proba(x[:1]), [[0.75, 0.25, 0]], atol=0.02
    )
    assert Regressor().fit(x, np.choose(y, [0, 1, 1e30]), weights).predict(x[:1])[
        0
    ] == pytest.approx(0.25, abs=0.02)


def test_groups_keep_a_repeated_customer_from_leaking(random):
    customers = np.repeat(np.arange(100), 6)
    x, y = random.normal(size=(100, 8))[customers], random.normal(size=100)[customers]
    assert Regressor().fit(x, y).oof_scores_["r2"] < 0.3  # copies stay together anyway
    x[:, 0] += random.normal(0, 0.01, 600)
    assert Regressor().fit(x, y).oof_scores_["r2"] > 0.9
    assert Regressor().fit(x, y, groups=customers.astype(str)).oof_scores_["r2"] < 0.3
    with (
        pytest.raises(ValueError, match="group on both sides"),
        pytest.warns(UserWarning, match="groups"),
    ):
        Regressor(cv=KFold(7)).fit(x, y, groups=customers)


def test_folds_of_groups_are_stratified(random):
    groups = np.repeat(np.arange(200), 5)
    y = 1 * ((groups < 10) & (np.arange(1000) % 5 == 0))
    folds = Folds(np.zeros((1000, 1)), y, 5, True, groups, 0).with_validation(0)
    assert [(y[fold.test].sum(), len(fold.test)) for fold in folds] == [(2, 200)] * 5


def test_any_splitter():
    ahead = Classifier(cv=TimeSeriesSplit(2)).fit(TABLE, PRICE > 5e5)
    assert_array_equal(ahead.oof_predictions_.mask, np.arange(600) < 200)
    assert np.isnan(ahead.oof_probabilities_[:200]).all()
    repeated = Regressor(cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)).fit(
        TABLE, PRICE
    )
    assert repeated.oof_scores_["r2"] > 0.9


def test_probabilities_are_calibrated_at_three_percent_positives(random):
    x = random.normal(size=(60_000, 6))
    truth = expit(1.5 * x[:, 0] + x[:, 1] * x[:, 2] - 4.85)
    y = random.random(60_000) < truth
    probabilities = Classifier().fit(x[:10_000], y[:10_000]).predict_proba(x[10_000:])[:, 1]
    assert truth.mean() == pytest.approx(0.03, abs=0.004)
    for low, high in [(0, 0.01), (0.01, 0.05), (0.05, 0.2), (0.2, 1)]:
        chosen = (low <= probabilities) & (probabilities < high)
        assert probabilities[chosen].mean() == pytest.approx(
            truth[10_000:][chosen].mean(), rel=0.2, abs=0.001
        )


@pytest.mark.parametrize(
    ("make", "metric"), [(Classifier, "accuracy"), (Classifier, "roc_auc"), (Regressor, "mae")]
)
def test_a_metric_picks_the_epoch(make, metric, random, monkeypatch):
    monkeypatch.setitem(recipes.EFFORTS, "low", recipes.Effort((recipes.Recipe("one", 16, 1),)))
    monkeypatch.setattr(
        classifier, "calibrate", lambda _, *rows, fit_biases: uncalibrated(*rows, 2)
    )
    looks = []

    def train(executor, jobs, validation_loss, on_progress):
        return stopping.train_together(
            executor, jobs, lambda: looks.append(validation_loss()) or looks[-1], on_progress
        )

    monkeypatch.setattr(selection, "train_together", train)
    x = random.normal(size=(300, 5))
    y = x[:, 0] + random.standard_t(2, 300)
    scores = make(metric=metric).fit(x, y > 0 if make is Classifier else y).oof_scores_
    assert min(looks) < looks[-1]
    assert scores[metric] == pytest.approx(min(looks) * (y.std() if metric == "mae" else -1))


def test_scores_out_of_fold_are_near_the_truth_on_a_small_table():
    claimed, true = [], []
    for seed in range(4):
        x = np.random.default_rng(seed).normal(size=(2150, 8))
        y = x[:, 0] + 0.15 * np.random.default_rng(9).normal(size=2150) > 0
        model = Classifier().fit(x[:150], y[:150])
        claimed.append(model.oof_scores_["log_loss"])
        true.append(metrics.log_loss(y[150:], model.predict_proba(x[150:])))
    assert np.mean(claimed) > 0.7 * np.mean(true)


def test_a_seed_gives_the_same_bits_on_any_number_of_threads(regressor):
    assert_array_equal(Regressor(n_jobs=1).fit(TABLE, PRICE).predict(NEW), regressor.predict(NEW))
    assert (
        Regressor(random_state=1).fit(TABLE, PRICE).predict(NEW) != regressor.predict(NEW)
    ).any()


@pytest.mark.parametrize("seconds_a_look", [0.01, 0.3, 50])
def test_a_time_limit_cuts_the_plan_and_still_gives_a_model(seconds_a_look, monkeypatch):
    # A clock that moves only when it is read.
    readings = iter(np.arange(10**6) * seconds_a_look)
    monkeypatch.setattr(time, "monotonic", lambda: next(readings))
    model = TableRegressor(effort="high", time_limit=1, random_state=0, progress=False).fit(
        TABLE, PRICE
    )
    assert len(model.recipes_) < len(recipes.EFFORTS["high"].recipes)
    assert next(readings) < 1 + 15 * seconds_a_look
    assert model.score(NEW, NEW_PRICE) > (0.9 if seconds_a_look < 0.1 else -0.1)


def test_stages_end_in_the_same_model_and_can_be_stopped(regressor):
    stages = [model.predict(NEW) for model in Regressor().fit_in_stages(TABLE, PRICE)]
    assert len(stages) == 3
    assert_array_equal(stages[-1], regressor.predict(NEW))
    stop = threading.Event()
    for model in Regressor().fit_in_stages(TABLE, PRICE, stop=stop):
        assert_array_equal(model.predict(NEW), stages[0])
        stop.set()


def test_a_dict_of_columns_is_a_table(regressor):
    assert_array_equal(regressor.predict(NEW.to_dict("list")), regressor.predict(NEW))
    with pytest.raises(ValueError, match="columns of one length"):
        regressor.predict({"a": [1, 2], "b": [1]})


def test_one_bar_covers_the_whole_fit(capsys):
    Regressor(progress=True).fit(TABLE, PRICE)
    (bar,) = capsys.readouterr().err.rstrip("\n").split("\n")
    assert re.search("100%.*3/3 kinds of network", bar)


def test_on_cuda(cuda, monkeypatch):
    monkeypatch.setitem(
        recipes.EFFORTS, "low", recipes.Effort((recipes.Recipe("small", 16, 2, 1, dropout=0.1),))
    )
    there, here = (
        Regressor(device=device, cv=2).fit(TABLE, PRICE).predict(NEW) for device in (cuda, "cpu")
    )
    assert_allclose(there, here, rtol=1e-3)


def test_a_saved_model_is_whole(regressor, table_classifier, tmp_path):
    for model, method in (
        (regressor, "predict"),
        (table_classifier, "predict"),
        (table_classifier, "predict_proba"),
    ):
        model.save(tmp_path / "model.safetensors")
        loaded = sc.load(tmp_path / "model.safetensors")
        assert_array_equal(getattr(loaded, method)(NEW), getattr(model, method)(NEW), strict=True)
        for name in ("column_types_", "oof_scores_", "n_features_in_"):
            assert getattr(loaded, name) == getattr(model, name)
        assert loaded.get_params() == model.get_params()


def test_a_model_with_a_splitter_and_odd_labels_is_saved(tmp_path):
    y = np.array(["2020-01-01", "2021-01-01"], "datetime64[D]")[np.arange(20) % 2]
    model = Classifier(cv=KFold(2), column_types={0: "category"}).fit(
        (np.arange(20) % 2)[:, None], y
    )
    model.save(tmp_path / "model.safetensors")
    loaded = sc.load(tmp_path / "model.safetensors")
    assert_array_equal(loaded.predict([[0], [1]]), y[:2], strict=True)
    assert loaded.column_types == {0: "category"}


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Classifier(), PRICE, "continuous"),
        (Classifier(), ["a"] * 600, "only one class, a"),
        (Classifier(), ["a", None] * 300, "missing value"),
        (Classifier(), ["a", "b", np.nan] * 200, "missing value"),
        (
            Classifier(),
            pa.chunked_array([pa.array(["a", "b", None] * 200).dictionary_encode()]),
            "missing value",
        ),
        (Regressor(), np.ma.masked_less(PRICE, 3e5), "y has"),
        (Classifier(metric="rmse"), PRICE > 5e5, "metric must be one of 'log_loss'"),
        (Regressor(), np.r_[PRICE[:-1], np.nan], "row 599"),
        (Regressor(), ["a"] * 600, "'y' should hold numbers.*'a', on row 0"),
        (Regressor(), PRICE[1:], r"shape \(599,\), but X has 600 rows"),
        (Regressor(effort="max"), PRICE, "effort must be one of"),
        (Regressor(time_limit=0), PRICE, "time_limit must be above 0"),
        (Regressor(cv=1), PRICE, "cv must be at least 2"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(TABLE, y)
    with pytest.raises(NotFittedError):
        model.predict(TABLE)


def test_a_missing_library_names_the_extra(run_python):
    program = """
        sys.modules["narwhals"] = sys.modules["sklearn"] = None
        try:
            import scarecrow.estimators
        except ImportError as error:
            print(error)
    """
    assert 'pip install ".[estimators]"' in run_python(program, imports="import sys")


def test_recipes_that_are_far_behind_or_add_nothing_are_left_out(random, monkeypatch):
    x = random.normal(size=(2500, 2))
    good = recipes.Recipe("good", 32, input_dropout=0)
    effort = recipes.Effort((good, good._replace(name="blind", input_dropout=0.9)))
    monkeypatch.setitem(recipes.EFFORTS, "low", effort)
    assert len([*Regressor().fit_in_stages(x, x[:, 0] * x[:, 1])]) == 1
    monkeypatch.setattr(selection, "_MAX_LAG", np.inf)
    stages = [each.recipes_ for each in Regressor().fit_in_stages(x, x[:, 0] * x[:, 1])]
    assert len(stages) == 2
    assert {each["name"]: each["share"] for each in stages[1]}.get("blind", 0) < 0.06


def test_a_noisy_table_keeps_few_networks_at_the_same_error(random, monkeypatch):
    x = random.normal(size=(9000, 3))
    y = x.sum(axis=1) + random.normal(0, 2, 9000)
    pruned = Regressor().fit(x[:3000], y[:3000])
    monkeypatch.setitem(recipes.EFFORTS, "low", recipes.EFFORTS["low"]._replace(prunes=False))
    whole = Regressor().fit(x[:3000], y[:3000])
    assert len(pruned.networks_) <= 5 < len(whole.networks_)
    errors = [1 - each.score(x[3000:], y[3000:]) for each in (pruned, whole)]
    assert errors[0] < 1.003 * errors[1]
