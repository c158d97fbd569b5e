"""Training from chunks, and one network on a Dask cluster."""

import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import scarecrow as sc
from contenders import OURS, Work, our_network, torch_model, train_ours
from harness import best_of, figure, print_header, print_row, race
from scarecrow.parallel.local_sgd import exchange_seconds
from workloads import NAMED, Workload, fashion_mnist

CHUNK_ROWS = 4096


def chunks_of(workload: Workload) -> list[tuple[np.ndarray, np.ndarray]]:
    parts = (np.array_split(each, workload.rows // CHUNK_ROWS) for each in workload.data())
    return [*zip(*parts, strict=True)]


def stream_ours(workload: Workload, precision: str = "float32") -> Work:
    net, data = our_network(workload), chunks_of(workload)
    return lambda epochs: sc.AdamTrainer(
        epochs, batch_size=workload.batch, precision=precision
    ).train(net, data, progress=False)


def stream_torch(workload: Workload) -> Work:
    import torch

    model, data = torch_model(workload), chunks_of(workload)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def work(epochs: int) -> None:
        for chunk in data * epochs:
            x, y = map(torch.from_numpy, chunk)
            for batch in torch.randperm(len(x)).split(workload.batch):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(
                    model(x.index_select(0, batch)), y[batch]
                ).backward()
                optimizer.step()

    return work


def chunks() -> None:
    title = f"Microseconds a step, from chunks of {CHUNK_ROWS:,} rows"
    print_header(title, "workload", "chunks", "in memory", "share of its speed", "PyTorch", "lead")
    for name, precision in (("table", "float32"), ("table", "bfloat16")):
        workload = NAMED[name]._replace(rows=100 * CHUNK_ROWS)
        contenders = {
            OURS: partial(stream_ours, precision=precision),
            "in memory": partial(train_ours, precision=precision),
            "PyTorch": stream_torch,
        }
        best = best_of(race(contenders, workload, rounds=2, seconds=4))
        ours, whole, peer = (1e6 * each / workload.steps for each in best.values())
        print_row(
            f"{name}, {precision}",
            figure(ours),
            figure(whole),
            f"{whole / ours:.0%}",
            figure(peer),
            f"{peer / ours:.2f}",
        )
    print_header("Megabytes", "data", "cap", "peak resident")
    subprocess.run([sys.executable, Path(__file__).with_name("capped.py")], check=True)


def local_cluster(workers: int) -> Any:
    from distributed import Client

    return Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def epoch_seconds(workload: Workload, epochs: int, **settings: Any) -> tuple[float, float]:
    """Return those of the fastest epoch, and of the whole call."""
    import dask.array as da

    x, y = (da.from_array(each, {0: 10_000}).persist() for each in workload.data())
    trainer, start, ends = (
        sc.AdamTrainer(epochs, batch_size=workload.batch),
        time.perf_counter(),
        [],
    )
    sc.train_distributed(
        our_network(workload),
        trainer,
        x,
        y,
        callbacks=lambda *_: ends.append(time.perf_counter()),
        progress=False,
        **settings,
    )
    return np.diff(ends).min(), ends[-1] - start


def cluster() -> None:
    warnings.filterwarnings("ignore", "Sending large graph")  # the data is made here
    print_header(
        "Seconds for `mnist` on 60,000 rows", "one-thread workers", "an epoch", "a call of 20"
    )
    for workers in (1, 2):
        with local_cluster(workers):
            print_row(
                workers,
                *(
                    f"{each:.3f}"
                    for each in epoch_seconds(NAMED["mnist"]._replace(rows=60_000), 20)
                ),
            )
    with local_cluster(2):
        print_header(
            "Milliseconds an exchange", "workload", "parameters", "replicas", "measured", "model"
        )
        for name in ("default", "mnist", "wide"):
            count = our_network(NAMED[name]).parameters.size
            for replicas in (2, 8):
                # An epoch is one step on one row, so nearly all of its time is the exchange.
                seconds, _ = epoch_seconds(
                    NAMED[name]._replace(rows=replicas, batch=1), 8, replicas=replicas
                )
                print_row(
                    name,
                    f"{count:,}",
                    replicas,
                    figure(1e3 * seconds),
                    figure(1e3 * exchange_seconds(count, replicas)),
                )
        if fashion := fashion_mnist():
            accuracy_of_replicas(*fashion)


def accuracy_of_replicas(x: np.ndarray, y: np.ndarray) -> None:
    import dask.array as da

    title = "Fashion-MNIST's held-out accuracy after 15 epochs, over three seeds"
    print_header(title, "rate", "one machine", "4 replicas", "two exchanges an epoch")
    data = [da.from_array(each[:50_000], {0: 10_000}).persist() for each in (x, y)]
    for rate in (1e-3, 2e-3):
        found = []
        for seed in range(3):
            trainer = sc.AdamTrainer(15, rate, batch_size=128, schedule=sc.CosineDecay(), seed=seed)
            nets = [sc.mlp(NAMED["mnist"].widths, output="softmax", seed=seed) for _ in range(3)]
            trainer.train(nets[0], x[:50_000], y[:50_000], progress=False)
            for net, interval in zip(nets[1:], (None, 49), strict=True):
                sc.train_distributed(
                    net, trainer, *data, replicas=4, interval=interval, progress=False
                )
            found.append([net.evaluate(x[50_000:], y[50_000:])["accuracy"] for net in nets])
        print_row(rate, *(f"{each:.4f}" for each in np.mean(found, axis=0)))
