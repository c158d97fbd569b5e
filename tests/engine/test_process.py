"""Living in a process: threads, signals, forks, limits, and other libraries."""

import os
import platform
import pty
import shutil
import subprocess
import sys
import termios
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import scarecrow as sc
from scarecrow._base import system

THREADED = """
        def threaded():
            net, x = sc.mlp([60, 300, 300, 3], seed=0), np.sin(np.arange(30_000.0)).reshape(500, 60)
            return sc.AdamTrainer(2, batch_size=250, seed=0).train(net, x, x[:, :3], threads=2)
"""


@pytest.mark.parametrize("with_joblib", [False, True])
def test_training_in_a_forked_child(with_joblib, run_python, monkeypatch):
    monkeypatch.delenv("KMP_INIT_AT_FORK", raising=False)  # which joblib sets, for LLVM's OpenMP
    imports = "import joblib; " * with_joblib + "import numpy as np, scarecrow as sc"
    run_python(THREADED + """
        import os, signal
        before = threaded()
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(threaded() != before)
        assert os.waitpid(child, 0)[1] == 0 and threaded() == before
    """, imports=imports)  # fmt: skip


@pytest.mark.parametrize(
    "work",
    [
        "trainer.train(net, x, y)",
        "sc.train_many([sc.Job(net, trainer), sc.Job(net.copy(), trainer)], x, y)",
        "trainer.step(net, x, y)",
        "net.predict(x)",
    ],
)
def test_a_fork_while_another_thread_uses_the_network(work, run_python):
    run_python(f"""
        import os, signal, threading, time
        net, x, y = sc.mlp([1, 300, 300, 1], seed=0), np.ones((600, 1)), np.full(600, 1e4)
        # Under this loss the last bias counts the steps, which shows whether one was half done.
        trainer = sc.SGDTrainer(10**9, 2**-12, loss="mae")
        net.parameters = np.zeros(net.parameter_count)
        def busy():
            while True:
                {work}
        threading.Thread(target=busy, daemon=True).start()
        for _ in range(5):
            time.sleep(0.03)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                steps = net.copy().to_snapshot().description["progress"]["lifetime_steps"]
                whole = round(net.predict([1]).item() * 2**12) == steps
                sc.SGDTrainer(1).train(net, x, y, threads=2)
                os._exit(not whole)
            assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.skipif(
    "OLD_LIBGOMP" not in os.environ, reason="needs OLD_LIBGOMP, a libgomp from before GCC 9"
)
def test_a_fork_under_an_openmp_that_cannot_release_its_threads(run_python):
    load = "import ctypes, os; ctypes.CDLL(os.environ['OLD_LIBGOMP'], ctypes.RTLD_GLOBAL)"
    run_python(THREADED + """
        import signal
        def many():
            jobs = [sc.Job(sc.mlp([1, 1], seed=0), sc.SGDTrainer(9, seed=0)) for _ in "abc"]
            return sc.train_many(jobs, [1, 2], [3, 4], threads=2)
        before = threaded(), many()
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit((threaded(), many()) != before or sc.info()["threads"] != 1)
        assert os.waitpid(child, 0)[1] == 0
    """, imports=f"{load}; import numpy as np, scarecrow as sc")  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    "order", ["torch, sklearn.cluster, scarecrow as sc", "scarecrow as sc, sklearn.cluster, torch"]
)
def test_other_openmp_libraries_in_either_order(order, run_python):
    run_python(THREADED + """
        threads, before = torch.get_num_threads(), threaded()
        assert (torch.ones(500, 500) @ torch.ones(500, 500)).mean() == 500
        sklearn.cluster.KMeans(2, n_init=1).fit(np.arange(5000.0)[:, None])
        assert threaded() == before and torch.get_num_threads() == threads
    """, imports=f"import numpy as np, {order}")  # fmt: skip


def test_importing_needs_only_numpy(run_python):
    added = run_python(
        """
        before = set(sys.modules)
        import scarecrow as sc
        sc.SGDTrainer(1).train([sc.DenseLayer.uniform(1, 1, 1)], [1], [1])
        packages = {name.split(".")[0] for name in set(sys.modules) - before}
        print(packages - sys.stdlib_module_names - {"numpy"})
        """,
        imports="import sys, numpy",
    )
    assert added == "{'scarecrow'}"


@pytest.mark.parametrize(
    "work",
    [
        "sc.SGDTrainer(1).train(net, x, y)",
        "sc.SGDTrainer(1, batch_size='all').train(net, x, y)",
        "sc.SGDTrainer(1).train(net, x[:9], y[:9], validation=(x, y))",
        "net.predict(x)",
        "net.evaluate(x, y)",
        "from scarecrow.training.driver import EpochDriver; "
        "driver = EpochDriver(net, sc.HuberLoss(), None, {}, batch_size=len(x), seed=0, "
        "start=0, threads=None, device='cpu'); "
        "driver.open(x[:, None], y[:, None], None, False); driver.loss_and_gradient(np.ones(4))",
    ],
)
def test_ctrl_c_ends_work_that_would_take_many_minutes(work, run_python):
    """How soon is measured in the benchmarks."""
    run_python(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        net = sc.mlp([1, 2000, 2000, 1], seed=0)
        x = y = np.broadcast_to(np.float32(1), 20_000_000)
        threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {work}
            raise SystemExit("not interrupted")
        except KeyboardInterrupt:
            assert np.isfinite(sc.SGDTrainer(1).train(net, x[:9], y[:9])["loss"])
    """)


