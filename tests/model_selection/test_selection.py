"""cross_validate and search."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics, model_selection

import scarecrow as sc
from jobs import X, Y

TRAINER = sc.AdamTrainer(10, 0.02, seed=0)
GROUPS = np.random.default_rng(0).choice(list("abcdefghijklmnopqrst"), len(X))


def network(hidden=8):
    return sc.mlp([6, hidden, 3], output="softmax", scale_inputs="standard", seed=0)


def test_each_fold_is_a_network_trained_without_its_test_rows():
    net = network()
    result = sc.cross_validate(net, TRAINER, pd.DataFrame(X), list(Y))
    assert_array_equal(net.parameters, network().parameters)
    assert sorted(np.concatenate([fold.test for fold in result.folds])) == list(range(len(X)))
    for number, (training, _, test) in enumerate(result.folds):
        twin = network()
        assert TRAINER.train(twin, X[training], Y[training]) == result.histories[number]
        assert_array_equal(result.predictions[test], twin.predict(X[test]))
        assert result.scores["loss"][number] == pytest.approx(
            metrics.log_loss(Y[test], twin.predict(X[test]))
        )
    assert result.mean["accuracy"] == pytest.approx((result.predictions.argmax(axis=1) == Y).mean())
    assert len(result.ensemble) == 5


@pytest.mark.parametrize("y", [Y, sc.one_hot(Y)])
def test_folds_are_stratified_unless_told_otherwise(y):
    def unevenness(**options):
        folds = sc.cross_validate(network(), sc.SGDTrainer(0), X, y, seed=0, **options).folds
        return np.ptp([np.bincount(Y[fold.test]) for fold in folds], axis=0).max()

    assert unevenness() <= 1 < unevenness(stratify=False)
    assert unevenness(cv=model_selection.StratifiedKFold()) <= 1


def test_stopping_sees_neither_test_rows_nor_training_groups():
    trainer = sc.AdamTrainer(200, 0.05, early_stopping=2, seed=0)
    result = sc.cross_validate(network, trainer, X, Y, groups=GROUPS, cv=4)
    for fold, history in zip(result.folds, result.histories, strict=True):
        assert sorted(group for rows in fold for group in set(GROUPS[rows])) == sorted(set(GROUPS))
        assert abs(len(fold.test) - 150) < 10
        assert len(history["val_loss"]) < 200


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (model_selection.TimeSeriesSplit(3), None),
        (model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), None),
        (model_selection.StratifiedGroupKFold(3), GROUPS),
    ],
)
def test_scikit_learns_splitters(splitter, groups):
    result = sc.cross_validate(network(), TRAINER, X, Y, cv=splitter, groups=groups)
    pairs = list(splitter.split(X, Y, groups))
    for fold, (training, test) in zip(result.folds, pairs, strict=True):
        assert (fold.training.tolist(), fold.test.tolist()) == (training.tolist(), test.tolist())
    tested = np.isin(range(len(X)), np.concatenate([test for _, test in pairs]))
    assert_allclose(result.predictions.sum(axis=1), np.where(tested, 1, np.nan), rtol=1e-6)


def test_leaks_and_mistakes_are_refused():
    trained = network()
    TRAINER.train(trained, X, Y)
    with pytest.raises(ValueError, match="already seen data"):
        sc.cross_validate(trained, TRAINER, X, Y)
    assert len(sc.cross_validate(trained.copy, TRAINER, X, Y).networks) == 5
    for options, message in (
        ({"cv": [([0, 1, 2], [2, 3])]}, "a row on both sides"),
        ({"cv": [(range(300), range(300, 600))], "groups": GROUPS}, "a group on both sides"),
        ({"cv": 21, "groups": GROUPS}, "21 folds of 20 groups"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": "stratified"}, "a number of folds"),
        ({"cv": GROUPS}, r"must be \(training, test\) rows"),
        ({"groups": GROUPS[1:]}, r"must be \(600,\)"),
    ):
        with pytest.raises(ValueError, match=message):
            sc.cross_validate(network(), TRAINER, X, Y, **options)


def test_a_diverged_fold_has_no_score():
    with pytest.warns(RuntimeWarning, match="5 of 5 folds diverged"):
        result = sc.cross_validate(sc.mlp([6, 1]), sc.SGDTrainer(9, 1e6), X, Y)
    assert np.isnan([*result.scores["loss"], *result.predictions[:, 0]]).all()


def build(hidden, rate, **settings):
    return network(hidden), sc.AdamTrainer(27, rate, schedule=sc.CosineDecay(), seed=0, **settings)


GRID = {"hidden": [1, 4, 16], "rate": np.array([1e-5, 1e-4, 1e-3, 1e-2])}


@pytest.mark.parametrize(("metric", "ascending"), [("loss", True), ("accuracy", False)])
def test_a_grid_search_is_cross_validation_of_every_setting(metric, ascending):
    result = sc.search(build, GRID, X, Y, metric=metric, cv=3, seed=5)
    table = pd.DataFrame(result.trials)
    assert list(table) == ["hidden", "rate", "score", "deviation", "epochs_run", "diverged"]
    assert len(table.drop_duplicates(["hidden", "rate"])) == 12
    assert table["score"].tolist() == sorted(table["score"], reverse=not ascending)
    for trial in result.trials[::5]:
        alone = sc.cross_validate(*build(trial["hidden"], trial["rate"]), X, Y, cv=3, seed=5)
        assert trial["score"] == alone.mean[metric]
    assert result.settings == {"hidden": 16, "rate": 0.01}
    net, trainer = build(**result.settings)
    trainer.train(net, X, Y)
    assert_array_equal(result.network.parameters, net.parameters)


@pytest.mark.parametrize("early_stopping", [None, 30])
def test_halving_carries_the_best_on_as_if_they_had_never_paused(early_stopping):
    search = partial(sc.search, partial(build, early_stopping=early_stopping), GRID, X, Y, seed=0)
    halved, whole = search(halving=True), search()
    assert [trial["epochs_run"] for trial in halved.trials] == [27] * 2 + [9] * 2 + [3] * 8
    assert halved.trials[:2] == whole.trials[:2]


def test_a_random_search_is_seeded_and_does_not_repeat_itself():
    def drawn(space, trials, seed=0):
        table = pd.DataFrame(
            sc.search(build, space, X[:60], Y[:60], trials=trials, cv=2, seed=seed).trials
        )
        return set(zip(table["hidden"], table["rate"], strict=True))

    assert len(drawn(GRID, 11)) == 11
    assert len(drawn(GRID, 99)) == 12
    space = {"hidden": lambda random: random.integers(2, 9), "rate": stats.loguniform(1e-4, 1e-1)}
    assert drawn(space, 6) == drawn(space, 6) != drawn(space, 6, seed=1)
    assert all(2 <= hidden < 9 and 1e-4 < rate < 0.1 for hidden, rate in drawn(space, 6))


def test_a_search_with_seeded_trainers_repeats():
    first, second = (sc.search(build, {"hidden": [2], "rate": [0.1]}, X, Y).trials for _ in "ab")
    assert first == second


def test_diverged_trials_come_last():
    def regress(rate):
        return sc.mlp([6, 1], seed=0), sc.SGDTrainer(9, rate, seed=0)

    trials = sc.search(regress, {"rate": [1e6, 1e7, 0.01, 1e8]}, X, Y, halving=True).trials
    assert [trial["diverged"] for trial in trials] == [False, True, True, True]
    with pytest.raises(sc.DivergenceError, match="Every trial"):
        sc.search(regress, {"rate": [1e6]}, X, Y)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"loss": ["cross_entropy", sc.CrossEntropyLoss(0.1)]}, "cannot be compared"),
        ({"rate": stats.uniform()}, "trials="),
        ({"rate": 0.1}, "list of values"),
        ({"rate": []}, "no values"),
        ({"score": [1]}, "Rename"),
        ({"l1": range(1000), "l2": range(1000)}, "past the limit"),
    ],
)
def test_bad_spaces(space, message):
    with pytest.raises(ValueError, match=message):
        sc.search(build, GRID | space, X, Y)
