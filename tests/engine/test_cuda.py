"""What is particular to the CUDA engine. Its arithmetic is tested beside the CPU's."""

import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
import scarecrow as sc
from jobs import X, Y, assorted_jobs, outcomes
from scarecrow._base import devices
from scarecrow.training import run

# One block holds the first width; the second goes through the graph of tiled kernels.
both_paths = pytest.mark.parametrize("width", [12, 130], ids=["resident", "tiled"])
x, y = X[:150], Y[:150]


def network(width, outputs=3, output="softmax", **settings):
    block = sc.ResidualLayer(
        [sc.LayerNormLayer(), sc.DenseLayer(width, width), sc.DropoutLayer(0.2)]
    )
    layers = [
        sc.DropoutLayer(0.1),
        sc.DenseLayer(6, width),
        sc.GELULayer(),
        block,
        sc.DenseLayer(width, outputs),
    ]
    return sc.Sequential(layers + [sc.SoftmaxLayer()] * bool(output), seed=0, **settings)


def assert_like_the_cpu(make, train):
    """Both engines draw the same shuffles and dropout, so they differ only by rounding."""
    nets = make(), make()
    on_cpu, on_gpu = train(nets[0], "cpu"), train(nets[1], "cuda")
    assert (list(on_gpu), on_gpu.best_epoch) == (list(on_cpu), on_cpu.best_epoch)
    assert_allclose(list(on_gpu.values()), list(on_cpu.values()), rtol=2e-4, atol=1e-5)
    assert_allclose(nets[1].parameters, nets[0].parameters, atol=2e-5)
    return nets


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


def test_a_batch_larger_than_a_tile(cuda, random):
    inputs = random.normal(size=(4500, 40))
    trainer = sc.SGDTrainer(2, 0.1, batch_size="all")
    assert_like_the_cpu(
        lambda: sc.mlp([40, 9, 1], activation="tanh", seed=0),
        lambda net, device: trainer.train(net, inputs, inputs[:, 0], device=device),
    )


def test_layers_that_fill_a_gpu_with_large_block_tiles(cuda, random):
    inputs = random.normal(size=(650, 3))
    trainer = sc.SGDTrainer(1, 0.01, batch_size="all")
    assert_like_the_cpu(
        lambda: sc.mlp([3, 705, 650, 1], activation="tanh", seed=0),
        lambda net, device: trainer.train(net, inputs, inputs[:, 0], device=device),
    )


@both_paths
@pytest.mark.parametrize("rate", [1e6, 3e38])
def test_divergence(width, rate, cuda):
    net = sc.mlp([6, width, width, 1], activation="leaky_relu", seed=0)
    with pytest.raises(sc.DivergenceError):
        sc.SGDTrainer(9, rate).train(net, 100 * x, y, device=cuda)
    assert np.isfinite(net.predict(x)).all()


def test_a_row_has_the_same_bits_alone_and_in_a_batch(cuda):
    net = network(40)
    whole = net.predict(x, device=cuda)
    for rows in (slice(0, 1), slice(77, 78), slice(100, 150), slice(0, 0)):
        assert_array_equal(net.predict(x[rows], device=cuda), whole[rows])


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


@both_paths
@pytest.mark.parametrize("cuda", ["cuda_on_host"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("allocation:1", MemoryError, "out of memory.*fit on the GPU"),
        ("allocation:3", MemoryError, "out of memory"),
        ("launch:1", RuntimeError, "launch failure"),
        ("launch:2", RuntimeError, "launch failure"),
    ],
)
def test_failures_are_exceptions_that_leave_the_network_usable(
    width, fault, error, message, cuda, monkeypatch
):
    net, trainer = network(width), sc.AdamTrainer(9, seed=0)
    before = net.parameters
    monkeypatch.setenv("SCARECROW_CUDA_FAULT", fault)
    with pytest.raises(error, match=message):
        trainer.train(net, x, y, device=cuda)
    with pytest.raises(error, match=message):
        sc.train_many([sc.Job(net, trainer)], x, y, device=cuda)
    assert_array_equal(net.parameters, before)
    assert trainer.train(net, x, y) == trainer.train(network(width), x, y)


@pytest.mark.parametrize("cuda", ["cuda_on_gpu"], indirect=True)
def test_really_running_out_of_memory(cuda):
    net, rows = sc.mlp([1, 500_000]), np.broadcast_to(np.float32(0), 1_000_000)
    trainer = sc.SGDTrainer(1, batch_size="all", loss=lambda outputs, _: (0, outputs))
    with pytest.raises(MemoryError, match="out of memory"):
        trainer.train(net, rows, rows, device=cuda)
    assert net.predict([1], device=cuda).shape == (1, 500_000)


def test_without_the_engine_or_a_gpu_there_is_an_error_and_no_fallback(monkeypatch, run_python):
    net = network(4)
    monkeypatch.setattr(devices, "LIBRARY", "absent.so")
    for call in (
        lambda: net.predict(x, device="cuda"),
        lambda: sc.SGDTrainer(1).train(net, x, y, device="cuda"),
        lambda: sc.train_many([sc.Job(net, sc.SGDTrainer(1))], x, y, device="cuda"),
    ):
        with pytest.raises(sc.DeviceError, match=r"built without.*nvcc"):
            call()
    with pytest.raises(ValueError, match="'cpu', 'cuda', not 'gpu'"):
        net.predict(x, device="gpu")
    printed = run_python(
        """
        net = sc.mlp([1, 1])
        net.predict([1])
        assert "_cuda_" not in open("/proc/self/maps").read()
        try:
            net.predict([1], device="cuda")
        except sc.DeviceError as error:
            print(sc.info()["cuda"], error)
        """,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert printed.startswith("None")
    assert any(cause in printed for cause in ("no NVIDIA driver", "finds no GPU", "built without"))