def test_a_daemon_thread_may_be_training_at_exit(run_python):
    run_python("""
        import threading, time
        net, x = sc.mlp([1, 99, 1]), np.ones(999)
        work = lambda: sc.SGDTrainer(10**9).train(net, x, x, callbacks=lambda *_: None)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """)


def test_eight_threads_predict_at_once(random):
    net = sc.mlp([30, 200, 200, 4], seed=0)
    batches = [random.normal(size=(rows, 30)) for rows in [1, 7, 40, 500] * 50]
    with ThreadPoolExecutor(8) as pool:
        for batch, result in zip(batches, list(pool.map(net.predict, batches)), strict=True):
            assert_array_equal(result, net.predict(batch))


def test_other_threads_during_training(classifier, blobs):
    x, _ = blobs
    started, done = threading.Event(), threading.Event()
    after_epochs = set()

    def callback(net, history):
        after_epochs.add(net.predict(x).tobytes())
        started.set()
        return done.is_set()

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(sc.SGDTrainer(10**9).train, classifier, *blobs, callbacks=callback)
        try:
            assert started.wait(30)
            seen = {classifier.predict(x).tobytes() for _ in range(100)}
            with pytest.raises(RuntimeError, match="already being trained"):
                sc.SGDTrainer(1).train(classifier, *blobs)
            with pytest.raises(RuntimeError, match="Another thread is training"):
                classifier.copy()
        finally:
            done.set()
        training.result()
    assert seen <= after_epochs


