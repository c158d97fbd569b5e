"""Each library's work on a GPU, in a given precision. Libraries are imported on use."""

from collections.abc import Callable
from typing import Any

import numpy as np

import contenders
from contenders import Work, jax_fit, repeated
from workloads import Workload


def train_ours(workload: Workload, count: int, precision: str) -> Work:
    if count == 1:
        return contenders.train_ours(workload, precision=precision, device="cuda")
    from many import train_many_ours

    return train_many_ours(workload, count, device="cuda")  # too narrow for tensor cores


def predict_ours(workload: Workload, precision: str) -> Work:
    return contenders.predict_ours(workload, precision=precision, device="cuda")


def jax_operands(precision: str) -> str:
    """On a GPU, JAX multiplies float32 operands in TF32 unless it is told not to."""
    return precision.replace("TF32", "float32")


def predict_jax(workload: Workload, precision: str) -> Work:
    return contenders.predict_jax(workload, jax_operands(precision))


def train_jax(workload: Workload, count: int, precision: str) -> Work:
    """Each epoch's permutation is drawn on the GPU, in the same compiled scan."""
    import jax

    def fit(parameters: Any, x: Any, y: Any, key: Any, epochs: int) -> Any:
        orders = jax.vmap(lambda key: jax.random.permutation(key, workload.rows))(
            jax.random.split(key, epochs)
        )
        batches = orders.reshape(-1, workload.batch)
        # Unrolled, since XLA launches each turn of a loop from the host.
        return jax_fit(workload, jax_operands(precision), unroll=4)(parameters, x, y, batches)

    parameters, keys = workload.parameters(), jax.random.key(0)
    if count > 1:
        parameters = jax.tree.map(lambda part: np.stack([part] * count), parameters)
        keys = jax.random.split(keys, count)
        fit = jax.vmap(fit, in_axes=(0, None, None, 0, None))
    compiled = jax.jit(fit, static_argnums=4)
    arguments = jax.device_put((parameters, *workload.data()))
    return lambda epochs: jax.block_until_ready(compiled(*arguments, keys, epochs))


def torch_precision(precision: str, device: str) -> Any:
    """Choose float32 or TF32 for the process, and return the context for bfloat16."""
    import torch

    torch.set_float32_matmul_precision("high" if precision == "TF32" else "highest")
    # A graph must record the casts, so they cannot come from a cache.
    return torch.autocast(device, torch.bfloat16, precision == "bfloat16", cache_enabled=False)


def torch_epoch(
    workload: Workload, count: int, precision: str, device: str
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Return functions that shuffle, and that take an epoch of steps."""
    import torch
    from torch.nn.functional import cross_entropy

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

    @torch_precision(precision, device)
    def loss_of(rows: Any) -> Any:
        values = x[rows]
        for number, (weights, bias) in enumerate(layers):
            values = values.relu_() if number else values
            values = (torch.baddbmm if leading else torch.addmm)(bias, values, weights)
        if count == 1:
            return cross_entropy(values, y[rows])
        # Its own mean would run in a single block, which is slow for so many rows.
        losses = cross_entropy(values.flatten(0, 1), y[rows].flatten(), reduction="none")
        return losses.sum() / workload.batch

    def epoch() -> None:
        for rows in order.split(workload.batch, dim=-1):
            optimizer.zero_grad()
            loss = loss_of(rows)
            loss.backward()
            optimizer.step()
            total.add_(loss.detach())

    return shuffle, epoch


def train_torch(workload: Workload, count: int, precision: str) -> Work:
    """A whole epoch is one CUDA graph."""
    import torch

    shuffle, epoch = torch_epoch(workload, count, precision, "cuda")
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


def predict_torch(workload: Workload, precision: str, device: str = "cuda") -> Work:
    import torch

    model = contenders.torch_model(workload).append(torch.nn.Softmax(dim=1)).to(device)
    work = repeated(
        lambda x: model(torch.from_numpy(x).to(device)).float().cpu().numpy(), workload.data()[0]
    )
    return torch.inference_mode()(torch_precision(precision, device)(work))
