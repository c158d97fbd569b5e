"""SOAP, against float64 NumPy with a real QR decomposition."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
import scarecrow as sc
from architectures import random_inputs, random_network, random_table_network
from scarecrow.estimators import MLPRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (1024, 5))
Y = np.sin(3 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 * np.exp(X[:, 3])


class Soap:
    """For one matrix, with the bias as its last row. The bases have eigenvectors as rows."""

    def __init__(self, shape):
        self.statistics = [np.zeros((side, side)) for side in shape]
        self.bases = [np.eye(side) for side in shape]
        self.first, self.second, self.steps = np.zeros(shape), np.zeros(shape), 0

    def direction(self, gradient):
        self.steps += 1
        turns = [np.eye(side) for side in gradient.shape]
        for side, each in enumerate((gradient, gradient.T)):
            statistics = self.statistics[side] = 0.99 * self.statistics[side] + each @ each.T
            if len(each) <= 513 and (self.steps % 5 == 0 or self.steps in (1, 2, 4)):
                old = self.bases[side]
                product = old @ statistics / statistics.trace() + 1e-6 * old
                order = np.argsort(-(product * old).sum(axis=1), kind="stable")
                self.bases[side] = np.linalg.qr(product[order].T)[0].T
                turns[side] = self.bases[side] @ old.T
        left, right = self.bases
        rotated = left @ gradient @ right.T
        self.first = 0.95 * turns[0] @ self.first @ turns[1].T + 0.05 * rotated
        self.second = 0.99 * turns[0] ** 2 @ self.second @ turns[1].T ** 2 + 0.01 * rotated**2
        root = np.sqrt(self.second / (1 - 0.99**self.steps)) + 0.01
        return left.T @ (self.first / (1 - 0.95**self.steps) / root) @ right


@pytest.mark.parametrize(
    "widths", [[5, 7, 6], [9, 20, 17, 15], [520, 18, 1], [130, 140, 131]], ids=str
)
def test_it_follows_the_formulas(widths, instruction_set, random):
    """The epsilon is large, since rounding decides the directions in which a gradient is zero."""
    x, y = (random.normal(size=(200, widths[end])) for end in (0, -1))
    net = sc.mlp(widths, activation="tanh", seed=0)
    start, twin = net.parameters, reference.Network(net)
    pairs = [*zip(twin.parameters[::2], twin.parameters[1::2], strict=True)]
    states = [Soap((len(weights) + 1, len(bias))) for weights, bias in pairs]
    for _ in range(12):
        twin.backward(2 * (twin.forward(x) - y) / y.size)
        for at, (state, (weights, bias)) in enumerate(zip(states, pairs, strict=True)):
            gradient = np.vstack(twin.gradients[2 * at : 2 * at + 2]) + 0.01 * np.vstack(
                [weights, bias]
            )
            step = 0.01 * state.direction(gradient)
            weights[:], bias[:] = 0.999 * weights - step[:-1], 0.999 * bias - step[-1]
    settings = {"epsilon": 0.01, "frequency": 5, "l2": 0.01, "weight_decay": 0.1}
    sc.SOAPTrainer(12, 0.01, batch_size="all", **settings).train(net, x, y)
    moved = reference.flat(twin.parameters) - start
    assert np.linalg.norm(net.parameters - start - moved) < 2e-3 * np.linalg.norm(moved)


def test_it_fits_a_smooth_function_far_better_than_adam():
    errors = []
    for kind in (sc.SOAPTrainer, sc.AdamTrainer):
        net = sc.mlp([5, 32, 32, 1], activation="tanh", seed=0)
        kind(200, 0.01, batch_size=128, schedule=sc.CosineDecay(), seed=0).train(net, X, Y)
        errors.append(net.evaluate(X, Y)["rmse"])
    assert errors[0] < errors[1] / 4


@pytest.mark.parametrize("width", [20, 160])
def test_the_same_bits_on_any_threads_after_a_resume_and_among_many(width, tmp_path):
    trainer = sc.SOAPTrainer(3, batch_size=100, clip_norm=1, ema=0.5, seed=0)
    nets = [sc.mlp([5, width, width, 1], seed=0) for _ in range(4)]
    trainer.train(nets[0], X, Y, threads=1, callbacks=sc.Checkpoint(tmp_path / "net", every=2))
    trainer.train(nets[1], X, Y, threads=3)
    sc.train_many([sc.Job(net, trainer) for net in nets[2:]], X, Y)
    trainer.train(resumed := sc.load(tmp_path / "net"), X, Y, resume=True)
    for net in (*nets[1:], resumed):
        assert_array_equal(net.parameters, nets[0].parameters)


@pytest.mark.parametrize("seed", range(10))
def test_it_lowers_the_loss_of_any_architecture_and_leaves_frozen_layers(seed, instruction_set):
    random = np.random.default_rng(seed)
    net, x = random_table_network(random, rows=50) if seed % 2 else (random_network(random), None)
    x = random_inputs(random, net, 50) if x is None else x.clip(-9, 9)
    y, frozen = random.normal(1, 1, (50, net.output_count)), net.layers[0]
    frozen.frozen = len(net.layers) > 1
    before = frozen.output(x)
    history = sc.SOAPTrainer(25, 0.002, batch_size="all").train(net, x, y)
    assert history["loss"][-1] < history["loss"][0]
    assert (frozen.output(x) == before).all() == frozen.frozen


def test_a_gradient_of_zero_and_a_divergence_leave_a_usable_network():
    net = sc.mlp([5, 8, 1], seed=0)
    sc.SOAPTrainer(2).train(net, 0 * X, 0 * Y)
    assert_array_equal(net.parameters, sc.mlp([5, 8, 1], seed=0).parameters)
    with pytest.raises(sc.DivergenceError):
        sc.SOAPTrainer(9, 1e30).train(net, X, Y)
    assert sc.SOAPTrainer(20, 0.01, seed=0).train(net, X, Y)["loss"][-1] < Y.var() / 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mlp_estimators_solver():
    soap, adam = (
        MLPRegressor(solver=each, learning_rate_init=0.01, max_iter=60, tol=0, random_state=0).fit(
            X, Y
        )
        for each in ("soap", "adam")
    )
    assert 1 - soap.score(X, Y) < (1 - adam.score(X, Y)) / 2
    copy = pickle.loads(pickle.dumps(soap))
    assert_allclose(copy.partial_fit(X, Y).predict(X), soap.partial_fit(X, Y).predict(X), rtol=0)