def test_denormals_are_flushed_inside_and_nowhere_else(run_python):
    run_python(THREADED + """
        import sys
        def check(*_):
            assert sys.float_info.min * float("0.5") > 0
        check(); threaded(); check()
        net = sc.Sequential([sc.DenseLayer.uniform(1e-20, 1, 1)])
        net.layers[0].bias = [0]
        assert net.predict([1e-20]) == 0
        try:
            sc.SGDTrainer(99, 1e9).train(net, [1e3], [1], callbacks=check)
        except sc.DivergenceError:
            check()
    """)  # fmt: skip


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "400000 100000"}, 1.5),
        (
            "3:cpu,cpuacct:/docker/1f",
            {"cpu,cpuacct/cpu.cfs_quota_us": "150000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1.5,
        ),
        (
            "2:cpuset:/\n1:cpu:/job",
            {"cpu/job/cpu.cfs_quota_us": "50000", "cpu/job/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        (
            "3:cpuacct,cpu:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "150000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1.5,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_threads_follow_the_cpu_quota(groups, files, quota, tmp_path, run_python):
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        file = (tmp_path / "sys/fs/cgroup" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
    assert system.cpu_quota(str(tmp_path)) == quota
    if quota:
        assert (
            run_python(f"sc._base.system.configure({str(tmp_path)!r}); print(sc.info()['threads'])")
            == "1"
        )


def test_threadpoolctl_limits_apply():
    before = sc.info()["threads"]
    with threadpoolctl.threadpool_limits(1):
        assert sc.info()["threads"] == 1
    assert sc.info()["threads"] == before


def test_forcing_an_instruction_set(run_python):
    program = "print(sc.info()['instruction_set'])"
    assert run_python(program, env=os.environ | {"SCARECROW_ISA": "baseline"}) == "baseline"
    with pytest.raises(
        AssertionError, match="SCARECROW_ISA is 'avx3', but this processor runs only"
    ):
        run_python(program, env=os.environ | {"SCARECROW_ISA": "avx3"})


@pytest.mark.slow
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-user on x86-64",
)
@pytest.mark.parametrize(("processor", "expected"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_older_processors(processor, expected, run_python):
    program = """
        net = sc.mlp([2, 20, 2], activation="tanh", output="softmax", seed=0)
        x = [[0, 0], [0, 1], [1, 0], [1, 1]]
        history = sc.AdamTrainer(100, 0.1).train(net, x, [0, 1, 1, 0])
        print(sc.info()["instruction_set"], history["accuracy"][-1])
    """
    unforced = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SCARECROW", "OPENBLAS"))
    }
    assert (
        run_python(program, launcher=["qemu-x86_64", "-cpu", processor], env=unforced)
        == f"{expected} 1.0"
    )


CAPPED = """
        import resource
        def cap(megabytes):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, -1))
            resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@linux
def test_networks_past_a_limit_are_refused_with_little_memory_and_time(run_python):
    printed = run_python(CAPPED + """
        from functools import reduce
        cap(100)
        for make in (
            lambda: sc.mlp([4, 10**12, 3]),
            lambda: sc.DenseLayer.random(10**6, 10**6),
            lambda: sc.mlp([20_000] * 5),
            lambda: sc.mlp([2] * 10**6),
            lambda: sc.Sequential([sc.RectifiedLayer(2)] * 10**6),
            lambda: sc.Sequential([sc.RectifiedLayer(10**6)] * 100),
            lambda: reduce(lambda x, _: sc.ResidualLayer([x]), range(999), sc.SELULayer(2)),
        ):
            try:
                make()
            except ValueError as error:
                print(error)
    """)  # fmt: skip
    assert ["limit" in line for line in printed.splitlines()] == [True] * 7


@linux
def test_a_failed_allocation_is_an_exception(run_python):
    run_python(CAPPED + THREADED + """
        threaded()
        net, x = sc.mlp([5000, 5000], seed=0), np.ones((64, 5000), np.float32)
        before = net.predict(x)
        cap(150)  # room for one of Adam's moments
        trainer = sc.AdamTrainer(1)
        for call in (trainer.train, trainer.step, lambda *_: sc.mlp([20_000] * 2)):
            try:
                call(net, x, x)
                raise SystemExit("it fitted")
            except MemoryError:
                assert (net.predict(x) == before).all()
    """)  # fmt: skip


@linux
def test_memory_does_not_grow_with_the_rows(run_python, tmp_path):
    run_python(CAPPED + THREADED + f"""
        threaded()
        x = np.memmap({str(tmp_path / "sparse")!r}, np.float32, "w+", shape=(2_000_000, 32))
        net = sc.mlp([32, 32, 1], scale_inputs="standard", seed=0)
        cap(24)  # twelve bytes a row, where a row is 128
        for batch_size in (256, "all"):
            trainer = sc.AdamTrainer(1, batch_size=batch_size)
            trainer.train(net, x, x[:, 0], validation=(x, x[:, 0]))
        net.predict(x)
    """)  # fmt: skip


def shown(setting, seconds, on_terminal):
    """Return what a run of five epochs, slowed to last `seconds`, writes."""
    program = f"""
import time, scarecrow as sc
slow = lambda net, history: time.sleep({seconds} / 5)
sc.SGDTrainer(5).train(sc.mlp([1, 1]), [1], [1], callbacks=slow, progress={setting})
"""
    if not on_terminal:
        result = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, check=True
        )
        return result.stdout + result.stderr
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-c", program], stdout=terminal, stderr=terminal, check=True)
    os.write(terminal, b"$")
    text = b""
    while not text.endswith(b"$"):
        text += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    return text.decode()[:-1]


@pytest.mark.parametrize(
    ("setting", "seconds", "on_terminal", "appears"),
    [
        (None, 0.7, True, True),
        (None, 0, True, False),
        (None, 0.7, False, False),
        (False, 0.7, True, False),
        (True, 0, False, True),
    ],
)
def test_the_progress_bar(setting, seconds, on_terminal, appears):
    text = shown(setting, seconds, on_terminal)
    assert (
        all(part in text for part in ("100%", "epoch 5/5", "loss=", "rmse="))
        if appears
        else not text
    )


@pytest.mark.slow
def test_the_progress_bar_in_a_notebook():
    from jupyter_client.manager import run_kernel

    cell = """
import time, scarecrow as sc
_ = sc.SGDTrainer(5).train(sc.mlp([1, 1]), [1], [1], callbacks=lambda *_: time.sleep(0.15))
"""
    messages = []
    with run_kernel() as kernel:
        kernel.execute_interactive(cell, output_hook=messages.append, timeout=60)
    assert "epoch 5/5 loss=" in "".join(message["content"].get("text", "") for message in messages)
