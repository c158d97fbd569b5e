"""The CUDA engine's results. Its arithmetic is also tested beside the CPU's, in test_engine.py."""

import pickle
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
import scarecrow as sc
from cuda_cases import assert_like_the_cpu, block_tiles, both_paths, network, x, y
from jobs import X, Y, assorted_jobs, outcomes
from scarecrow.training import run


@pytest.mark.every_kernel
@both_paths
def test_the_layers_for_tables(width, cuda):
    def make():
        layers = [sc.PeriodicLayer(7, columns=2, waves=5), sc.EmbeddingLayer(13, 9, columns=1)]
        layers += [sc.ScaleLayer(), sc.DenseLayer(20, width), sc.LearnedActivationLayer()]
        layers += [sc.DropoutLayer(0.2), sc.DenseLayer(width, width), sc.DenseLayer(width, 3)]
        return sc.Sequential([*layers, sc.SoftmaxLayer()], seed=0)

    inputs = np.column_stack([x, np.arange(len(x)) % 10])
    trainer = sc.AdamWTrainer(
        2, 0.01, batch_size=70, epsilon=1e-2, schedule=sc.Cycles(2), fade=sc.LateDecay(), seed=0
    )
    assert_like_the_cpu(make, lambda net, device: trainer.train(net, inputs, y, device=device))


@pytest.mark.every_kernel
@both_paths
@pytest.mark.parametrize("metrics", [["accuracy", "mae"], ["roc_auc", "rmse"]])
def test_a_run_with_everything(width, metrics, cuda):
    trainer = sc.AdamWTrainer(
        3,
        0.01,
        batch_size=70,
        epsilon=1e-2,
        l1=1e-4,
        clip_norm=0.5,
        metrics=metrics,
        schedule=sc.CosineDecay(2),
        early_stopping=5,
        seed=0,
    )

    def make():
        net = network(width, scale_inputs="standard")
        net.layers[1].frozen = True
        return net

    options = {"validation": 0.3, "sample_weight": np.arange(150), "class_weight": "balanced"}
    assert_like_the_cpu(
        make, lambda net, device: trainer.train(net, x[::-1] + 1e9, y, device=device, **options)
    )


@pytest.mark.every_kernel
@both_paths
@pytest.mark.parametrize(
    "loss", ["mse", lambda outputs, y: (((outputs - y) ** 2).mean(), (outputs - y) / 1e6)]
)
def test_scaled_targets_and_a_loss_function(width, loss, cuda):
    trainer = sc.SGDTrainer(2, 0.01, batch_size=90, loss=loss, metrics=["r2", "mae"], seed=0)
    targets = (100 * x[:, :2]).astype(np.int64)
    _, net = assert_like_the_cpu(
        lambda: network(width, 2, None, scale_targets="standard"),
        lambda net, device: trainer.train(
            net, x, targets, validation=(x[:70], targets[:70]), device=device
        ),
    )
    assert_allclose(net.predict(x, device=cuda), net.predict(x), atol=1e-3)


@both_paths
def test_callbacks_see_the_weights_and_their_edits_count(width, cuda):
    def edit(net, history):
        assert net.evaluate(x, y)["loss"] == pytest.approx(history["val_loss"][-1], rel=1e-5)
        net.parameters = net.parameters * 0.9
        net.layers[-2].frozen = history.epochs == 1

    trainer = sc.SGDTrainer(3, 0.05, batch_size=75, momentum=0.5, seed=0)
    assert_like_the_cpu(
        lambda: network(width),
        lambda net, device: trainer.train(
            net, x, y, validation=(x, y), callbacks=edit, device=device
        ),
    )


@both_paths
def test_a_loss_function_sees_the_weights(width, cuda):
    def train(net, device):
        def loss(outputs, targets):
            errors = outputs - targets
            return (errors**2).mean() + 100 * net.layers[-1].bias.sum(), errors / errors.size

        trainer = sc.SGDTrainer(2, 0.1, batch_size=50, loss=loss, seed=0)
        return trainer.train(net, x, x[:, :2] + 1, device=device)

    assert_like_the_cpu(lambda: network(width, 2, None), train)


@both_paths
@pytest.mark.parametrize("ema", [None, 0.9])
def test_chunks(width, ema, cuda):
    chunks = [(x[:50], y[:50]), (x[50:], y[50:])]
    trainer = sc.SGDTrainer(
        3, 0.05, batch_size=40, momentum=0.5, schedule=sc.CosineDecay(), ema=ema, seed=0
    )
    assert_like_the_cpu(
        lambda: network(width),
        lambda net, device: trainer.train(net, chunks, validation=(x, y), buffer=80, device=device),
    )


@both_paths
def test_a_run_moves_between_devices(width, cuda):
    trainer = sc.AdamTrainer(4, 0.01, batch_size=75, epsilon=1e-2, seed=0)

    def train(net, device):
        for place in (device, "cpu", device, "cpu"):
            history = trainer.train(net, x, y, callbacks=lambda *_: True, resume=True, device=place)
        return history

    assert_like_the_cpu(lambda: network(width), train)


