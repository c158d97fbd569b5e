"""SOAP's time to an error, and batch norm and Jacobians beside their peers."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

import catalogue
import scarecrow as sc
from contenders import OURS, Work, our_network, repeated, torch_model, train_jax, train_torch
from harness import best_of, figure, lead, print_header, print_row, race, seconds_of
from workloads import NAMED, Workload, fashion_mnist

BATCH, ROWS, ADAM_STEPS = 256, 25_600, 150_000


def borehole(
    r: Any, big_r: Any, t_u: Any, h_u: Any, t_l: Any, h_l: Any, length: Any, k: Any
) -> Any:
    ratio = np.log(big_r / r)
    return (
        2
        * np.pi
        * t_u
        * (h_u - h_l)
        / (ratio * (1 + 2 * length * t_u / (ratio * r**2 * k) + t_u / t_l))
    )


def ishigami(a: Any, b: Any, c: Any) -> Any:
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def friedman(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def robot_arm(*values: Any) -> Any:
    angles, lengths = np.cumsum(values[:3], axis=0), np.array(values[3:])
    return (lengths * np.cos(angles)).sum(axis=0)


FUNCTIONS: dict[str, tuple[Callable[..., Any], list[tuple[float, float]]]] = {
    "borehole": (
        borehole,
        [
            (0.05, 0.15),
            (100, 50_000),
            (63_070, 115_600),
            (990, 1110),
            (63.1, 116),
            (700, 820),
            (1120, 1680),
            (9855, 12_045),
        ],
    ),
    "Ishigami": (ishigami, [(-np.pi, np.pi)] * 3),
    "Friedman": (friedman, [(0, 1)] * 5),
    "robot arm": (robot_arm, [(0, np.pi)] * 3 + [(0, 1)] * 3),
}


def fit_function(
    kind: type[sc.Trainer], steps: int, rate: float, x: np.ndarray, y: np.ndarray
) -> tuple[float, float]:
    """Return the error on new rows, over the targets' spread, and the seconds."""
    net = sc.mlp(
        [x.shape[1], 64, 64, 64, 1],
        activation="tanh",
        scale_inputs="standard",
        scale_targets="standard",
        seed=0,
    )
    trainer = kind(
        steps * BATCH // ROWS, rate, batch_size=BATCH, schedule=sc.CosineDecay(), metrics=(), seed=0
    )
    seconds = seconds_of(partial(trainer.train, progress=False), net, x[:ROWS], y[:ROWS])
    return net.evaluate(x[ROWS:], y[ROWS:], metrics="rmse")["rmse"] / y.std(), seconds


def smooth_functions() -> None:
    """Adam has the best of three rates. SOAP has one rate, and the fewest steps that match it."""
    title = f"Reaching the error of {ADAM_STEPS:,} steps of Adam"
    print_header(
        title,
        "function",
        "Adam's error",
        "seconds",
        "in JAX",
        "SOAP's steps",
        "error",
        "seconds",
        "share of Adam's time",
    )
    for name, (function, ranges) in FUNCTIONS.items():
        x = np.random.default_rng(0).uniform(*np.transpose(ranges), (2 * ROWS, len(ranges)))
        x, y = x.astype(np.float32), function(*x.T).astype(np.float32)
        runs = [fit_function(sc.AdamTrainer, ADAM_STEPS, rate, x, y) for rate in (1e-3, 3e-3, 1e-2)]
        target, seconds = np.min(runs, axis=0)
        for steps in (1000, 1500, 2000, 3000, 4500, 6000, 9000, 13_000, 20_000, 30_000):
            error, taken = fit_function(sc.SOAPTrainer, steps, 1e-2, x, y)
            if error <= target:
                break
        workload = Workload(name, (len(ranges), 64, 64, 64, 1), BATCH, ROWS, "tanh")
        in_jax = min(race({"JAX": train_jax}, workload, 3)["JAX"]) / workload.steps * ADAM_STEPS
        cells = f"{steps:,}", f"{error:.1e}", figure(taken), f"{taken / seconds:.3f}"
        print_row(name, f"{target:.1e}", figure(seconds), figure(in_jax), *cells)


