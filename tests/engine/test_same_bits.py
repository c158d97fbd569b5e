"""Results that must not depend on threads, on a row's neighbours, or on how a run is sliced."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import scarecrow as sc
from architectures import random_inputs, random_network
from scarecrow import _core
from scarecrow.training import run

pytestmark = pytest.mark.usefixtures("instruction_set")


def with_followers(call, threads):
    """Return the call's result, and whether any thread but the caller's took an item of work."""
    _core.count_follower_items(True)
    try:
        result = call(threads)
    finally:
        items = _core.count_follower_items(False)
    return result, items > 0


@pytest.mark.parametrize(
    ("widths", "batch_size", "rows", "clip_norm"),
    [
        ([20, 100, 5], 200, 530, None),
        ([3, 64, 32, 16, 2], 1000, 2300, 0.1),
        ([54, 256, 250, 7], 256, 600, None),
        ([54, 256, 250, 7], 700, 1500, 0.1),
        ([54, 256, 250, 7], 501, 1100, None),
        ([500, 700, 300, 10], 3, 10, None),
        ([500, 700, 300, 10], 40, 100, None),
    ],
)
def test_any_number_of_threads(widths, batch_size, rows, clip_norm, random):
    x, y = random.normal(size=(rows, widths[0])), random.integers(widths[-1], size=rows)
    trainer = sc.AdamTrainer(2, batch_size=batch_size, clip_norm=clip_norm, seed=1)
    net = sc.mlp(widths, output="softmax", dropout=0.2, seed=0)
    # A single call opens a region only for millions of multiply-adds.
    many = np.arange(max(rows, 10**7 // net.parameter_count)) % rows

    def train(threads):
        twin = net.copy()
        return trainer.train(twin, x, y, threads=threads), twin.parameters.tobytes()

    def validate(threads):
        return trainer.train(net.copy(), x, y, validation=(x, y), threads=threads)

    def step(threads):
        twin = net.copy()
        return trainer.step(twin, x[many], y[many], threads=threads), twin.parameters.tobytes()

    def evaluate(threads):
        return net.evaluate(x[many], y[many], threads=threads)

    def predict(threads):
        return net.predict(x[many], threads=threads).tobytes()

    for call in (train, validate, step, evaluate, predict):
        alone, shared = with_followers(call, 1)
        assert not shared
        for threads in (2, 3, 8):
            result, shared = with_followers(call, threads)
            assert shared == _core.has_openmp(), f"{call.__name__} on {threads} threads"
            assert result == alone


@pytest.mark.parametrize("clip_norm", [None, 0.01])
@pytest.mark.parametrize("first", ["dense", "sparse", "embedding"])
def test_sparse_rows_and_updates_on_any_number_of_threads(first, clip_norm, random):
    x = sparse.random(1300, 3000, 0.02, "csr", random_state=0)
    layer = sc.DenseLayer(3000, 70, sparse=first == "sparse")
    if first == "embedding":
        x = random.integers(5000, size=(1300, 7))
        layer = sc.EmbeddingLayer(7, 5000, width=10, sparse=True)
    net, y = sc.Sequential([layer, sc.GELULayer(), sc.DenseLayer(70, 1)]), random.normal(size=1300)
    trainer = sc.AdamTrainer(2, batch_size=600, clip_norm=clip_norm, seed=1)

    def train(threads):
        twin = net.copy()
        return trainer.train(twin, x, y, threads=threads), twin.parameters.tobytes()

    alone = train(1)
    for threads in (2, 3, 8):
        assert with_followers(train, threads) == (alone, _core.has_openmp())


@pytest.mark.parametrize("seed", range(40))
def test_a_row_alone_and_anywhere_in_a_batch(seed):
    random = np.random.default_rng(seed)
    net = random_network(random, sc.SoftmaxLayer if seed % 2 else None)
    x = random_inputs(random, net, 131)
    whole = net.predict(x)
    assert_array_equal(net.forward(x).output, whole)
    for size in (1, 2, 3, 5, 8, 9, 17, 50):
        parts = [net.predict(x[first : first + size]) for first in range(0, len(x), size)]
        assert_array_equal(np.vstack(parts), whole)


def test_slices_of_any_length(monkeypatch, random):
    x, y = random.normal(size=(3000, 100)), random.normal(size=(3000, 1))
    trainer = sc.AdamTrainer(2, batch_size=1300, schedule=sc.CosineDecay(), metrics=["r2"], seed=0)
    results = []
    for seconds in (100, 0):
        monkeypatch.setattr(run, "SLICE_SECONDS", seconds)
        net = sc.mlp([100, 300, 300, 1], dropout=0.1, seed=0)
        results.append((trainer.train(net, x, y, validation=0.3), net.parameters.tobytes()))
    assert results[0] == results[1]


@pytest.mark.parametrize("seed", range(30))
def test_the_fused_step_has_the_dropout_of_its_three_parts(seed):
    random = np.random.default_rng(seed)
    net = sc.Sequential(
        [
            sc.DropoutLayer(0.1),
            *(layer.copy() for layer in random_network(random, dropout=True).layers),
        ]
    )
    twin, x = net.copy(), random_inputs(random, net)
    y = random.normal(size=(len(x), net.output_count))
    trainer = sc.SGDTrainer(rate=0.01, loss="mse", seed=seed)
    for _ in range(2):
        trainer.step(net, x, y)
        trace = twin.forward(x, training=True, seed=seed)
        trainer.update(twin, twin.backward(trace, 2 * (trace.output - y) / y.size))
    np.testing.assert_allclose(net.parameters, twin.parameters, rtol=0, atol=1e-6)