@both_paths
def test_the_same_bits_however_a_run_is_interrupted(width, cuda, monkeypatch):
    trainer = sc.AdamTrainer(5, batch_size=40, early_stopping=9, seed=0)
    whole, net = network(width), network(width)
    expected = trainer.train(whole, x, y, validation=0.2, device=cuda)

    def interrupt_at_every_other_pause(_):
        pauses.append(None)
        if len(pauses) % 2 == 0:
            raise KeyboardInterrupt

    pauses, history = [], None
    monkeypatch.setattr(run, "SLICE_SECONDS", 0)
    monkeypatch.setattr(run.Run, "answer", interrupt_at_every_other_pause)
    while history is None:
        try:
            history = trainer.train(net, x, y, validation=0.2, resume=True, device=cuda)
        except KeyboardInterrupt:
            net = pickle.loads(pickle.dumps(net))
    assert len(pauses) >= 4
    assert history == expected
    assert_array_equal(net.parameters, whole.parameters)


def test_long_histories_and_schedules(cuda):
    net = sc.Sequential([sc.DenseLayer(1, 1, bias=False)])
    net.parameters = [0]
    trainer = sc.SGDTrainer(4200, 1, loss="mae", schedule=lambda step: step % 7)
    history = trainer.train(net, [1], [1e6], device=cuda)
    assert history["loss"] == (1e6 - np.cumsum([0, *(np.arange(4199) % 7)])).tolist()


@pytest.mark.every_kernel
def test_a_batch_larger_than_a_tile(cuda, random):
    inputs = random.normal(size=(4500, 40))
    trainer = sc.SGDTrainer(2, 0.1, batch_size="all")
    assert_like_the_cpu(
        lambda: sc.mlp([40, 9, 1], activation="tanh", seed=0),
        lambda net, device: trainer.train(net, inputs, inputs[:, 0], device=device),
    )


@pytest.mark.every_kernel
@block_tiles
def test_each_size_of_block_tile(widths, rows, cuda, random):
    inputs = random.normal(size=(rows, widths[0]))
    trainer = sc.SGDTrainer(1, 0.01, batch_size="all")
    assert_like_the_cpu(
        lambda: sc.mlp(widths, activation="tanh", seed=0),
        lambda net, device: trainer.train(net, inputs, inputs[:, 0], device=device),
    )


@both_paths
@pytest.mark.parametrize("rate", [0.01, 1e20], ids=["converging", "diverging"])
def test_the_same_bits_without_overlapping_launches(width, rate, cuda, monkeypatch):
    def train():
        net = network(width)
        trainer = sc.SGDTrainer(3, rate, batch_size=40, momentum=0.9, early_stopping=5, seed=0)
        with pytest.raises(sc.DivergenceError) if rate > 1 else nullcontext():
            trainer.train(net, 100 * x, y, validation=0.2, device=cuda)
        return net.parameters.tobytes(), net.predict(x, device=cuda).tobytes()

    overlapping = train()
    monkeypatch.setenv("SCARECROW_CUDA_OVERLAP", "0")
    assert train() == overlapping


@both_paths
@pytest.mark.parametrize("rate", [1e6, 3e38])
def test_divergence(width, rate, cuda):
    net = sc.mlp([6, width, width, 1], activation="leaky_relu", seed=0)
    with pytest.raises(sc.DivergenceError):
        sc.SGDTrainer(9, rate).train(net, 100 * x, y, device=cuda)
    assert np.isfinite(net.predict(x)).all()


@pytest.mark.parametrize(("width", "precision"), [(40, "float32"), (50, "bfloat16")])
def test_a_row_has_the_same_bits_alone_and_in_a_batch(width, precision, cuda):
    predict = partial(network(width).predict, device=cuda, precision=precision)
    whole = predict(x)
    for rows in (slice(0, 1), slice(77, 78), slice(100, 150), slice(0, 0)):
        assert_array_equal(predict(x[rows]), whole[rows])


@pytest.mark.parametrize("form", ["float32", "float64", "int64", "spaced"])
def test_prediction_against_numpy(form, cuda, random):
    net = network(20, output=None)
    centre, spread = random.normal(size=6), random.uniform(1, 2, 6)
    net.scaling = {"inputs": (centre, spread), "targets": ([5, 6, 7], [1, 2, 3])}
    rows = np.rint(3 * x).astype("float64" if form == "spaced" else form)
    rows = rows[::-2] if form == "spaced" else rows
    wanted = reference.Network(net).forward((rows - centre) / spread) * [1, 2, 3] + [5, 6, 7]
    reference.assert_close(net.predict(rows, device=cuda), wanted)


@pytest.mark.slow
def test_prediction_of_more_rows_than_a_tile(cuda, random):
    net = sc.mlp([4100, 1], seed=0)  # so wide that a tile has 4,096 rows
    rows = random.standard_normal((4200, 4100), np.float32)
    reference.assert_close(net.predict(rows, device=cuda), reference.Network(net).forward(rows))


@pytest.mark.slow
def test_each_of_many_jobs_has_the_bits_of_training_alone(cuda):
    jobs, twins = assorted_jobs(), assorted_jobs()
    sc.train_many(jobs, X, Y, device=cuda)
    for twin in twins:
        sc.train_many([twin], X, Y, device=cuda)
    assert outcomes(jobs) == outcomes(twins)
    first = assorted_jobs()[0]
    assert first.trainer.train(first.net, X, Y, device=cuda) == jobs[0].history


@pytest.mark.every_kernel
def test_hundreds_of_networks_in_one_launch(cuda):
    def losses(device):
        trainer = sc.SGDTrainer(1, 0.1, schedule=sc.OneCycle(), seed=0)
        jobs = [
            sc.Job(
                sc.mlp([6, 3], output="softmax", seed=seed), trainer, rows=slice(seed, seed + 70)
            )
            for seed in range(300)
        ]
        return [history["loss"] for history in sc.train_many(jobs, X, Y, device=device)]

    assert_allclose(losses(cuda), losses("cpu"), rtol=1e-5)
