"""Trains on ten times as much data as the process may hold, and prints a row of a table."""

import resource
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import scarecrow as sc

CAP = 2**29
random = np.random.default_rng(0)
first = random.normal(size=(10_000, 54)).astype(np.float32)
resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

for times in (1, 10):

    def chunks(count: int = times * CAP // first.nbytes + 1) -> Iterator[tuple[np.ndarray, ...]]:
        for number in range(count):
            x = first + np.float32(number / count)
            yield x, x[:, 0] * x[:, 1]

    net = sc.mlp([54, 32, 1], scale_inputs="standard", scale_targets="standard", seed=0)
    sc.AdamTrainer(1, batch_size=256, seed=0).train(net, chunks, progress=False)
    # Not ru_maxrss, which starts at the size of the process that started this one.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    print(f"| {times * CAP >> 20:,} | {CAP >> 20} | {peak} |")
