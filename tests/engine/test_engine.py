"""The engine against float64 NumPy, on every instruction set and device."""

from types import SimpleNamespace

import numpy as np
import pytest

import reference
import scarecrow as sc
from architectures import ROWS, WIDTHS, pick, random_inputs, random_network, random_table_network
from reference import assert_close, flat


def smooth_rows(twin, x):
    """Return which rows keep clear of every kink, where float32 may land on the other side."""

    def activations(network):
        for layer in network.layers:
            if isinstance(layer, reference.Network):
                yield from activations(layer)
            elif isinstance(layer, reference.Activation):
                yield layer

    twin.forward(x)
    near = [((abs(layer.x) < 1e-5) & (layer.x != 0)).any(axis=1) for layer in activations(twin)]
    return ~np.any([np.zeros(len(x), bool), *near], axis=0)


@pytest.mark.parametrize("seed", range(120))
def test_outputs_and_gradients(seed, instruction_set):
    random = np.random.default_rng(seed)
    net = random_network(random, dropout=True)
    check_gradients(net, random_inputs(random, net), random, seed)


@pytest.mark.parametrize("seed", range(30))
def test_outputs_and_gradients_of_the_layers_for_tables(seed, instruction_set):
    random = np.random.default_rng(seed)
    check_gradients(*random_table_network(random, dropout=True), random, seed)


def check_gradients(net, x, random, seed):
    twin = reference.Network(net)
    assert_close(net.predict(x), twin.forward(x))

    trace = net.forward(x, training=True, seed=seed)
    for layer, output in zip(twin.layers, trace.outputs, strict=True):
        if isinstance(layer, reference.Dropout):
            layer.factors = (output != 0) / 0.75
    output_gradient = random.normal(size=trace.output.shape) * smooth_rows(twin, x)[:, None]
    gradients = net.backward(trace, output_gradient)
    input_gradient = twin.backward(output_gradient)
    for ours, theirs in zip(trace.outputs, twin.outputs, strict=True):
        assert_close(ours, theirs)
    assert_close(gradients.parameters, flat(twin.gradients))
    assert_close(gradients.inputs, input_gradient)
    assert_close(gradients.deltas[-1], twin.deltas[-1])
    if not any(isinstance(layer, sc.DropoutLayer) for layer in net.layers):
        # With dropout, the mask of a value that was zero anyway cannot be read off the outputs.
        for ours, theirs in zip(gradients.deltas, twin.deltas, strict=True):
            assert_close(ours, theirs)


LOSSES = [
    ("mse", None),
    ("mse", sc.SoftmaxLayer),
    ("sum_squared", sc.SigmoidLayer),
    ("cross_entropy", sc.SoftmaxLayer),
    ("binary_cross_entropy", sc.SigmoidLayer),
]


def check_training(net, x, loss, random, batch_size, device):
    targets = np.eye(net.output_count)[random.integers(net.output_count, size=len(x))]
    y = targets.argmax(axis=1) if loss == "cross_entropy" and random.random() < 0.5 else targets
    rate = 0.02 / (min(batch_size, len(x)) if loss == "sum_squared" else 1)
    kind, settings, rule = pick(
        random,
        [
            (sc.SGDTrainer, {"rate": rate}, reference.sgd(rate)),
            (sc.SGDTrainer, {"rate": rate, "momentum": 0.9}, reference.sgd(rate, 0.9)),
            # With a tiny epsilon, Adam turns rounding noise in a zero gradient into a full step.
            (sc.AdamTrainer, {"rate": 2e-3, "epsilon": 1e-2}, reference.adam(2e-3, 1e-2)),
        ],
    )
    twin, before = reference.Network(net), net.parameters
    trainer = kind(2, batch_size=batch_size, loss=loss, shuffle=False, **settings)
    history = trainer.train(net, x, y, device=device)
    assert_close(history["loss"], reference.train(twin, x, targets, loss, rule, batch_size, 2))
    # The change, since the weights themselves would hide a wrong gradient.
    change = flat(twin.parameters) - before
    np.testing.assert_allclose(
        net.parameters - before, change, rtol=0, atol=1e-3 * abs(change).max() + 5e-7
    )


@pytest.mark.parametrize("seed", range(100))
def test_weights_after_several_steps(seed, device):
    random = np.random.default_rng(1000 + seed)
    loss, last = LOSSES[seed % len(LOSSES)]
    net = random_network(random, last)
    batch_size = pick(random, ROWS)
    x = random_inputs(random, net, 2 * batch_size + random.integers(batch_size))
    assert_close(net.predict(x[:70], device=device), reference.Network(net).forward(x[:70]))
    check_training(net, x, loss, random, batch_size, device)


