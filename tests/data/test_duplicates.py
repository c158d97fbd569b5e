"""Oversampled copies of a row stay on one side of every split."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

import scarecrow as sc
from scarecrow.data import splitting
from scarecrow.data.duplicates import copies_in
from scarecrow.estimators import MLPClassifier

INPUTS = {
    "continuous": lambda random, rows: random.normal(size=(rows, 3)),
    "pixels": lambda random, rows: random.integers(0, 16, (rows, 64), np.uint8),
    "signs": lambda random, rows: random.choice(np.float32([-1, 1]), (rows, 50)),
}


def oversampled(random, kind="continuous", rows=400):
    """Return inputs, labels that are noise, and each row's original. Class 1 is copied."""
    x, y = INPUTS[kind](random, rows), (np.arange(rows) < rows // 5).astype(int)
    source = random.permutation(np.r_[:rows, random.integers(0, rows // 5, 3 * rows // 5)])
    return x[source], y[source], source


def rows_of(x):
    return set(map(repr, np.asarray(x).tolist()))


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("rows", [400, 20_000])
def test_split_keeps_copies_together_and_classes_in_proportion(kind, rows, random):
    x, y, _ = oversampled(random, kind, rows)
    x_train, x_test, _, y_test = sc.split(x, y, 0.25, seed=0)
    assert rows_of(x_train).isdisjoint(rows_of(x_test))
    assert np.bincount(y_test) == pytest.approx(np.bincount(y) / 4, abs=8)


def test_split_finds_copies_in_a_frame_with_text_and_missing_values(random):
    x, y, source = oversampled(random)
    frame = pd.DataFrame(np.where(x > 1.5, np.nan, x))
    frame = frame.assign(town=np.array(["a", "b", None])[source % 3])
    x_train, x_test, *_ = sc.split(frame, pd.Series(y).map({0: "no", 1: "yes"}), seed=0)
    assert set(source[x_train.index]).isdisjoint(source[x_test.index])


def test_whole_targets_that_repeat_only_in_copies_are_no_classes(random):
    x, y = np.tile(random.normal(size=(200, 3)), (5, 1)), np.tile(np.arange(200), 5)
    *_, y_train, y_test = sc.split(x, y, seed=0)
    assert len(y_test) == 200
    assert set(y_train).isdisjoint(y_test)
    assert y_test.mean() == pytest.approx(100, abs=25)


@pytest.mark.parametrize("seed", range(5))
def test_one_very_common_row_does_not_unbalance_a_split(seed, random):
    x = np.vstack([random.normal(size=(700, 3)), np.zeros((300, 3))])
    assert len(sc.split(x, x.sum(axis=1), seed=seed)[1]) == 200


def test_a_validation_fraction_cannot_be_memorised(random):
    x, y, _ = oversampled(random, "signs")
    net = sc.mlp([50, 64, 1], output="sigmoid", seed=0)
    history = sc.AdamTrainer(30, 0.01, seed=0).train(net, x, y, validation=0.3)
    assert history["accuracy"][-1] > 0.99
    assert history["val_accuracy"][-1] < 0.65


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_nor_can_the_early_stopping_rows_of_an_estimator(form, random):
    x, y, _ = oversampled(random, "signs")
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.03, random_state=0)
    model.set_params(validation_fraction=0.3).fit(form(x), y)
    assert model.loss_ < 0.05
    assert model.best_validation_score_ < 0.7


@pytest.mark.parametrize("cv", [4, KFold(4)], ids=["ours", "given"])
def test_folds_and_their_validation_rows(cv, random):
    x, y, source = oversampled(random)
    net, trainer = sc.mlp([3, 1], output="sigmoid"), sc.SGDTrainer(1, early_stopping=1, seed=0)
    for number, fold in enumerate(sc.cross_validate(net, trainer, x, y, cv=cv).folds):
        training, validation, test = (set(source[rows]) for rows in fold)
        assert training.isdisjoint(validation)
        assert len(fold.test) == pytest.approx(160, abs=2)
        if cv == 4:
            assert test.isdisjoint(training | validation)
        else:
            assert_array_equal(fold.test, np.arange(160) + 160 * number)


def test_search_does_not_reward_memorising(random):
    def build(width):
        return sc.mlp([50, width, 1], output="sigmoid", seed=0), sc.AdamTrainer(20, 0.01, seed=0)

    x, y, _ = oversampled(random, "signs")
    assert sc.search(build, {"width": [64]}, x, y, metric="accuracy").trials[0]["score"] < 0.65


@pytest.mark.parametrize(
    "table",
    [
        *(list(itertools.product([0, 1], repeat=bits)) for bits in (2, 5, 10)),
        list(itertools.product(np.linspace(0, 1, 30), repeat=2)),
        np.linspace(0, 1, 500)[:, None],
        np.eye(150),
        np.random.default_rng(0).integers(0, 2, (26, 35)),
    ],
    ids=["2 bits", "5 bits", "10 bits", "grid", "doses", "one-hot", "font"],
)
def test_a_repeated_table_of_all_cases_splits_row_by_row(table):
    x = np.tile(table, (20, 1))
    y = x.sum(axis=1) % 2 > 0.5
    held = splitting.hold_out(len(x), 0.2, 0, splitting.strata(y))
    assert_array_equal(sc.split(x, y, seed=0)[1], x[held])


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("rows", [500, 30_000])
def test_copies_count_from_one_row_in_fifty(kind, rows, random):
    x, y = INPUTS[kind](random, rows), np.zeros(rows)
    assert copies_in(x, y) is None
    x[-rows // 100 :] = x[: rows // 100]
    assert copies_in(x, y) is None
    copied = rows // 40
    x[-copied:] = x[:copied]
    assert_array_equal(copies_in(x, y), np.r_[: rows - copied, :copied])
    assert copies_in(x, np.arange(rows)) is None  # other targets make other rows


def test_equal_inputs_with_different_targets_are_no_copies(random):
    x, y = random.normal(size=(2000, 5)), random.integers(2, size=2000)
    x[:200] = -9  # records with nothing filled in
    assert copies_in(x, y) is None
    x[1000:], y[1000:] = x[200:1200].repeat(2, 0)[:1000], y[200:1200].repeat(2)[:1000]
    groups = copies_in(x, y)
    assert len({*groups[:200]}) == 200
    assert groups[200] == groups[1000] == groups[1001]
