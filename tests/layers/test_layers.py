"""Layers and networks: construction, ownership of weights, and shapes."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc
from architectures import random_table_network


@pytest.mark.parametrize("shape", ["normal", "uniform"])
@pytest.mark.parametrize(
    ("family", "variance"), [("glorot", 2 / 500), ("he", 2 / 400), ("lecun", 1 / 400)]
)
def test_initialisers(family, variance, shape):
    layer = sc.mlp([400, 100], initialiser=f"{family}_{shape}", seed=0).layers[0]
    assert layer.weights.var() == pytest.approx(variance, rel=0.03)
    assert abs(layer.weights.mean()) < 0.02 * variance**0.5
    assert (abs(layer.weights).max() <= (3.001 * variance) ** 0.5) == (shape == "uniform")
    assert not layer.bias.any()


def test_the_crates_constructors():
    layer = sc.DenseLayer.random(30, 2000, seed=0)
    assert (layer.input_count, layer.output_count, layer.weight_count) == (30, 2000, 60_000)
    assert_allclose([layer.weights.std(), layer.bias.std()], 1, atol=0.05)
    assert_array_equal(sc.DenseLayer.random(30, 2000, seed=0).bias, layer.bias)
    assert sc.DenseLayer.uniform(0.5, 2, 3).output([1, 2]).tolist() == [2, 2, 2]
    assert (sc.SigmoidLayer(4).input_count, sc.SigmoidLayer(4).weight_count) == (4, 0)


@pytest.mark.parametrize(
    "layer",
    [
        sc.DenseLayer(3, 3),
        sc.SoftmaxLayer(),
        sc.RectifiedLayer(3),
        sc.LayerNormLayer(),
        sc.DropoutLayer(0.5),
        sc.ResidualLayer([sc.DenseLayer(3, 3)]),
    ],
    ids=repr,
)
def test_output_maps_a_row_to_a_row_and_rows_to_rows(layer):
    rows = layer.output([[1, 2, 3], [4, 5, 7]])
    assert rows.shape == (2, 3)
    assert_array_equal(layer.output([4, 5, 7]), rows[1])
    assert_array_equal(pickle.loads(pickle.dumps(layer)).output([4, 5, 7]), rows[1])


def test_a_seed_fills_only_layers_without_weights():
    given = sc.DenseLayer.uniform(2, 3, 3)
    net = sc.Sequential([given, sc.DenseLayer(3, 2)], seed=5)
    assert (given.weights == 2).all()
    assert_array_equal(net.layers[1].weights, sc.mlp([3, 2], seed=5).layers[0].weights)
    assert (sc.mlp([3, 2]).parameters != sc.mlp([3, 2]).parameters).any()


def test_snapshots_are_read_only_and_assignments_take_effect():
    net = sc.mlp([2, 17], seed=0)
    net.predict([1, 1])
    for snapshot in (
        net.parameters,
        net.layers[0].weights,
        net.layers[0].bias,
        sc.DenseLayer(2, 2).weights,
    ):
        with pytest.raises(ValueError, match="read-only"):
            snapshot[0] = 1
    weights = np.arange(34.0).reshape(2, 17)
    net.layers[0].weights, net.layers[0].bias = weights, np.ones(17)
    assert_array_equal(net.predict([1, 1]), [weights.sum(axis=0) + 1])
    assert_array_equal(net.parameters, [*range(34), *[1] * 17])
    net.parameters = np.zeros(51)
    assert not net.predict([1, 1]).any()


def test_a_dense_layer_sits_in_one_network_once():
    layer = sc.DenseLayer(2, 2)
    with pytest.raises(ValueError, match=r"twice.*copy"):
        sc.Sequential([layer, sc.ResidualLayer([layer])])
    sc.Sequential([layer])
    with pytest.raises(ValueError, match=r"already belongs.*copy"):
        sc.Sequential([layer])
    for twin in (layer.copy(), copy.copy(layer), copy.deepcopy(layer)):
        assert_array_equal(sc.Sequential([twin]).layers[0].weights, layer.weights)


def test_a_trained_list_keeps_its_moments_and_can_move_into_a_network(blobs):
    def layers():
        return [sc.DenseLayer.random(4, 3, seed=0), sc.SoftmaxLayer()]

    once, twice = layers(), layers()
    sc.AdamTrainer(4, seed=0).train(once, *blobs)
    for _ in range(2):
        sc.AdamTrainer(2, seed=0).train(twice, *blobs)
    assert_array_equal(sc.Sequential(twice).layers[0].weights, once[0].weights)


def test_predict_shapes():
    assert sc.mlp([3, 2]).predict([1, 2, 3]).shape == (1, 2)
    assert sc.mlp([1, 2]).predict([1, 2, 3]).shape == (3, 2)
    assert sc.mlp([1, 2]).predict(5).shape == (1, 2)
    assert sc.mlp([3, 2]).predict(np.empty((0, 3))).shape == (0, 2)


def test_summary():
    inner = [sc.DenseLayer(30, 30, frozen=True), sc.RectifiedLayer()]
    net = sc.Sequential([sc.DenseLayer(40, 30), sc.ResidualLayer(inner)], scale_inputs="minmax")
    assert [" ".join(line.split()) for line in net.summary().splitlines() if "--" not in line] == [
        "Layer Output Parameters",
        "inputs [rows, 40]",
        "0 DenseLayer(40, 30) [rows, 30] 1,230",
        "1.0 DenseLayer(30, 30, frozen=True) [rows, 30] 930",
        "1.1 RectifiedLayer() [rows, 30] 0",
        "1 ResidualLayer: adds the input of 1.0 [rows, 30] 0",
        "2,160 parameters, of which 930 frozen; inputs scaled: minmax",
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sc.Sequential([]), "empty"),
        (lambda: sc.Sequential([sc.RectifiedLayer()]), "how many inputs"),
        (
            lambda: sc.Sequential([sc.DenseLayer(2, 3), sc.DenseLayer(4, 1)]),
            "takes 4 inputs.*gives 3",
        ),
        (
            lambda: sc.Sequential([sc.DenseLayer(2, 3), sc.SigmoidLayer(2)]),
            "takes 2 inputs.*gives 3",
        ),
        (
            lambda: sc.Sequential([sc.ResidualLayer([sc.DenseLayer(2, 3)])]),
            "takes 2 values and gives 3",
        ),
        (lambda: sc.DenseLayer(0, 3), "inputs must be at least 1"),
        (lambda: sc.DenseLayer(2, 3.5), "neurons must be a whole number"),
        (lambda: sc.DropoutLayer(1), "below 1"),
        (lambda: sc.mlp([3]), "at least the inputs and the outputs"),
        (lambda: sc.mlp([3, 2], activation="ReLu"), "'relu', 'tanh'"),
        (lambda: sc.mlp([3, 2], scale_inputs=True), "'standard', 'minmax'"),
        (lambda: sc.mlp([3, 2], seed=-1), "seed must be at least 0"),
        (
            lambda: setattr(sc.DenseLayer(2, 3), "weights", np.ones((3, 2))),
            r"shape \(2, 3\), not \(3, 2\)",
        ),
        (lambda: setattr(sc.DenseLayer(2, 2), "bias", [0, np.nan]), "NaN"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_forgotten_call_and_a_misspelt_setting_raise():
    with pytest.raises(TypeError, match=r"Add \(\)"):
        sc.Sequential([sc.DenseLayer(2, 2), sc.RectifiedLayer])
    with pytest.raises(AttributeError):
        sc.DenseLayer(2, 2).trainable = False


def test_dropout_is_fair_independent_and_only_in_training():
    net = sc.Sequential([sc.RectifiedLayer(200), sc.DropoutLayer(0.3), sc.DropoutLayer(0.5)])
    ones = np.ones((2000, 200))
    assert_array_equal(net.predict(ones), ones)
    _, first, second = net.forward(ones, training=True, seed=0).outputs
    assert_allclose(np.unique(first), [0, 1 / 0.7], rtol=1e-6)
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.003)
    assert (second > 0).mean() == pytest.approx(0.35, abs=0.003)
    assert abs(np.corrcoef(first.T) - np.eye(200)).max() < 0.12
    assert abs(np.corrcoef(first) - np.eye(2000)).max() < 0.45
    sc.SGDTrainer().step(net, ones, ones)
    later = net.forward(ones, training=True, seed=0).outputs[1]
    assert ((first == 0) & (later == 0)).mean() == pytest.approx(0.09, abs=0.003)


def test_fading_dropout_is_a_lower_probability(device, blobs):
    def trained(probability, fade):
        net = sc.mlp([4, 20, 3], output="softmax", dropout=probability, seed=0)
        sc.SGDTrainer(2, 0.1, fade=fade, seed=0).train(net, *blobs, device=device)
        return net.parameters.tolist()

    assert trained(0.5, lambda step: 0.5) == trained(0.25, None) != trained(0.5, None)


def test_fade_stays_within_one_and_needs_a_run(classifier, blobs):
    with pytest.raises(ValueError, match="fade must be at most 1"):
        sc.SGDTrainer(1, fade=lambda step: 2).train(classifier, *blobs)
    with pytest.raises(ValueError, match="only with train"):
        sc.SGDTrainer(fade=sc.LateDecay(steps=9)).step(classifier, *blobs)


def test_the_layers_for_tables_are_saved_whole(tmp_path, random):
    net, x = random_table_network(random)
    net.layers[0].decay_factor = 0.5
    net.save(tmp_path / "net.safetensors")
    loaded = sc.load(tmp_path / "net.safetensors")
    assert repr(loaded) == repr(net)
    assert loaded.predict(x).tolist() == net.predict(x).tolist()


def test_waves_of_huge_inputs_stay_within_their_mixing(device):
    net = sc.Sequential([sc.PeriodicLayer(1, waves=1, width=1)])
    net.parameters = [1, 0, 1]
    assert (abs(net.predict(np.geomspace(1, 1e38, 999), device=device)[:, 0]) < 1.00001).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sc.PeriodicLayer(3, columns=4), "columns is 4, past the limit of 3"),
        (lambda: sc.PeriodicLayer(3, width=65), "width is 65, past the limit of 64"),
        (lambda: sc.EmbeddingLayer(1, 2**24 + 1), "levels is .* past the limit"),
        (lambda: sc.LearnedActivationLayer(activation="softmax"), "must be one of"),
        (lambda: sc.Sequential([sc.EmbeddingLayer(1, 5)], scale_inputs="standard"), "levels"),
    ],
)
def test_bad_settings_of_the_layers_for_tables(make, message):
    with pytest.raises(ValueError, match=message):
        make()
