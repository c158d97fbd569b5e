"""A table model's targets: outliers, codes, heavy tails, and labels of any type."""

import datetime
import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

import scarecrow as sc
from scarecrow.estimators import TableClassifier, TableRegressor
from scarecrow.estimators.table.classifier import SCORES
from scarecrow.estimators.table.outliers import find_outliers

Regressor = partial(TableRegressor, effort="low", random_state=0)
Classifier = partial(TableClassifier, effort="low", cv=2, random_state=0)
AT = np.arange(600)
Z, NOISE = np.random.default_rng(0).normal(size=(2, 600))
SIXTH = AT % 6 == 0


def outliers(y, x=NOISE[:, None]):
    found = find_outliers(np.asarray(y, float), np.arange(len(y)), lambda: x)
    return found.rows.tolist() if found else []


@pytest.mark.parametrize(
    ("usual", "odd", "rows"),
    [
        (10 + Z, 1e9, AT > 597),
        (10 + Z, -500, AT == 7),
        (Z, 10.0 ** (AT % 5 + 3), AT < 5),
        (np.exp(12 + Z / 3), np.exp(17 + Z / 3), AT < 3),
        ((5 + 2 * Z).round(), 1000, AT == 9),
        (np.exp(Z) * (NOISE > 1), 1e9, AT < 2),
        (np.exp(2 + Z), -200, SIXTH),
        (np.exp(12 + Z), -999, SIXTH),
        (30 * Z, -999, AT % 3 > 0),
        (30 * Z, np.where(AT % 12, 9999, -999), SIXTH),
        (np.exp(6 + Z / 2), 9999, SIXTH),
        (AT % 5 + 1, 99, SIXTH),
        (100 + 10 * Z, -1, SIXTH),
        (15 + 5 * Z, -273.15, SIXTH),
    ],
)
def test_wild_values_and_codes_are_found(usual, odd, rows):
    assert outliers(np.where(rows, odd, usual)) == np.flatnonzero(rows).tolist()


@pytest.mark.parametrize("rows", [60, 600, 6000])
def test_real_tails_are_no_outliers(rows):
    for random in map(np.random.default_rng, range(10)):
        claimed, x = random.random(rows) < 0.1, np.zeros((rows, 1))
        for y in (
            claimed * random.lognormal(7, 2, rows),
            claimed * (1 + random.pareto(1.1, rows)) * 1000,
            claimed * random.lognormal(7, 1.5, rows).clip(0, 9999),
            claimed * 1000,
            ~claimed * random.normal(1000, 30, rows),
            random.standard_cauchy(rows),
            random.standard_t(3, rows).round(),
            random.zipf(2.2, rows),
        ):
            assert not outliers(y, x)


def test_rows_that_the_inputs_single_out_are_real_unless_they_hold_a_code():
    x, y = np.c_[Z, NOISE], Z + 60 * (NOISE > 2)
    assert not outliers(y, x)
    assert outliers(y, x[:, :1]) == np.flatnonzero(NOISE > 2).tolist()
    assert outliers(np.where(NOISE > 2, -200, Z), x)


def test_outliers_are_refused_dropped_or_kept():
    x, y = {"z": Z}, np.c_[Z, np.where(SIXTH, -999, 5 + Z)]
    with pytest.raises(ValueError, match=r'1 of y has -999 in 100 rows \(rows 0, 6, .*="keep"'):
        Regressor().fit(x, y)
    for model in (Regressor(outliers="drop").fit(x, y), Regressor().fit(x, y, 1 - SIXTH)):
        assert abs(model.predict(x)[:, 1] - 5 - Z).mean() < 0.05
    kept = Regressor(outliers="keep").fit(x, y).predict(x)
    assert kept[:, 1].mean() == pytest.approx(y[:, 1].mean(), rel=0.1)


@pytest.mark.parametrize("tail", ["lognormal", "pareto"])
def test_insurance_claims_have_the_right_mean(tail, random):
    x = random.normal(size=(4000, 2))
    amounts = random.lognormal(7, 1.5, 4000) if tail == "lognormal" else random.pareto(1.5, 4000)
    y = amounts * (random.random(4000) < 0.05 + 0.1 * (x[:, 0] > 0))
    for cv in (5, TimeSeriesSplit(2)):
        assert Regressor(cv=cv).fit(x, y).predict(x).mean() == pytest.approx(y.mean(), rel=0.03)


