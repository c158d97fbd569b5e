"""Layers with `sparse=True`, against PyTorch's sparse gradients."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch import nn

import scarecrow as sc

pytestmark = pytest.mark.usefixtures("instruction_set")
LEVELS, ROWS = 700, 40
OPTIMIZERS = {
    "adam": (sc.AdamTrainer, {"epsilon": 1e-4}, torch.optim.SparseAdam, {"eps": 1e-4}),
    "sgd": (sc.SGDTrainer, {}, torch.optim.SGD, {}),
    "adagrad": (sc.AdagradTrainer, {"epsilon": 1e-3}, torch.optim.Adagrad, {"eps": 1e-3}),
}


def problem(kind, width, random, rows=ROWS, lazy=True):
    """Return a network of one table, inputs, and targets."""
    if kind == "embedding":
        layer = sc.EmbeddingLayer(3, LEVELS, width=width, sparse=lazy)
        x = random.zipf(1.3, (rows, 3)) % LEVELS
    else:
        layer = sc.DenseLayer(LEVELS, width, bias=False, sparse=lazy)
        x = sparse.random(rows, LEVELS, 0.01, "csr", np.float32, random)
    net = sc.Sequential([layer, sc.HyperbolicLayer()], seed=0)
    return net, x, random.normal(size=(rows, net.output_count)).astype(np.float32)


def train(trainer, net, x, y):
    trainer.train(net, x, y)


def steps(trainer, net, x, y):
    for first in range(0, len(y), ROWS):
        trainer.step(net, x[first : first + ROWS], y[first : first + ROWS])


def dense_steps(trainer, net, x, y):
    steps(trainer, net, x.toarray() if sparse.issparse(x) else x, y)


def updates(trainer, net, x, y):
    for first in range(0, len(y), ROWS):
        trace, wanted = net.forward(x[first : first + ROWS]), y[first : first + ROWS]
        trainer.update(net, net.backward(trace, 2 * (trace.output - wanted) / wanted.size))


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("width", [1, 5, 16, 37])
@pytest.mark.parametrize("kind", ["embedding", "dense"])
def test_fifty_steps_follow_pytorch(kind, width, optimizer, random):
    start, x, y = problem(kind, width, random, 50 * ROWS)
    ours, settings, theirs, their_settings = OPTIMIZERS[optimizer]
    table = nn.Parameter(torch.tensor(start.layers[0].weights))
    torch_optimizer = theirs([table], lr=0.03, **their_settings)
    for first in range(0, len(y), ROWS):
        batch = x[first : first + ROWS]
        if kind == "embedding":
            sums = nn.functional.embedding(torch.tensor(batch), table, sparse=True).flatten(1)
        else:
            indices, offsets, data = map(torch.tensor, (batch.indices, batch.indptr, batch.data))
            sums = nn.functional.embedding_bag(
                indices, table, offsets[:-1], mode="sum", sparse=True, per_sample_weights=data
            )
        torch_optimizer.zero_grad()
        nn.functional.mse_loss(sums.tanh(), torch.tensor(y[first : first + ROWS])).backward()
        torch_optimizer.step()
    for loop in (train, steps, dense_steps, updates):
        net = start.copy()
        loop(ours(1, 0.03, batch_size=ROWS, shuffle=False, **settings), net, x, y)
        assert_allclose(net.layers[0].weights, table.detach(), atol=2e-5, err_msg=loop.__name__)


@pytest.mark.parametrize("kind", ["embedding", "dense"])
def test_a_clipped_batch_of_several_parts_is_the_dense_one(kind):
    results = []
    for lazy in (True, False):
        first, x, y = problem(kind, 21, np.random.default_rng(0), 1300, lazy)
        width = first.output_count
        net = sc.Sequential([first.layers[0].copy(), sc.DenseLayer(width, width)], seed=0)
        before = net.parameters
        sc.SGDTrainer(1, 1, batch_size="all", clip_norm=0.001, seed=0).train(net, x, y)
        results.append(net.parameters - before)
    assert np.linalg.norm(results[0]) == pytest.approx(0.001, rel=1e-2)
    assert_allclose(*results, atol=3e-7)


def test_other_rows_neither_move_nor_decay():
    layer = sc.EmbeddingLayer(2, 9, columns=1, sparse=True)
    net = sc.Sequential([sc.ScaleLayer(2), layer, sc.DenseLayer(9, 1)], seed=0)
    net.layers[0].frozen, trainer = True, sc.AdamWTrainer(rate=0.1, l2=0.1)
    for levels, moved in (([2, 5, 5], [2, 5]), ([7, -1, 9], [7]), ([-1, -1, 0.5], [])):
        before = layer.weights
        trainer.step(net, np.c_[[1, 2, 3], levels], [1, 2, 3])
        assert np.flatnonzero((layer.weights != before).any(axis=1)).tolist() == moved
    layer.frozen = True
    trainer.step(net, [[1, 2]], [1])
    assert_array_equal(layer.weights, before)


@pytest.mark.parametrize("kind", ["embedding", "dense"])
def test_divergence_goes_back_to_the_start_of_the_epoch(kind, random):
    net, x, y = problem(kind, 21, random, 5 * ROWS)
    kept = []
    trainer = sc.SGDTrainer(
        3, 1e30, batch_size=ROWS, l2=1e3, schedule=lambda step: 1e-34 if step < 7 else 1e7, seed=0
    )
    with pytest.raises(sc.DivergenceError, match="epoch 2"):
        trainer.train(net, x, y, callbacks=lambda net, _: kept.append(net.parameters))
    assert_array_equal(net.parameters, kept[0])
    sc.SGDTrainer(rate=0.1).step(net, x[:9], y[:9])
    before = net.parameters
    with pytest.raises(sc.DivergenceError):
        sc.SGDTrainer(rate=1e38, l2=1e9).step(net, x[5:20], y[5:20])
    assert_array_equal(net.parameters, before)


@pytest.mark.parametrize("kind", ["embedding", "dense"])
def test_a_saved_run_resumes_with_the_same_bits(kind, random, tmp_path):
    net, x, y = problem(kind, 9, random, 5 * ROWS)
    trainer, path = sc.AdamTrainer(3, 0.01, seed=0), tmp_path / "net.safetensors"
    trainer.train(net, x, y, callbacks=sc.Checkpoint(path, every=2))
    trainer.train(resumed := sc.load(path), x, y, resume=True)
    assert_array_equal(resumed.parameters, net.parameters)
    assert "sparse=True" in repr(resumed)
