"""Timings that need no peer: fixed costs, and the ways in which training could turn slow."""

import os
import signal
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

import scarecrow as sc
from contenders import our_network, train_ours
from harness import figure, print_header, print_row, seconds_of
from workloads import NAMED


def best_ratio(first: Callable[[], object], second: Callable[[], object]) -> float:
    """Return the first's best time over the second's, taking turns."""
    firsts, seconds = zip(*[(seconds_of(first), seconds_of(second)) for _ in range(9)], strict=True)
    return min(firsts) / min(seconds)


def xor_milliseconds() -> float:
    def once() -> float:
        layers = [sc.DenseLayer.random(2, 6, seed=0), sc.HyperbolicLayer(6)]
        layers += [sc.DenseLayer.random(6, 1, seed=1), sc.SigmoidLayer(1)]
        inputs, targets = [0, 0, 0, 1, 1, 0, 1, 1], [0, 1, 1, 0]
        return seconds_of(lambda: sc.SGDTrainer(1000, 0.1).train(layers, inputs, targets))

    return 1e3 * min(once() for _ in range(3000))


def import_milliseconds() -> float:
    program = "import numpy, time; t = time.time(); import scarecrow; print(time.time() - t)"
    return 1e3 * min(
        float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(9)
    )


def step_microseconds() -> float:
    x, y = (part[:32] for part in NAMED["iris"].data())
    step = partial(sc.AdamTrainer().step, our_network(NAMED["iris"]), x, y)
    return 1e6 * min(timeit.repeat(step, number=10_000, repeat=9)) / 10_000


def dropout_percent() -> float:
    dropping, plain = (partial(train_ours(NAMED["table"], share), 3) for share in (0.1, 0))
    return 100 * (best_ratio(dropping, plain) - 1)


def ten_times_the_rows() -> float:
    large, small = (
        train_ours(NAMED["default"]._replace(rows=rows)) for rows in (4_000_000, 400_000)
    )
    return best_ratio(partial(large, 1), partial(small, 1))


def late_steps_over_early() -> float:
    """Half the ReLUs die after one epoch, so their Adam moments decay towards denormals."""
    x, y = NAMED["titanic"].data()
    early, late = (our_network(NAMED["titanic"]) for _ in range(2))
    sc.AdamTrainer(1).train(late, x, y)
    late.layers[0].bias = np.tile([0, -1000], 16)
    sc.AdamTrainer(2500).train(late, x, y, progress=False)
    trainer = sc.AdamTrainer(100)
    return best_ratio(partial(trainer.train, late, x, y), partial(trainer.train, early, x, y))


def interrupt_milliseconds() -> float:
    net, x = sc.mlp([1, 2000, 2000, 1]), np.ones(10_000_000, np.float32)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    for batch_size in (32, 1000, "all"):
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.perf_counter()
        with suppress(KeyboardInterrupt):
            sc.AdamTrainer(1, batch_size=batch_size).train(net, x, x, progress=False)
        delays.append(time.perf_counter() - start - 0.5)
    return 1e3 * max(delays)


@contextmanager
def rival(program: str) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=os.path.dirname(__file__)
    ) as process:
        try:
            time.sleep(1)
            yield
        finally:
            process.kill()


def slowdown_beside(program: str, name: str, epochs: int) -> float:
    work = partial(train_ours(NAMED[name]), epochs)
    alone = np.median([seconds_of(work) for _ in range(5)])
    with rival(program.format(name)):
        return float(np.median([seconds_of(work) for _ in range(5)]) / alone)


BUSY = "while True: pass"
TRAINING = "import contenders, workloads; contenders.train_ours(workloads.NAMED[{!r}])(10**9)"


def promises() -> None:
    print_header("Without a peer", "what", "measured")
    for what, unit, measure in (
        ("The XOR example's `train` call", " ms", xor_milliseconds),
        ("`trainer.step` on `iris`", " µs", step_microseconds),
        ("`import scarecrow`, after NumPy", " ms", import_milliseconds),
        ("Dropout 0.1 adds to a `table` step", "%", dropout_percent),
        ("Ten times the rows take", " times as long", ten_times_the_rows),
        (
            "After 100,000 steps with dead units, a step takes",
            " times as long",
            late_steps_over_early,
        ),
        ("Longest wait for Ctrl-C", " ms", interrupt_milliseconds),
    ):
        print_row(what, figure(measure()) + unit)
    for name, epochs in (("default", 100), ("table", 5)):
        for what, program in (("a busy process", BUSY), ("a second training", TRAINING)):
            slowdown = figure(slowdown_beside(program, name, epochs))
            print_row(f"Beside {what}, `{name}` takes", f"{slowdown} times as long")
