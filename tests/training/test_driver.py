"""The loss and the gradient that L-BFGS descends, against float64 NumPy on every device."""

from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reference
import scarecrow as sc
from scarecrow.model.losses import MeanSquaredLoss
from scarecrow.training import run
from scarecrow.training.driver import EpochDriver

L2, DECAY_FACTOR, LOSS_FACTOR = 0.3, 0.5, 3.0
FACTORS = np.array([1, DECAY_FACTOR, 1, LOSS_FACTOR])


def driver_for(net, x, y, device):
    penalties = {"l2": L2, "reported_penalty": L2 / 2 * net.output_count}
    options = {"batch_size": len(x), "seed": 0, "start": 0, "threads": None, "device": device}
    driver = EpochDriver(net, MeanSquaredLoss(), None, penalties, **options)
    driver.open(x, y, None, shuffle=False)
    return closing(driver)


def expected(net, x, y):
    twin = reference.Network(net)
    loss, delta = reference.loss_and_gradient("mse", twin.forward(x), y)
    twin.backward(LOSS_FACTOR * delta)
    penalised = reference.flat([array * (array.ndim == 2) for array in twin.parameters])
    loss = LOSS_FACTOR * loss + DECAY_FACTOR * L2 / 2 * (penalised**2).sum()
    return loss, reference.flat(twin.gradients) + DECAY_FACTOR * L2 * penalised


# On a GPU: one block, over several of its tiles; and the tiled kernels, over one tile and two.
@pytest.mark.parametrize(("hidden", "rows"), [([9], 70), ([130, 120], 600), ([3], 4400)])
def test_loss_and_gradient_at_changing_weights(hidden, rows, device, random, monkeypatch):
    monkeypatch.setattr(run, "SLICE_SECONDS", 0)
    width = 100 if hidden == [3] else 5
    net = sc.mlp([width, *hidden, 2], activation="tanh", seed=0)
    x, y = random.normal(size=(rows, width)), random.normal(size=(rows, 2))
    with driver_for(net, x, y, device) as driver:
        for _ in range(2):
            net.parameters = before = net.parameters + random.normal(0, 0.05, net.parameter_count)
            loss, gradient = driver.loss_and_gradient(FACTORS)
            wanted_loss, wanted_gradient = expected(net, x, y)
            assert loss == pytest.approx(wanted_loss, rel=1e-5)
            reference.assert_close(gradient, wanted_gradient)
    assert_array_equal(net.parameters, before.astype(np.float32))


def test_it_leaves_training_state_and_frozen_layers_alone(device, random):
    net = sc.mlp([5, 9, 2], activation="tanh", seed=0)
    x, y = random.normal(size=(40, 5)), random.normal(size=(40, 2))
    sc.AdamTrainer(2, seed=0).train(net, x, y)
    before = net.to_snapshot().tensors
    with driver_for(net, x, y, device) as driver:
        net.layers[0].frozen = True
        _, gradient = driver.loss_and_gradient(FACTORS)
    assert not gradient[:54].any()
    reference.assert_close(gradient[54:], expected(net, x, y)[1][54:])
    after = net.to_snapshot().tensors
    for name in ("optimizer.first_moment", "optimizer.second_moment", "layers.2.weights"):
        assert_array_equal(after[name], before[name])


@pytest.mark.parametrize("hidden", [[9], [130, 120]])
def test_it_recovers_from_an_overflow(hidden, device, random):
    net = sc.mlp([5, *hidden, 2], seed=0)
    x, y = random.normal(size=(70, 5)), random.normal(size=(70, 2))
    start = net.parameters
    with driver_for(net, x, y, device) as driver:
        loss, gradient = driver.loss_and_gradient(FACTORS)
        net.parameters = start * 1e30
        assert not np.isfinite(driver.loss_and_gradient(FACTORS)[0])
        net.parameters = start
        again = driver.loss_and_gradient(FACTORS)
    assert again[0] == loss
    assert_array_equal(again[1], gradient)
