"""The CUDA engine's dealings with the host: launches, transfers, memory, failures and forks."""

import ctypes
import gc
import os
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc
from cuda_cases import both_paths, network, x, y
from scarecrow._base import devices

on_host = pytest.mark.parametrize("cuda", ["cuda_on_host"], indirect=True)


@pytest.fixture
def counts(cuda):
    """Call a function, and return the stand-in's counts of what it did, in the order named."""
    take = ctypes.CDLL(devices._path_of(devices.LIBRARY)).scarecrow_take_count
    take.restype = ctypes.c_int64

    def during(call, *names):
        for name in names:
            take(name.encode())
        call()
        return [take(name.encode()) for name in names]

    return during


@on_host
def test_weights_stay_on_the_device_until_they_change(cuda, counts):
    net = network(130)

    def predict():
        assert_allclose(net.predict(x[:2], device=cuda), net.predict(x[:2]), atol=1e-5)

    for change in (
        lambda: None,
        lambda: setattr(net, "parameters", net.parameters / 2),
        lambda: setattr(net.layers[-2], "bias", [1, 2, 3]),
        lambda: setattr(net, "scaling", {"inputs": (np.ones(6), np.full(6, 3))}),
        lambda: sc.SGDTrainer(rate=0.5).step(net, x, y),
        lambda: sc.SGDTrainer(1, 0.5).train(net, x, y),
        lambda: sc.SGDTrainer(1, 0.5).train(net, x[:9], y[:9], device=cuda),
    ):
        change()
        assert counts(predict, "bytes uploaded")[0] > net.parameters.nbytes
        uploaded, *made = counts(predict, "bytes uploaded", "streams", "pinned allocations")
        assert uploaded < net.parameters.nbytes / 10  # the rows, and the call's settings
        assert made == [0, 0]


@on_host
@both_paths
def test_a_network_frees_its_device_memory(width, cuda, counts):
    def use():
        net = network(width)
        sc.AdamTrainer(1, schedule=sc.CosineDecay()).train(net, x[:9], y[:9], device=cuda)
        net.predict(x[:9], device=cuda)

    gc.collect()
    assert counts(lambda: (use(), gc.collect()), "live allocations") == [0]


@on_host
def test_a_callback_downloads_the_weights_only_if_it_reads_them(cuda, counts):
    def downloaded(callback):
        net, trainer = network(130), sc.AdamTrainer(6)
        train = partial(trainer.train, net, x[:9], y[:9], callbacks=callback, device=cuda)
        return counts(train, "bytes downloaded")[0]

    silent, logging = downloaded(()), downloaded(lambda net, history: print(history["loss"]))
    assert logging < 1.2 * silent
    assert downloaded(lambda net, history: print(net.parameters)) > 5 * silent


@on_host
@both_paths
def test_a_failure_takes_a_run_back_to_the_last_weights_that_were_read(width, cuda, monkeypatch):
    def read_then_fail(net, history):
        if history.epochs == 2:
            read.append(net.parameters)
        if history.epochs == 4:
            monkeypatch.setenv("SCARECROW_CUDA_FAULT", "launch:1")

    net, whole, trainer, read = network(width), network(width), sc.AdamTrainer(5, seed=0), []
    with pytest.raises(RuntimeError, match="launch failure"):
        trainer.train(net, x[:9], y[:9], callbacks=read_then_fail, device=cuda)
    assert_array_equal([net.parameters], read)
    monkeypatch.delenv("SCARECROW_CUDA_FAULT")
    expected = trainer.train(whole, x[:9], y[:9], device=cuda)
    assert trainer.train(net, x[:9], y[:9], resume=True, device=cuda) == expected
    assert_array_equal(net.parameters, whole.parameters)


@on_host
@pytest.mark.parametrize(("rows", "is_tiled"), [(32, False), (300, False), (3000, True)])
def test_one_block_takes_only_batches_of_few_tiles(rows, is_tiled, cuda, counts, random):
    net, inputs = sc.mlp([3, 20, 2], seed=0), random.normal(size=(rows, 3))
    train = partial(
        sc.SGDTrainer(1, batch_size="all").train, net, inputs, inputs[:, :2], device=cuda
    )
    assert (counts(train, "overlapping launches")[0] > 0) == is_tiled


@on_host
def test_the_switch_for_overlapping_launches(cuda, counts, monkeypatch):
    train = partial(sc.SGDTrainer(1).train, network(130), x[:9], y[:9], device=cuda)
    launches, overlapping = counts(train, "launches", "overlapping launches")
    assert overlapping > launches / 2
    monkeypatch.setenv("SCARECROW_CUDA_OVERLAP", "0")
    assert counts(train, "launches", "overlapping launches") == [launches, 0]


@on_host
def test_size_classes_and_tiled_runs_go_side_by_side(cuda, counts):
    def concurrent(*widths):
        jobs = [sc.Job(network(width), sc.SGDTrainer(1), rows=slice(9)) for width in widths]
        return counts(partial(sc.train_many, jobs, x, y, device=cuda), "concurrent streams")[0]

    assert concurrent(2, 2, 2) == 0
    assert concurrent(2, 30, 130) == 2


@both_paths
@on_host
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
        name = sc.info()["cuda"]
        assert "_cuda_" not in open("/proc/self/maps").read()
        try:
            net.predict([1], device="cuda")
        except sc.DeviceError as error:
            print(name, error)
        """,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert printed.startswith("None")
    assert any(cause in printed for cause in ("no NVIDIA driver", "finds no GPU", "built without"))


FORKING = """
import multiprocessing, warnings
from scarecrow._base import devices
devices.LIBRARY = {library!r}
warnings.simplefilter("ignore", DeprecationWarning)  # about forking while the driver has threads
net = sc.mlp([1, 1], seed=0)

def in_child(call):
    def report():
        try:
            print(call(), flush=True)
        except sc.DeviceError as error:
            print(error, flush=True)

    child = multiprocessing.get_context("fork").Process(target=report)
    child.start()
    child.join()
    assert child.exitcode == 0
"""


def test_info_leaves_cuda_usable_in_a_forked_child_but_using_it_does_not(cuda, run_python):
    program = """
assert sc.info()["cuda"]
in_child(lambda: net.predict([1], device="cuda").shape)
net.predict([1], device="cuda")
in_child(lambda: net.predict([1], device="cuda"))
in_child(lambda: sc.SGDTrainer(1).train(net, [1], [1], progress=False).epochs)
"""
    before, after, on_cpu = run_python(FORKING.format(library=devices.LIBRARY) + program).split(
        "\n"
    )
    assert (before, on_cpu) == ("(1, 1)", "1")
    assert 'get_context("spawn")' in after


def test_a_child_forked_by_a_callback_has_the_latest_weights(cuda, run_python):
    program = """
def compare(net, history):
    in_child(lambda: net.parameters)
    print(net.parameters, flush=True)

sc.SGDTrainer(2, 0.1).train(net, [1], [9], callbacks=compare, device="cuda", progress=False)
"""
    first, in_parent, second, later = run_python(
        FORKING.format(library=devices.LIBRARY) + program
    ).split("\n")
    assert first == in_parent != second == later


@on_host
def test_a_child_of_another_librarys_cuda_is_told_to_spawn(cuda, run_python):
    printed = run_python(
        FORKING.format(library=devices.LIBRARY)
        + "in_child(lambda: net.predict([1], device='cuda'))",
        env=os.environ | {"SCARECROW_CUDA_FAULT": "initialisation:1"},
    )
    assert 'get_context("spawn")' in printed
