"""bfloat16, by the processor's instruction or its emulation, against float64 that rounds alike."""

import copy
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import scarecrow as sc
from architectures import pick
from rounding import BFLOAT16, check_outputs_and_steps
from scarecrow import _core
from scarecrow.estimators import MLPRegressor

LANES = {"baseline": 4, "avx2": 8, "avx512": 16}


@pytest.fixture(autouse=True)
def forced(instruction_set):
    _core.force_bfloat16(True)
    try:
        if not sc.info()["bfloat16"]:
            pytest.skip("this processor has AVX-512 without bfloat16")
        yield
    finally:
        _core.force_bfloat16(False)


def wide_network(random, dropout=0):
    """Every kind of producer feeds a dense layer, at widths on and around the edges of words."""
    widths = [pick(random, [32, 33, 47, 64, 65, 81, 100, 129]) for _ in range(3)]
    widths.insert(1, pick(random, [64, 71]))
    layers = [sc.ScaleLayer(widths[0])] * pick(random, [0, 1])
    for inputs, neurons in pairwise(widths):
        skip = sc.ResidualLayer([sc.DenseLayer(neurons, neurons), sc.SiLULayer()])
        between = [
            sc.HyperbolicLayer(),
            sc.LayerNormLayer(),
            sc.LearnedActivationLayer(activation="gelu"),
            skip,
        ]
        layers += [
            sc.DenseLayer(inputs, neurons, bias=random.random() < 0.8),
            pick(random, between),
        ]
        layers += [sc.DropoutLayer(dropout)] * bool(dropout)
    return sc.Sequential([*layers, sc.DenseLayer(widths[-1], pick(random, [3, 70]))], seed=0)


@pytest.mark.parametrize("seed", range(16))
def test_outputs_and_steps(seed):
    random = np.random.default_rng(seed)
    net, batch = wide_network(random), pick(random, [32, 33, 49, 100, 530])
    x = random.standard_normal((batch + pick(random, [1, 7, batch]), net.input_count), np.float32)
    y = random.normal(size=(len(x), net.output_count))
    # A norm that is never reached takes the path that updates the whole plane at once.
    settings = {"batch_size": batch, "clip_norm": pick(random, [None, 1e9])}
    check_outputs_and_steps(net, x, y, LANES[sc.info()["instruction_set"]], **settings)
    assert_array_equal(net.predict(x, **BFLOAT16), net.copy().predict(x, **BFLOAT16))


def test_a_row_alone_and_anywhere_in_a_batch(random):
    net = wide_network(random)
    x = random.normal(size=(101, net.input_count))
    whole = net.predict(x, **BFLOAT16)
    for size in (1, 2, 5, 9, 50):
        parts = [net.predict(x[first : first + size], **BFLOAT16) for first in range(0, 101, size)]
        assert_array_equal(np.vstack(parts), whole)


@pytest.mark.parametrize("batch_size", [40, 200])
def test_the_same_bits_on_any_threads_and_after_a_resume(batch_size, random):
    net = wide_network(random, 0.1)
    x, y = random.normal(size=(450, net.input_count)), random.normal(size=(450, net.output_count))
    trainer, results = sc.AdamTrainer(2, batch_size=batch_size, seed=0, **BFLOAT16), []
    for threads in (1, 2, 5):
        twin, stop = net.copy(), lambda *_, threads=threads: threads == 2
        trainer.train(twin, x, y, validation=0.1, threads=threads, callbacks=stop)
        twin = copy.deepcopy(twin)
        history = trainer.train(twin, x, y, validation=0.1, threads=threads, resume=True)
        results.append((history, twin.parameters.tobytes()))
    assert results[0] == results[1] == results[2]
    with pytest.raises(ValueError, match="precision was 'bfloat16'"):
        sc.AdamTrainer(2, batch_size=batch_size, seed=0).train(
            twin, x, y, validation=0.1, resume=True
        )


def test_the_packed_weights_follow_every_change(random):
    net, x = sc.mlp([64, 64, 64, 1], seed=0), random.normal(size=(40, 64))
    y, thin, trainer = x[:, :1], sparse.csr_array(x), sc.SGDTrainer(2, 0.01, **BFLOAT16)

    def diverge():
        with pytest.raises(sc.DivergenceError):
            sc.SGDTrainer(9, 1e9, **BFLOAT16).train(net, x, y)

    for change in (
        lambda: setattr(net.layers[2], "weights", net.layers[2].weights.T),
        lambda: sc.SGDTrainer(rate=0.01).step(net, x, y),
        lambda: trainer.step(net, x, y),
        lambda: trainer.step(net, thin, y),
        lambda: trainer.update(net, net.parameters),
        lambda: trainer.train(net, thin, y, validation=(x, y)),
        lambda: sc.SGDTrainer(9, 0.5, early_stopping=1, **BFLOAT16).train(net, x, y / 9),
        diverge,
    ):
        net.predict(x, **BFLOAT16)
        change()
        assert_array_equal(net.predict(x, **BFLOAT16), net.copy().predict(x, **BFLOAT16))


def test_it_is_only_a_permission(random):
    x, y = random.normal(size=(64, 64)), random.normal(size=64)

    def differs(widths, batch_size):
        nets = [sc.mlp(widths, seed=0) for _ in range(2)]
        for net, precision in zip(nets, ("float32", "bfloat16"), strict=True):
            sc.AdamTrainer(1, batch_size=batch_size, precision=precision, seed=0).train(net, x, y)
        return (nets[0].parameters != nets[1].parameters).any()

    assert differs([64, 64, 1], 32)
    assert not differs([64, 16, 64, 1], 32)
    assert not differs([64, 64, 1], 8)
    _core.force_bfloat16(False)
    assert differs([64, 64, 1], 32) == sc.info()["bfloat16"]
    assert sc.info()["instruction_set"] == "avx512" or not sc.info()["bfloat16"]
    for call in (sc.AdamTrainer, lambda **bad: sc.mlp([64, 1]).predict(x, **bad)):
        with pytest.raises(ValueError, match="precision must be"):
            call(precision="float16")


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_a_regression_ends_as_in_float32(random):
    x = random.normal(size=(1200, 32))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + random.normal(0, 0.1, len(x))
    settings = {"hidden_layer_sizes": (64, 64), "max_iter": 15, "learning_rate_init": 0.01}
    exact, rounding = (
        MLPRegressor(**settings, random_state=0, precision=precision).fit(x, y)
        for precision in ("float32", "bfloat16")
    )
    assert rounding.loss_ != exact.loss_
    assert rounding.score(x, y) == pytest.approx(exact.score(x, y), abs=0.01)
