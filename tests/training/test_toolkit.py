"""Averaged weights, heads, metrics, slices and freezing, as users put them together."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics

import scarecrow as sc

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 4))
Y = X[:, :2] @ [1, 2] + RANDOM.normal(size=600)


def squared(outputs, targets):
    return ((outputs - targets) ** 2).mean(), 2 * (outputs - targets) / outputs.size


def worst(outputs, targets):
    return abs(outputs - targets).max()


@pytest.mark.parametrize("loss", ["mse", squared])
@pytest.mark.parametrize("stopping", [None, 2])
def test_validation_and_the_finished_network_use_the_average(loss, stopping, device):
    nets, held = [sc.mlp([4, 8, 1], seed=0) for _ in range(2)], (X[100:150], Y[100:150])
    settings = {"loss": loss, "metrics": ["mae", worst], "seed": 0, "batch_size": 25}
    plain, averaged = (
        sc.SGDTrainer(6, 0.1, ema=ema, early_stopping=ema and stopping, **settings).train(
            net, X[:100], Y[:100], validation=held, device=device
        )
        for net, ema in zip(nets, (None, 0.8), strict=True)
    )
    assert_allclose(averaged["loss"], plain["loss"][: averaged.epochs], rtol=1e-4)
    assert abs(np.subtract(averaged["val_mae"], plain["val_mae"][: averaged.epochs])).min() > 1e-4
    for name, score in nets[1].evaluate(*held).items():
        assert averaged[f"val_{name}"][averaged.best_epoch if stopping else -1] == pytest.approx(
            score, rel=1e-5
        )


def test_an_average_resumes_and_keeps_frozen_layers(tmp_path):
    net = sc.mlp([4, 64, 64, 1], seed=0)
    net.freeze(until=1)
    first, trainer = (
        net.layers[0].weights,
        sc.AdamTrainer(4, ema=0.99, precision="bfloat16", seed=0),
    )
    trainer.train(net, X, Y, validation=0.2, callbacks=sc.Checkpoint(tmp_path / "net", every=3))
    for _ in range(2):
        trainer.train(resumed := sc.load(tmp_path / "net"), X, Y, validation=0.2, resume=True)
        assert_array_equal(resumed.parameters, net.parameters)
        resumed.save(tmp_path / "net")
    assert_array_equal(net.layers[0].weights, first)
    with pytest.raises(ValueError, match="ema works only with train"):
        trainer.step(net, X, Y)
    with pytest.raises(ValueError, match="sparse=True"):
        trainer.train([sc.DenseLayer(4, 1, sparse=True)], X, Y)


def test_a_gaussian_loss_learns_the_noise_in_the_targets_units(random):
    x = random.uniform(-1, 1, (6000, 1))
    y = 5000 + 1000 * x[:, 0] + random.normal(0, 100 * np.exp(x[:, 0]))
    net = sc.mlp([1, 16, 2], activation="tanh", scale_targets="standard", seed=0)
    sc.AdamTrainer(30, 0.01, loss=sc.GaussianLoss(), schedule=sc.CosineDecay(), seed=0).train(
        net, x, y
    )
    mean, log_variance = net.predict([-0.7, 0.7]).T
    assert_allclose(mean, [4300, 5700], atol=20)
    assert_allclose(np.exp(log_variance / 2), 100 * np.exp([-0.7, 0.7]), rtol=0.1)


HEADS = sc.CombinedLoss([("binary_cross_entropy", 1), ("cross_entropy", 3), ("mse", 1)])
TARGETS = np.c_[X[:, 0] > 0, X[:, :3].argmax(axis=1), 1e4 + 500 * X[:, 3]]


def test_heads_scale_only_their_numbers_and_survive_saving(tmp_path):
    net = sc.mlp([4, 32, 5], scale_targets="standard", seed=0)
    sc.AdamTrainer(40, 0.01, loss=HEADS, seed=0).train(net, X, TARGETS, validation=0.1)
    outputs = net.predict(X)
    assert ((expit(outputs[:, 0]) > 0.5) == TARGETS[:, 0]).mean() > 0.95
    assert (outputs[:, 1:4].argmax(axis=1) == TARGETS[:, 1]).mean() > 0.95
    assert abs(outputs[:, 4] - TARGETS[:, 2]).mean() < 50
    net.save(tmp_path / "net")
    one_hot = np.c_[TARGETS[:, 0], sc.one_hot(TARGETS[:, 1].astype(int)), TARGETS[:, 2]]
    for copy in (sc.load(tmp_path / "net"), pickle.loads(pickle.dumps(net))):
        assert copy.evaluate(X, one_hot) == net.evaluate(X, TARGETS)
    folds = sc.cross_validate(
        sc.mlp([4, 5], scale_targets="standard"), sc.AdamTrainer(2, loss=HEADS), X, TARGETS
    )
    assert np.isfinite(folds.scores["loss"]).all()
    (other := sc.mlp([4, 5], scale_targets="standard")).fit_scaling(X, one_hot)
    with pytest.raises(ValueError, match="pass that loss to fit_scaling"):
        sc.AdamTrainer(loss=HEADS).step(other, X, TARGETS)
    other.fit_scaling(X, TARGETS, loss=HEADS)
    assert sc.AdamTrainer(loss=HEADS).step(other, X, TARGETS) < 9


@pytest.mark.parametrize(
    ("outputs", "last", "settings", "y", "message"),
    [
        (4, None, {"loss": HEADS}, TARGETS, "heads have 5 outputs, but the last layer has 4"),
        (5, "sigmoid", {"loss": HEADS}, TARGETS, "needs a linear last layer"),
        (5, None, {"loss": HEADS}, X, "has 4 columns, but the loss takes 3 or 5"),
        (5, None, {"loss": HEADS}, TARGETS * [1, 2, 1], "in head 1"),
        (5, None, {"loss": HEADS, "metrics": "rmse"}, TARGETS, "Pass a function"),
        (3, None, {"loss": "gaussian"}, Y, "two outputs for each target"),
        (
            1,
            None,
            {"metrics": worst, "early_stopping": sc.EarlyStopping(monitor="worst")},
            Y,
            'mode="min"',
        ),
        (1, None, {"metrics": [lambda *_: 0, lambda *_: 1]}, Y, "a name of its own"),
    ],
)
def test_mistakes_are_named(outputs, last, settings, y, message):
    with pytest.raises(ValueError, match=message):
        sc.AdamTrainer(1, **settings).train(sc.mlp([4, outputs], output=last), X, y)


@pytest.mark.parametrize(
    ("outputs", "last"), [(1, "sigmoid"), (3, "sigmoid"), (2, "softmax"), (4, "softmax")]
)
def test_average_precision_and_f1_are_scikit_learns(outputs, last, random):
    net, x = sc.mlp([4, outputs], output=last, seed=0), X.round()  # with ties
    y = (
        random.random((600, outputs)) < 0.3
        if last == "sigmoid"
        else np.eye(outputs)[random.integers(outputs, size=600)]
    )
    found, scores = net.evaluate(x, y, metrics=["average_precision", "f1"]), net.predict(x)
    said = scores > 0.5 if last == "sigmoid" else np.eye(outputs)[scores.argmax(axis=1)]
    columns = [1] if outputs == 2 else range(outputs)
    for name, score, given in (
        ("average_precision", metrics.average_precision_score, scores),
        ("f1", metrics.f1_score, said),
    ):
        assert found[name] == pytest.approx(
            np.mean([score(y[:, at], given[:, at]) for at in columns])
        )


def test_a_function_can_stop_a_run_alone_or_among_many():
    nets = [sc.mlp([4, 8, 1], seed=0) for _ in range(2)]
    stopping = sc.EarlyStopping(2, monitor="val_worst", mode="max")
    trainer, rows = (
        sc.AdamTrainer(50, 0.01, metrics=worst, early_stopping=stopping, seed=0),
        np.arange(600) < 500,
    )
    history = trainer.train(nets[0], X[rows], Y[rows], validation=(X[~rows], Y[~rows]))
    assert history.best_epoch == np.argmax(history["val_worst"]) == history.epochs - 3
    assert max(history["val_worst"]) == worst(nets[0].predict(X[~rows]), Y[~rows, None])
    assert (
        sc.train_many([sc.Job(nets[1], trainer, rows, ~rows)], X, Y)[0]["worst"] == history["worst"]
    )
    assert [*pickle.loads(pickle.dumps(nets[0])).evaluate(X, Y)] == ["loss"]


def test_slices_compose_to_the_whole_and_are_copies():
    x = X * 50 + 900
    net = sc.mlp([4, 8, 2, 8, 4], scale_inputs="standard", scale_targets="standard", seed=0)
    sc.AdamTrainer(3).train(net, x, x)
    encoder, decoder, before = net[:3], net[3:], net.parameters
    assert ([*encoder.scaling], [*net[1:-1].scaling], [*decoder.scaling]) == (
        ["inputs"],
        [],
        ["targets"],
    )
    assert_array_equal(decoder.predict(encoder.predict(x)), net.predict(x))
    sc.AdamTrainer(1).train(encoder, x, X[:, :2])
    assert_array_equal(net.parameters, before)
    assert net[-1] is net.layers[-1]
    for key, message in ((slice(None, None, 2), "no step"), (slice(2, 2), "empty")):
        with pytest.raises(ValueError, match=message):
            net[key]


def test_any_layer_can_be_frozen():
    block = sc.ResidualLayer([sc.DenseLayer(4, 4), sc.BatchNormLayer(), sc.GELULayer()])
    net = sc.Sequential(
        [block, sc.DropoutLayer(0.1), sc.RectifiedLayer(), sc.DenseLayer(4, 1)], seed=0
    )
    for layer in net.layers[:-1]:
        layer.frozen = True
    features, whole = net[:3].predict(X), net.predict(X)
    sc.AdamTrainer(2).train(net, X, Y)
    assert [layer.frozen for layer in net.layers] == [True, True, True, False]
    assert_array_equal(net[:3].predict(X), features)
    assert (net.predict(X) != whole).any()
    net.freeze()
    assert net.layers[-1].frozen