def noisy_data() -> dict[str, tuple[np.ndarray, np.ndarray, int]]:
    """Return inputs, targets and epochs."""
    import pandas as pd

    found = {}
    for name in ("wages", "NMES1988"):
        table = catalogue.load(name, catalogue.SUITES["amounts"][name])
        x = pd.get_dummies(table.drop(columns="target")).to_numpy(np.float32)
        found[name] = (x - x.mean(axis=0)) / x.std(axis=0), np.log1p(table["target"].to_numpy()), 20
    return found | ({"Fashion-MNIST": (*fashion, 5)} if (fashion := fashion_mnist()) else {})


def noisy_tables() -> None:
    title = "Error on a fifth of the rows, and seconds, at the better of two rates"
    print_header(title, "data", "Adam", "seconds", "SOAP", "seconds")
    for name, (x, y, epochs) in noisy_data().items():
        x_train, x_test, y_train, y_test = sc.split(x, y, 0.2, seed=0)
        classifies, cells = y.dtype.kind == "i", []
        for kind in (sc.AdamTrainer, sc.SOAPTrainer):
            runs = []
            for rate in (1e-3, 3e-3):
                shape = [x.shape[1], 256, 128, 10] if classifies else [x.shape[1], 64, 64, 1]
                net = sc.mlp(
                    shape,
                    output="softmax" if classifies else None,
                    scale_targets=None if classifies else "standard",
                    seed=0,
                )
                trainer = kind(epochs, rate, batch_size=BATCH, schedule=sc.CosineDecay(), seed=0)
                seconds = seconds_of(partial(trainer.train, progress=False), net, x_train, y_train)
                scores = net.evaluate(x_test, y_test)
                runs.append((1 - scores["accuracy"] if classifies else scores["rmse"], seconds))
            cells += [f"{min(runs)[0]:.4f}", figure(min(runs)[1])]
        print_row(name, *cells)


def soap() -> None:
    smooth_functions()
    noisy_tables()


def batch_norm_ours(workload: Workload) -> Work:
    layers = [layer.copy() for layer in our_network(workload).layers]
    blocks = (
        [sc.BatchNormLayer(), each] if isinstance(each, sc.RectifiedLayer) else [each]
        for each in layers
    )
    net, (x, y) = sc.Sequential(chain(*blocks)), workload.data()
    return lambda epochs: sc.AdamTrainer(epochs, batch_size=workload.batch).train(
        net, x, y, progress=False
    )


def jacobian_ours(workload: Workload) -> Work:
    net = our_network(workload)
    return repeated((net[:-1] if workload.classifies else net).jacobian, workload.data()[0])


def jacobian_jax(workload: Workload) -> Work:
    import jax

    def outputs(parameters: Any, x: Any) -> Any:
        for weights, bias in parameters[:-1]:
            x = jax.numpy.tanh(x @ weights + bias)
        return x @ parameters[-1][0] + parameters[-1][1]

    derivatives = jax.jit(jax.vmap(jax.jacrev(outputs, 1), (None, 0)))
    parameters = jax.device_put(workload.parameters())
    return repeated(lambda x: np.asarray(derivatives(parameters, x)), workload.data()[0])


def jacobian_torch(workload: Workload) -> Work:
    import torch

    derivatives = torch.func.vmap(torch.func.jacrev(torch_model(workload).requires_grad_(False)))
    return repeated(lambda x: derivatives(torch.from_numpy(x)).numpy(), workload.data()[0])


def toolkit() -> None:
    print_header("Microseconds", "what", OURS, "PyTorch", "JAX", "lead")
    workload = NAMED["table"]
    peers = {
        "PyTorch": partial(train_torch, batch_norm=True),
        "JAX": partial(train_jax, batch_norm=True),
    }
    times = race({OURS: batch_norm_ours} | peers, workload, rounds=8, seconds=0.12)
    cells = [figure(1e6 * each / workload.steps) for each in best_of(times).values()]
    print_row("a `table` step with batch norm", *cells, f"{lead(times):.2f}")
    for widths, rows in (
        ((6, 32, 32, 3), 1),
        ((6, 32, 32, 3), 10_000),
        ((8, 64, 64, 64, 1), 10_000),
    ):
        contenders = {OURS: jacobian_ours, "PyTorch": jacobian_torch, "JAX": jacobian_jax}
        times = race(contenders, Workload("", widths, 1, rows, "tanh"), rounds=4, seconds=0.1)
        cells = [figure(1e6 * each) for each in best_of(times).values()]
        counted = "one row" if rows == 1 else f"{rows:,} rows"
        print_row(
            f"`jacobian` of {'-'.join(map(str, widths))}, {counted}",
            *cells,
            f"{lead(times):.2f}",
        )
