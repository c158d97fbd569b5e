"""What a run does: shuffling, validation, stopping, divergence, and training again."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc


def rows_seen(rows, epochs=1, labels=None, net=None, validation=None, **settings):
    """Return the training rows in the order in which a run takes them."""
    seen = []

    def spy(outputs, targets):
        seen.extend(outputs[:, 0].astype(int))
        return 0.0, np.zeros_like(outputs)

    net = net or sc.Sequential([sc.DenseLayer.uniform(1, 1, 1)])
    y = np.zeros(rows) if labels is None else labels
    sc.SGDTrainer(epochs, loss=spy, **settings).train(
        net, np.arange(rows) - 1, y, validation=validation
    )
    return np.reshape(seen, (epochs, -1))


@pytest.mark.parametrize("rows", [33, 64, 127, 129, 1000, 4097])
def test_each_epoch_takes_every_row_once_in_a_new_order(rows, instruction_set):
    first, second = orders = rows_seen(rows, 2, seed=0)
    assert sorted(first) == sorted(second) == list(range(rows))
    assert (first != second).mean() > 0.8
    assert_array_equal(rows_seen(rows, 2, seed=0), orders)
    assert (rows_seen(rows) != rows_seen(rows)).mean() > 0.7
    assert_array_equal(rows_seen(rows, shuffle=False), [range(rows)])


@pytest.mark.parametrize("rows", [3, 7, 40])
def test_the_shuffle_is_even(rows):
    epochs = 3000
    orders = rows_seen(rows, epochs, batch_size=rows - 1, seed=0)
    places, neighbours = np.zeros((2, rows, rows))
    np.add.at(places, (orders, np.arange(rows)), 1)
    np.add.at(neighbours, (orders[:, :-1], orders[:, 1:]), 1)
    for counts in (places.ravel(), neighbours[~np.eye(rows, dtype=bool)]):
        chi_squared = ((counts - epochs / rows) ** 2 / (epochs / rows)).sum()
        assert chi_squared < counts.size + 5 * (2 * counts.size) ** 0.5


def test_targets_stay_with_their_shuffled_rows(random):
    x = random.normal(size=(1000, 1))
    net = sc.Sequential([sc.DenseLayer.uniform(1, 1, 1)])
    assert max(sc.SGDTrainer(2, 0).train(net, x, x + 1, validation=0.3)["loss"]) < 1e-12


def test_the_validation_split_is_stratified_and_stays():
    labels = np.repeat([0, 1, 2], [50, 30, 20])
    net = sc.Sequential([sc.DenseLayer.uniform(1, 1, 1)])
    # The loss function sees the 80 training rows, and then the 20 others.
    [first] = rows_seen(100, labels=labels, net=net, validation=0.2)
    assert np.bincount(labels[first[80:]]).tolist() == [10, 6, 4]
    assert sorted(first) == list(range(100))
    for same_net, seed in ((net, None), (pickle.loads(pickle.dumps(net)), 7)):
        [again] = rows_seen(100, labels=labels, net=same_net, validation=0.2, seed=seed)
        assert_array_equal(again[80:], first[80:])


def test_history(classifier, blobs):
    history = sc.AdamTrainer(30, 0.01, seed=0).train(classifier, *blobs, validation=blobs)
    assert list(history) == ["loss", "accuracy", "val_loss", "val_accuracy"]
    assert {len(values) for values in history.values()} == {30} == {history.epochs}
    assert history["val_accuracy"][-1] == classifier.evaluate(*blobs)["accuracy"] > 0.9
    with pytest.raises(KeyError, match="history has loss, accuracy"):
        history["rmse"]


def test_training_again_goes_on_where_it_left_off(blobs):
    once, twice, changed = (sc.mlp([4, 9, 3], output="softmax", dropout=0.2, seed=0) for _ in "abc")
    whole = sc.AdamTrainer(4, seed=0).train(once, *blobs)
    half = sc.AdamTrainer(2, seed=0)
    assert half.train(twice, *blobs)["loss"] + half.train(twice, *blobs)["loss"] == whole["loss"]
    assert_array_equal(twice.parameters, once.parameters)

    half.train(changed, *blobs)
    sc.SGDTrainer(rate=0, momentum=0.5).step(changed, *blobs)
    before = changed.parameters
    sc.AdamTrainer(rate=0.01).step(changed, *blobs)
    # From fresh moments, Adam's first step is the rate itself.
    assert_allclose(abs(changed.parameters - before)[-3:], 0.01, rtol=1e-3)


def test_zero_epochs_change_nothing(blobs):
    net = sc.mlp([4, 3], output="softmax", scale_inputs="standard")
    before = pickle.dumps(net)
    assert sc.AdamTrainer(0).train(net, *blobs, validation=0.2)["val_loss"] == []
    assert pickle.dumps(net) == before


def test_a_callback_stops_only_by_returning_true(classifier, blobs):
    seen = []
    callbacks = [
        lambda net, history: np.int64(history.epochs) == 3,
        lambda net, history: seen.append(net) or 7,
    ]
    assert sc.SGDTrainer(10).train(classifier, *blobs, callbacks=callbacks).epochs == 3
    assert seen == [classifier] * 3


def test_a_callback_that_raises_leaves_a_usable_network(classifier, blobs):
    with pytest.raises(ZeroDivisionError):
        sc.SGDTrainer(5).train(classifier, *blobs, callbacks=lambda net, history: 1 / 0)
    assert sc.SGDTrainer(5).train(classifier, *blobs).epochs == 5


@pytest.mark.parametrize(("epochs", "patience", "expected"), [(5, 10, 5), (50, 4, 7), (50, 0, 4)])
def test_early_stopping_restores_the_best_epoch(epochs, patience, expected):
    # The weight climbs towards 10 by 1 an epoch, and validation wants it at 3.
    net = sc.Sequential([sc.DenseLayer(1, 1, bias=False)])
    net.parameters = [0]
    trainer = sc.SGDTrainer(epochs, 1, loss="mae", early_stopping=patience)
    history = trainer.train(net, [1], [10], validation=([1], [3]))
    assert (history.epochs, history.best_epoch, net.parameters[0]) == (expected, 2, 3)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "r2", "mae", "rmse"])
def test_early_stopping_on_any_metric(metric, classifier, blobs):
    x, y = blobs
    stopping = sc.EarlyStopping(5, monitor=f"val_{metric}")
    trainer = sc.AdamTrainer(500, 0.03, metrics=[metric], early_stopping=stopping, seed=0)
    history = trainer.train(classifier, x[::2], y[::2], validation=(x[1::2], y[1::2]))
    scores = history[f"val_{metric}"]
    assert history.best_epoch == (np.argmin if metric in ("mae", "rmse") else np.argmax)(scores)
    assert history.epochs == history.best_epoch + 6
    assert classifier.evaluate(x[1::2], y[1::2])[metric] == scores[history.best_epoch]
    before = classifier.parameters
    sc.AdamTrainer(rate=0.01).step(classifier, x[:9], y[:9])
    assert_allclose(abs(classifier.parameters - before)[-3:], 0.01, rtol=1e-3)  # no old moments


def test_weights_are_normalised_once(blobs):
    weights = np.repeat([0.0, 1, 3], 50)  # without shuffling, whole batches weigh nothing

    def trained(sample_weight, batch_size):
        net = sc.mlp([4, 3], output="softmax", seed=0)
        sc.SGDTrainer(2, 0.1, batch_size=batch_size, shuffle=False).train(
            net, *blobs, sample_weight=sample_weight
        )
        return net.parameters

    for batch_size in (1, 10):
        assert np.isfinite(trained(weights, batch_size)).all()
        assert_array_equal(trained(weights * 1000, batch_size), trained(weights, batch_size))
        assert abs(trained(weights, batch_size) - trained(weights > 0, batch_size)).max() > 0.01


@pytest.mark.parametrize(
    "trainer",
    [
        sc.SGDTrainer(50, 0.01, seed=0),
        sc.SGDTrainer(50, 1e6, batch_size="all"),
        sc.SGDTrainer(1, 1e38, batch_size="all"),  # the very last update overflows
        sc.SGDTrainer(50, 1, momentum=0.9, early_stopping=100, seed=0),
        sc.AdamTrainer(50, 1e30, seed=0),
    ],
)
def test_divergence_stops_with_finite_weights(trainer, random):
    x = random.normal(0, 1000, (200, 5))
    net = sc.mlp([5, 20, 1], activation="leaky_relu", seed=0)
    with pytest.raises(sc.DivergenceError, match=r"in epoch \d.*Lower the rate.*scale_inputs"):
        trainer.train(net, x, x.sum(axis=1))
    assert np.isfinite(net.parameters).all()
    assert np.isfinite(net.predict(x)).all()


def test_a_frozen_layer_keeps_its_bits_and_thaws_gently(classifier, blobs):
    first = classifier.layers[0]
    first.frozen, before = True, first.weights
    sc.AdamWTrainer(50, l2=0.1).train(classifier, *blobs)
    assert_array_equal(first.weights, before)
    first.frozen = False
    sc.AdamTrainer(rate=0.01).step(classifier, *blobs)
    assert abs(first.weights - before).max() == pytest.approx(0.01, rel=1e-3)


def test_a_long_schedule_reaches_every_step():
    net = sc.Sequential([sc.DenseLayer(1, 1, bias=False)])
    net.parameters = [0]
    sc.SGDTrainer(10_000, 1, loss="mae", schedule=lambda step: step % 7).train(net, [1], [1e6])
    assert net.parameters[0] == sum(step % 7 for step in range(10_000))


def test_several_quantiles_from_one_column(random):
    net = sc.mlp([1, 3], seed=0)
    trainer = sc.AdamTrainer(
        30, 0.05, loss=sc.QuantileLoss([0.1, 0.5, 0.9]), schedule=sc.CosineDecay(), seed=0
    )
    trainer.train(net, np.zeros(3000), random.random(3000))
    assert_allclose(net.predict([0]), [[0.1, 0.5, 0.9]], atol=0.03)


def test_trainers_are_immutable_values(classifier, blobs):
    trainer = sc.AdamTrainer(1, metrics=["mae"], early_stopping=3)
    trainer.train(classifier, *blobs)
    assert pickle.loads(pickle.dumps(trainer)) == trainer != dataclasses.replace(trainer, rate=1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        trainer.rate = 1


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"epochs": None}, {}, "number of epochs"),
        ({"epochs": 2.5}, {}, "epochs must be a whole number"),
        ({"rate": -1}, {}, "rate must be at least 0"),
        ({"rate": float("nan")}, {}, "rate must be finite"),
        ({"batch_size": 0}, {}, "batch_size must be at least 1"),
        ({"loss": "crossentropy"}, {}, "'cross_entropy'"),
        ({"metrics": ["auc"]}, {}, "'roc_auc'"),
        ({"schedule": "cosine"}, {}, "CosineDecay"),
        ({"schedule": lambda step: 1 - step}, {}, "factor at step 2 must be at least 0"),
        ({"nesterov": True}, {}, "needs a momentum"),
        ({"early_stopping": sc.EarlyStopping(monitor="val_loss")}, {}, "Pass validation="),
        ({"early_stopping": sc.EarlyStopping(monitor="r2")}, {}, "among the metrics"),
        ({"loss": lambda outputs, targets: 1.0}, {}, "must return"),
        ({"loss": lambda outputs, targets: (1.0, targets)}, {}, r"shape \(32, 1\)"),
        ({}, {"validation": 20}, "validation must be at least 0 and below 1"),
        ({}, {"validation": "yes"}, "a fraction"),
        ({}, {"threads": 0}, "threads must be at least 1"),
        ({}, {"callbacks": [sc.EarlyStopping()]}, "settings of the trainer"),
        ({}, {"callbacks": sc.EarlyStopping()}, "settings of the trainer"),
        ({}, {"callbacks": [sc.Checkpoint]}, "must be a function"),
        ({}, {"buffer": 100}, "buffer is for chunks"),
    ],
)
def test_bad_settings(settings, options, message, classifier, blobs):
    before = classifier.parameters
    with pytest.raises(ValueError, match=message):
        sc.SGDTrainer(**{"epochs": 1} | settings).train(classifier, *blobs, **options)
    assert_array_equal(classifier.parameters, before)


@pytest.mark.parametrize("kind", [sc.EarlyStopping, sc.ReduceOnPlateau])
def test_a_bad_monitor_is_refused_at_once(kind):
    with pytest.raises(ValueError, match="monitor must be a name"):
        kind(monitor=len)
    with pytest.raises(ValueError, match="mode must be one of"):
        kind(mode="up")


def test_class_weights_in_a_series_go_by_its_index(classifier, blobs):
    trainer, weights = sc.SGDTrainer(1, seed=0), {2: 5.0, 0: 1.0, 1: 2.0}
    by_dict = trainer.train(classifier.copy(), *blobs, class_weight=weights)
    assert trainer.train(classifier, *blobs, class_weight=pd.Series(weights)) == by_dict


def test_divergence_with_early_stopping_keeps_the_best_weights(device):
    net = sc.Sequential([sc.DenseLayer(1, 1, bias=False)])
    net.parameters = [0]
    trainer = sc.SGDTrainer(
        99, 0.25, early_stopping=99, schedule=lambda step: 1 if step < 2 else 1e4
    )
    with pytest.raises(sc.DivergenceError, match="its best weights"):
        trainer.train(net, [1], [8], validation=([1], [8]), device=device)
    assert net.parameters[0] == 6


def test_an_undefined_score_cannot_be_monitored(classifier, blobs):
    x, y = blobs
    trainer = sc.SGDTrainer(
        9, metrics="roc_auc", early_stopping=sc.EarlyStopping(monitor="val_roc_auc")
    )
    with pytest.raises(ValueError, match="only one class"):
        trainer.train(classifier, x, y, validation=(x[:9], y[:9]))
