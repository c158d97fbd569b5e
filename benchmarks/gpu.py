"""The CUDA engine beside JAX and PyTorch on one GPU, in true float32. Run by cuda/check.sh.

A peer that is not installed with CUDA support is left out, and shown as such. Our times include
sending the data and fetching the results; the peers' data is on the GPU before the clock starts.
"""

import importlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import scarecrow as sc
from contenders import OURS, Work, jax_fit, train_ours
from harness import figure, print_header, print_row, seconds_of
from many import train_many_ours
from workloads import NAMED, Workload

# Workload, networks and epochs: enough for a fit to take some tenths of a second.
RACES = [("titanic", 4096, 100), ("table", 1, 100), ("mnist", 1, 100), ("wide", 1, 100)]


def train_scarecrow(workload: Workload, count: int) -> Work:
    return (
        train_ours(workload, device="cuda")
        if count == 1
        else train_many_ours(workload, count, device="cuda")
    )


def train_jax(workload: Workload, count: int) -> Work:
    """Each epoch's permutation is drawn on the GPU, in the same compiled scan."""
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")

    def fit(parameters: Any, x: Any, y: Any, key: Any, epochs: int) -> Any:
        orders = jax.vmap(lambda key: jax.random.permutation(key, workload.rows))(
            jax.random.split(key, epochs)
        )
        return jax_fit(workload)(parameters, x, y, orders.reshape(-1, workload.batch))

    parameters, keys = workload.parameters(), jax.random.key(0)
    if count > 1:
        parameters = jax.tree.map(lambda part: np.stack([part] * count), parameters)
        keys = jax.random.split(keys, count)
        fit = jax.vmap(fit, in_axes=(0, None, None, 0, None))
    compiled, arguments = (
        jax.jit(fit, static_argnums=4),
        jax.device_put((parameters, *workload.data())),
    )
    return lambda epochs: jax.block_until_ready(compiled(*arguments, keys, epochs))


def torch_epoch(
    workload: Workload, count: int, device: str
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Return functions that shuffle, and that take an epoch of steps."""
    import torch

    torch.set_float32_matmul_precision("highest")
    x, y = (torch.tensor(part, device=device) for part in workload.data())
    leading = (count,) if count > 1 else ()
    layers = [
        [
            torch.tensor(np.atleast_2d(part), device=device).repeat(*leading, 1, 1).requires_grad_()
            for part in pair
        ]
        for pair in workload.parameters()
    ]
    optimizer = torch.optim.Adam(
        [part for pair in layers for part in pair], fused=True, capturable=device == "cuda"
    )
    order = torch.zeros(*leading, workload.rows, dtype=torch.long, device=device)
    total = torch.zeros((), device=device)

    def shuffle() -> None:
        order.copy_(torch.rand(order.shape, device=device).argsort())

    def epoch() -> None:
        for rows in order.split(workload.batch, dim=-1):
            optimizer.zero_grad()
            values = x[rows]
            for number, (weights, bias) in enumerate(layers):
                values = values.relu_() if number else values
                values = (torch.baddbmm if leading else torch.addmm)(bias, values, weights)
            loss = count * torch.nn.functional.cross_entropy(
                values.flatten(0, -2), y[rows].flatten()
            )
            loss.backward()
            optimizer.step()
            total.add_(loss.detach())

    return shuffle, epoch


def train_torch(workload: Workload, count: int) -> Work:
    """A whole epoch is one CUDA graph."""
    import torch

    shuffle, epoch = torch_epoch(workload, count, "cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # PyTorch asks for a warm-up on another stream
        epoch()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        epoch()

    # `epoch` owns the tensors that the graph reads, so it must live as long.
    def work(epochs: int, _keeps_alive: object = epoch) -> None:
        for _ in range(epochs):
            shuffle()
            graph.replay()
        torch.cuda.synchronize()

    return work


def installed(name: str, has_gpu: Callable[[Any], bool]) -> bool:
    try:
        return has_gpu(importlib.import_module(name))
    except ImportError:
        return False


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the GPU's memory
    contenders = {OURS: train_scarecrow}
    if installed("jax", lambda jax: jax.default_backend() == "gpu"):
        contenders["JAX"] = train_jax
    if installed("torch", lambda torch: torch.cuda.is_available()):
        contenders["PyTorch"] = train_torch
    names = (OURS, "JAX", "PyTorch")
    print_header(
        f"Microseconds a step of all the networks, on {sc.info()['cuda']}",
        "workload",
        "networks",
        *names,
        "lead",
    )
    for name, count, epochs in RACES:
        works = {
            library: partial(make(NAMED[name], count), epochs)
            for library, make in contenders.items()
        }
        # The first round compiles, and will not be the best.
        rounds = [{library: seconds_of(work) for library, work in works.items()} for _ in range(4)]
        best = {
            library: 1e6 * min(times[library] for times in rounds) / epochs / NAMED[name].steps
            for library in works
        }
        cells = [figure(best[library]) if library in best else "not installed" for library in names]
        ours = best.pop(OURS)
        print_row(name, count, *cells, f"{min(best.values()) / ours:.2f}" if best else "")


if __name__ == "__main__":
    main()
