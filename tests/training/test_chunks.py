"""Training and scoring on data that comes in chunks, against the same data in memory."""

import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import scarecrow as sc

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(5, 3, (1003, 4)).astype(np.float32)
Y = (X[:, 0] * X[:, 1] - X[:, 2]).astype(np.float32)
LABELS, WEIGHTS = (Y > 40) + 1 * (Y > 60), RANDOM.uniform(0, 3, len(X))
SCALED = {"scale_inputs": "standard", "scale_targets": "standard"}


def chunked(*arrays, cuts=(1, 300, 300, 317, 900)):
    return [
        tuple(each[a:b] for each in arrays) for a, b in zip((0, *cuts), (*cuts, None), strict=True)
    ]


def regressor(**settings):
    return sc.mlp([4, 16, 1], seed=0, **(SCALED | settings))


def classifier():
    return sc.mlp([4, 16, 3], output="softmax", scale_inputs="standard", seed=0)


def assert_same_run(first, second, histories):
    assert_allclose(first.parameters, second.parameters, atol=2e-4)
    assert list(histories[0]) == list(histories[1])
    for name in histories[0]:
        assert_allclose(histories[0][name], histories[1][name], rtol=1e-3, atol=1e-5, err_msg=name)


def squared(outputs, targets):
    return ((outputs - targets) ** 2).mean(), 2 * (outputs - targets) / outputs.size


@pytest.mark.parametrize(
    "settings",
    [
        {"schedule": sc.CosineDecay()},
        {"metrics": ("r2", "mae"), "ema": 0.9},
        {"rate": 0.3, "early_stopping": 1},
        {"rate": 0.3, "schedule": sc.ReduceOnPlateau(patience=1)},
        {"loss": squared},
    ],
    ids=str,
)
def test_in_order_it_is_the_run_in_memory(settings):
    trainer = sc.SGDTrainer(6, **({"rate": 0.01} | settings), batch_size=50, shuffle=False)
    whole, streamed = (
        regressor(scale_targets=None if "loss" in settings else "standard") for _ in "ab"
    )
    y = Y / 20
    expected = trainer.train(whole, X, y, validation=(X[:400], y[:400] + 1))
    held = chunked(X[:400], y[:400] + 1, cuts=(7,))
    history = trainer.train(streamed, chunked(X, y), validation=held, buffer=200)
    assert_same_run(whole, streamed, (expected, history))


def test_weights_and_class_weights_come_from_all_the_rows():
    order = LABELS.argsort()
    x, y, weights = X[order], LABELS[order], WEIGHTS[order]
    trainer, nets = (
        sc.SGDTrainer(3, 0.01, batch_size=50, shuffle=False),
        (classifier(), classifier()),
    )
    expected = trainer.train(nets[0], x, y, sample_weight=weights, class_weight="balanced")
    history = trainer.train(nets[1], chunked(x, y, weights), class_weight="balanced", buffer=100)
    assert_same_run(*nets, (expected, history))


def data_loader():
    rows = torch.utils.data.TensorDataset(torch.from_numpy(X), torch.from_numpy(Y))
    return torch.utils.data.DataLoader(rows, batch_size=77)


def refilled():
    x, y = X[:59].copy(), Y[:59].copy()
    for start in range(0, len(X), 59):
        x[:], y[:] = X[start : start + 59], Y[start : start + 59]
        yield x, y


@pytest.mark.parametrize(
    "chunks",
    [data_loader(), refilled, chunked(pd.DataFrame(X), pd.Series(Y))],
    ids=["loader", "refilled", "frames"],
)
def test_any_source_and_any_sizes_give_the_same_network(chunks):
    trainer, nets = sc.AdamTrainer(2, seed=0), (regressor(), regressor())
    trainer.train(nets[0], [(X, Y)], buffer=256)
    trainer.train(nets[1], chunks, buffer=256)
    assert_allclose(*(net.parameters for net in nets), atol=1e-5)


def test_sparse_chunks_train_as_dense_ones():
    x, trainer = np.where(X > 6, X, 0), sc.SGDTrainer(2, 0.01, batch_size=32, seed=0)
    nets = [regressor(scale_inputs=None) for _ in "ab"]
    histories = [
        trainer.train(net, chunked(given, Y), buffer=256)
        for net, given in zip(nets, (x, sparse.csr_array(x)), strict=True)
    ]
    assert_same_run(*nets, histories)


def test_sorted_chunks_train_well():
    order, net = X[:, 0].argsort(), regressor()
    history = sc.AdamTrainer(40, 0.01, schedule=sc.CosineDecay(), seed=0).train(
        net, chunked(X[order], Y[order]), validation=0.1, buffer=256
    )
    assert net.evaluate(X, Y)["rmse"] < Y.std() / 10
    assert history["val_rmse"][-1] < Y.std() / 8


