"""Scores against scikit-learn's, and the helpers for labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

import scarecrow as sc


def scores_everywhere(net, x, y, names):
    """Return evaluate's scores, having checked that a run at rate 0 reports the same."""
    scores = net.evaluate(x, y, metrics=names)
    history = sc.SGDTrainer(1, 0, metrics=names).train(net, x, y, validation=(x, y))
    for name, value in scores.items():
        assert history[name] + history[f"val_{name}"] == pytest.approx([value] * 2, rel=1e-5)
    return scores


@pytest.mark.parametrize("one_hot", [False, True])
def test_classes(classifier, blobs, one_hot, instruction_set):
    x, y = blobs
    x = x.round()  # for ties
    sc.AdamTrainer(5, seed=0).train(classifier, x, y)
    probabilities = classifier.predict(x)
    scores = scores_everywhere(
        classifier, x, sc.one_hot(y) if one_hot else y, ["accuracy", "roc_auc", "rmse"]
    )
    assert scores == pytest.approx(
        {
            "loss": metrics.log_loss(y, probabilities),
            "accuracy": metrics.accuracy_score(y, probabilities.argmax(axis=1)),
            "roc_auc": metrics.roc_auc_score(y, probabilities, multi_class="ovr"),
            "rmse": metrics.mean_squared_error(sc.one_hot(y), probabilities) ** 0.5,
        },
        rel=1e-5,
    )
    assert_array_equal(
        sc.confusion_matrix(y, probabilities),
        metrics.confusion_matrix(y, probabilities.argmax(axis=1)),
    )


@pytest.mark.parametrize("labels", [1, 3])
def test_yes_or_no(labels, random):
    x = random.normal(size=(201, 4))
    y = x[:, :labels] > 0.3
    net = sc.mlp([4, labels], output="sigmoid", seed=1)
    probabilities = net.predict(x)
    scores = scores_everywhere(net, x, y, ["accuracy", "roc_auc"])
    assert scores["accuracy"] == pytest.approx(1 - metrics.hamming_loss(y, probabilities > 0.5))
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, probabilities))
    assert_array_equal(
        sc.confusion_matrix(y[:, 0], probabilities[:, 0]),
        metrics.confusion_matrix(y[:, 0], probabilities[:, 0] > 0.5),
    )


@pytest.mark.parametrize("scaling", [None, "standard"])
def test_regression_is_in_the_users_units(scaling, random):
    x = random.normal(size=(333, 20))
    y = x[:, :18] * np.arange(1, 19) + 50
    net = sc.mlp([20, 18], seed=0, scale_targets=scaling)
    sc.AdamTrainer(3, 0.02, seed=0).train(net, x, y)
    predictions = net.predict(x)
    scores = scores_everywhere(net, x, y, ["mae", "rmse", "r2"])
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(y, predictions), rel=1e-5)
    assert scores["rmse"] ** 2 == pytest.approx(
        metrics.mean_squared_error(y, predictions), rel=1e-5
    )
    assert scores["r2"] == pytest.approx(metrics.r2_score(y, predictions), rel=1e-5)


def test_evaluate_follows_the_last_run_and_weighs_the_loss(random):
    x, y, weights = random.normal(size=(3, 30))
    net = sc.mlp([1, 1], seed=0)
    assert list(net.evaluate(x, y)) == ["loss", "rmse"]
    sc.SGDTrainer(1, loss="mae", metrics=["r2"]).train(net, x, y)
    scores = net.evaluate(x, y, sample_weight=abs(weights))
    assert list(scores) == ["loss", "r2"]
    assert scores["loss"] == pytest.approx(
        metrics.mean_absolute_error(y, net.predict(x), sample_weight=abs(weights))
    )


@pytest.mark.slow
def test_the_mean_of_many_rows_keeps_six_digits():
    x = np.broadcast_to(np.float32(0), 2**25)
    y = np.broadcast_to(np.float32(1.1), 2**25)
    net = sc.mlp([1, 1])
    assert net.evaluate(x, y)["loss"] == pytest.approx(1.21, rel=5e-7)
    assert sc.SGDTrainer(1, 0, batch_size=4096).train(net, x, y)["loss"] == pytest.approx(
        [1.21], rel=5e-7
    )


def test_one_hot():
    assert sc.one_hot([2, 0]).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert sc.one_hot([0], 3).tolist() == [[1, 0, 0]]
    assert sc.one_hot(pd.Series(["dog", "cat"])).tolist() == [[0, 1], [1, 0]]
    assert sc.one_hot(["b"], ["c", "b", "a"]).tolist() == [[0, 1, 0]]
    assert sc.one_hot([-1, 1], [-1, 1]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, -1],), "-1 at row 1"),
        (([0.5],), "0.5 at row 0"),
        (([3], 3), "3 at row 0"),
        ((["a"], ["b"]), "'a', which is not among"),
        ((["a"], {"a", "b"}), "list of distinct names"),
        ((["a"], {"a": 1, "b": 0}), "list of distinct names"),
        ((["a"], ["a", "b", "a"]), "list of distinct names"),
        ((pd.Series(["a", None]),), "missing value"),
        (([10**9],), "past the limit"),
    ],
)
def test_one_hot_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        sc.one_hot(*arguments)


@pytest.mark.parametrize("encode", [lambda y: y, sc.one_hot, lambda y: y.astype(str), pd.Series])
def test_split_is_stratified_and_seeded(encode):
    y = np.repeat([0, 1, 2, 3], [100, 60, 20, 1])
    rows = np.arange(len(y))
    train, test, y_train, y_test = sc.split(rows, encode(y), 0.15, seed=0)
    assert np.bincount(y[test], minlength=4).tolist() == [15, 9, 3, 0]
    assert sorted([*train, *test]) == list(rows)
    assert_array_equal(y_test, np.asarray(encode(y))[test])
    assert type(y_train) is type(encode(y))
    assert_array_equal(sc.split(rows, encode(y), 0.15, seed=0)[1], test)
    assert (sc.split(rows, encode(y), 0.15, seed=1)[1] != test).any()


def test_scores_that_would_mean_nothing():
    net = sc.mlp([1, 1])
    with pytest.raises(ValueError, match="Accuracy needs targets that are 0 or 1"):
        net.evaluate([1, 2], [1, 2], metrics="accuracy")
    assert np.isnan(net.evaluate([1], [1], metrics="r2")["r2"])
    with pytest.raises(ValueError, match="logits > 0"):
        sc.confusion_matrix([0, 1], [-2.5, 0.5])