@pytest.mark.parametrize("seed", range(24))
def test_weights_of_the_layers_for_tables_after_several_steps(seed, device):
    random = np.random.default_rng(2000 + seed)
    batch_size = pick(random, ROWS[:-2])
    net, x = random_table_network(random, rows=2 * batch_size + random.integers(batch_size))
    assert_close(net.predict(x[:70], device=device), reference.Network(net).forward(x[:70]))
    check_training(net, x, "mse", random, batch_size, device)


@pytest.mark.parametrize(
    ("widths", "batch_size"),
    [
        ([300, 417, 130, 5], 1),
        ([300, 417, 130, 5], 6),
        ([300, 417, 130, 5], 70),
        ([130, 260, 1000], 1100),  # several pieces to a batch
        ([3, 20, 2], 70_001),  # likewise, in chunks of rows
        ([2000, 3, 2000], 130),
    ],
)
def test_large_shapes(widths, batch_size, random, device, request):
    if batch_size > 1000 and "cuda_on_host" in request.node.name:
        pytest.skip("too slow on the stand-in; test_cuda.py has a batch larger than a tile")
    net = sc.mlp(widths, activation="tanh", output="softmax", seed=0)
    x = random_inputs(random, net, 2 * batch_size + batch_size // 3)
    check_training(net, x, "cross_entropy", random, batch_size, device)


def test_every_width_at_every_small_batch(random, instruction_set):
    for width in WIDTHS:
        for rows in range(1, 51):
            net = sc.mlp([width, width, width], activation="tanh", seed=rows)
            twin = reference.Network(net)
            x, y = random.normal(size=(2, rows, width))
            before = net.parameters
            sc.SGDTrainer(rate=1, loss="sum_squared").step(net, x, y)
            twin.backward(2 * (twin.forward(x) - y))
            assert_close(before - net.parameters, flat(twin.gradients))


def test_the_crates_rule(random, device):
    """One batch of all the rows, and squared errors that are summed, not averaged."""
    layers = [
        sc.DenseLayer.random(3, 5, seed=0),
        sc.HyperbolicLayer(5),
        sc.DenseLayer.random(5, 2, seed=1),
        sc.SigmoidLayer(2),
    ]
    twin = reference.Network(SimpleNamespace(layers=layers))
    x, y = random.uniform(-1, 1, (70, 3)), random.random((70, 2))
    sc.SGDTrainer(200, 0.01).train(layers, x.ravel().tolist(), y.ravel().tolist(), device=device)
    reference.train(twin, x, y, "sum_squared", reference.sgd(0.01), 70, 200)
    expected = twin.forward(x)
    for layer in layers:
        x = layer.output(x)
    assert_close(x, expected)


@pytest.mark.parametrize("kind", reference.ACTIVATIONS)
def test_activations_over_their_whole_range(kind, device):
    largest = 80 if kind is sc.ExponentialLayer else 1e30
    sizes = np.concatenate([np.geomspace(1e-30, largest, 2000), np.linspace(0, 80, 4001)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)[:, None]
    net = sc.Sequential([kind(1)])
    function, derivative = reference.ACTIVATIONS[kind]
    trace = net.forward(x)
    np.testing.assert_allclose(trace.output, function(x.astype(float)), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(
        net.predict(x, device=device), function(x.astype(float)), rtol=1e-6, atol=1e-7
    )
    slopes = net.backward(trace, np.ones_like(x)).inputs
    np.testing.assert_allclose(slopes, derivative(x.astype(float)), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "kind", [sc.HyperbolicLayer, sc.ELULayer, sc.SigmoidLayer, sc.SoftplusLayer]
)
def test_small_outputs_keep_their_digits(kind, instruction_set):
    x = -np.geomspace(1e-20, 60, 500, dtype=np.float32)
    np.testing.assert_allclose(
        kind().output(x), reference.ACTIVATIONS[kind][0](x.astype(float)), rtol=1e-6
    )


@pytest.mark.parametrize(
    ("output", "y", "loss", "slopes"),
    [("softmax", [1], 2e4, [1, -1]), ("sigmoid", [[0, 1]], 1e4, [0.5, -0.5])],
)
def test_huge_logits_give_a_finite_loss_and_gradient(output, y, loss, slopes, device):
    net = sc.mlp([1, 2], output=output)
    net.layers[0].weights = [[1e4, -1e4]]
    assert sc.SGDTrainer(1, 1).train(net, [1.0], y, device=device)["loss"] == [loss]
    assert (-net.layers[0].bias).tolist() == slopes