def test_no_validation_row_is_trained_on_if_the_rows_move_or_have_copies():
    def shuffled():
        order = RANDOM.permutation(2 * len(X)) % len(X)
        return chunked(sparse.eye_array(len(X), format="csr")[order], order + 9)

    sizes = []
    for epochs in (1, 5):
        # Each row has an input of its own, whose weight moves only if it is trained on.
        net = sc.Sequential([sc.DenseLayer(len(X), 1)], seed=0)
        before = net.parameters
        sc.SGDTrainer(epochs, 0.01, seed=0).train(net, shuffled, validation=0.2)
        sizes.append((net.parameters == before).sum())
    assert sizes[0] == sizes[1] == pytest.approx(0.2 * len(X), rel=0.2)


def test_a_fraction_of_a_repeated_truth_table_is_refused():
    with pytest.raises(ValueError, match="repeats a few rows"):
        sc.AdamTrainer(1).train(regressor(), chunked(1 * (X > 5), X[:, 0] > 5), validation=0.2)


@pytest.mark.parametrize("weighted", [False, True])
def test_evaluate(weighted):
    given = (WEIGHTS,) * weighted
    for net, y, metrics in (
        (regressor(), Y, ("r2", "rmse", "mae")),
        (classifier(), LABELS, ("accuracy", "f1")),
    ):
        sc.AdamTrainer(2, seed=0).train(net, X, y)
        expected = net.evaluate(X, y, metrics=metrics, sample_weight=WEIGHTS if weighted else None)
        assert net.evaluate(chunked(X, y, *given), metrics=metrics) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("failing_pass", [2, 4])
def test_a_bad_chunk_is_named_and_the_run_resumes_with_the_same_bits(failing_pass, tmp_path):
    passes = []

    def chunks():
        passes.append(None)
        for number, (x, y) in enumerate(chunked(X, Y)):
            yield x * (np.nan if (len(passes), number) == (failing_pass, 5) else 1), y

    trainer, nets = sc.AdamTrainer(4, schedule=sc.CosineDecay(), seed=0), (regressor(), regressor())
    expected = trainer.train(nets[0], chunked(X, Y), buffer=128, threads=1)
    with pytest.raises(ValueError, match=r"In chunk 5, counted from 0: .*(?i:nan)"):
        trainer.train(nets[1], chunks, buffer=128)
    assert np.isfinite(nets[1].predict(X)).all()
    assert "scarecrow reader" not in [thread.name for thread in threading.enumerate()]
    nets[1].save(tmp_path / "net")
    history = trainer.train(resumed := sc.load(tmp_path / "net"), chunks, buffer=128, resume=True)
    assert_array_equal(resumed.parameters, nets[0].parameters)
    assert_array_equal(history["loss"], expected["loss"])


def test_a_generator_serves_for_one_pass_only():
    plain = {"scale_inputs": None, "scale_targets": None}
    nets, trainer = (
        (regressor(**plain), regressor(**plain)),
        sc.AdamTrainer(1, metrics="mae", seed=0),
    )
    trainer.train(nets[0], refilled())
    trainer.train(nets[1], refilled)
    assert_array_equal(*(net.parameters for net in nets))
    for net, epochs, why in (
        (nets[0], 2, "a second epoch"),
        (regressor(), 1, "fitting the scaling"),
    ):
        with pytest.raises(ValueError, match=f"only once, but {why}"):
            sc.AdamTrainer(epochs).train(net, refilled())


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "no rows"),
        (X, "There are no targets"),
        (lambda: None, "must yield or return"),
        (lambda: [X], "chunk 0.*must be"),
        ([(X, Y), (X[:, :3], Y)], "chunk 1"),
        ([(X, Y), (X, Y[:5])], "chunk 1"),
        ([(pd.DataFrame(X, columns=[*names]), Y) for names in ("abcd", "abdc")], "chunk 1"),
    ],
)
def test_bad_chunks_change_nothing(chunks, message):
    net = regressor()
    with pytest.raises(ValueError, match=message):
        sc.AdamTrainer(1).train(net, chunks)
    assert_array_equal(net.parameters, regressor().parameters)


def test_chunks_that_run_dry_are_refused():
    once = iter(chunked(X, Y))
    with pytest.raises(ValueError, match="0 rows in this pass, but 1,003 in the first"):
        sc.AdamTrainer(2).train(regressor(), lambda: once)


def test_memory_does_not_grow_with_the_rows():
    peaks = []
    for count in (20, 20, 200):
        tracemalloc.start()
        sc.AdamTrainer(1, batch_size=500).train(regressor(), [(X, Y)] * count, buffer=4000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1] < 200 * X.nbytes / 3