WHICH = np.arange(40) % 2
LABELS = {
    "object ints": np.array([3, 10], object)[WHICH],
    "huge ints": np.array([2**70, 2**70 + 1], object)[WHICH],
    "object bools": np.array([False, True], object)[WHICH],
    "bytes": np.array([b"caf\xe9", b"th\xc3\xa9"])[WHICH],
    "object bytes": pd.Series([b"a", b"b"])[WHICH],
    "categorical": pd.Categorical(np.array(["z", "a"])[WHICH], ["z", "unused", "a"]),
    "intervals": pd.cut(WHICH, 2),
    "Int64": pd.array(WHICH, "Int64"),
    "boolean": pd.array(WHICH > 0, "boolean"),
    "string": pd.array(np.array(["a", "NA"])[WHICH], "string"),
    "dates": np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)])[WHICH],
    "durations": WHICH.astype("timedelta64[D]"),
}
if hasattr(np.dtypes, "StringDType"):
    LABELS["StringDType"] = WHICH.astype(np.dtypes.StringDType())


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_any_dtype_fit_score_and_save(name, tmp_path):
    x, y = WHICH[:, None] + Z[:40, None] / 100, LABELS[name]
    (model := Classifier().fit(x, y)).save(tmp_path / "model.safetensors")
    loaded = sc.load(tmp_path / "model.safetensors")
    assert (model.predict(x) == np.asarray(y)).all()
    assert (model.score(x, y), loaded.score(x, y), loaded.score(x[::-1], y)) == (1, 1, 0)
    if name not in ("intervals", "dates"):
        assert_array_equal(loaded.classes_, model.classes_, strict=True)


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        (["01", "02"], [1, 2]),
        (["0.50", "1.00"], [0.5, 1.0]),
        (["no", "yes"], [False, True]),
        ([1, 2], ["1", "2"]),
        (["3.1", "3.10"], ["3.1", "3.10"]),
    ],
)
def test_a_label_is_scored_in_another_type(trained, asked):
    x, y = WHICH[:, None] + Z[:40, None] / 100, np.array(asked)[WHICH]
    model = Classifier().fit(x, np.array(trained)[WHICH])
    assert model.score(x, y) == 1
    assert model.score(x[:2], y[[0, 0]], [3, 1]) == 0.75
    assert model.score(x[:2], ["other", "other"]) == 0


def test_roc_auc_with_ties_and_weights(random):
    probabilities = random.multinomial(5, [0.2, 0.3, 0.5], 200) / 5
    labels, weights = (probabilities + random.random((200, 3))).argmax(axis=1), random.random(200)
    expected = roc_auc_score(labels, probabilities, multi_class="ovr", sample_weight=weights)
    assert SCORES["roc_auc"](probabilities, labels, weights) == pytest.approx(expected)


def _sales(rows=120):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": random.uniform(1, 90, rows).round(2), "shop": random.choice([*"abc"], rows)}
    )
    return table, (40 * table["size"] + 500 * (table["shop"] == "a")).round(1)


@pytest.mark.parametrize(
    "spelling",
    ["{:,.1f}".format, "${:,.2f}".format, "{} kg".format, lambda y: f"{y}".replace(".", ",")],
)
def test_targets_that_are_written_as_text_are_the_same_numbers(spelling):
    table, y = _sales()
    clean, written = (
        TableRegressor(effort="low", random_state=0).fit(table, each)
        for each in (y, y.map(spelling))
    )
    np.testing.assert_array_equal(written.predict(table), clean.predict(table))
    assert written.score(table, y.map(spelling)) == clean.score(table, y) > 0.95


def test_a_word_among_the_targets_is_named():
    table, y = _sales()
    with pytest.raises(ValueError, match="y has 'sold' at row 7"):
        TableRegressor().fit(table, y.astype(object).mask(y.index == 7, "sold"))


@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
def test_the_empty_rows_of_a_spreadsheet_change_nothing(kind):
    table, y = _sales()
    table["y"] = y if kind is TableRegressor else np.where(y > 2000, "high", "low")
    lines = table.to_csv(index=False).splitlines()
    saved = pd.read_csv(io.StringIO("\n".join([*lines[:11], ",,", *lines[11:], ",,", ',",,",'])))
    clean, spaced = (
        kind(effort="low", random_state=0).fit(each[["size", "shop"]], each["y"], each["size"])
        for each in (table, saved)
    )
    np.testing.assert_array_equal(spaced.predict(table), clean.predict(table))
    oof = "oof_predictions_" if kind is TableRegressor else "oof_probabilities_"
    filled = saved["y"].notna()
    np.testing.assert_array_equal(getattr(spaced, oof)[filled], getattr(clean, oof))
    assert np.isnan(getattr(spaced, oof)[~filled]).all()
