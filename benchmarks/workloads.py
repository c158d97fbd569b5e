"""The networks and data that are timed."""

import gzip
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    """A network under Adam: softmax cross-entropy, or squared error if it has one output."""

    name: str
    widths: tuple[int, ...]
    batch: int
    rows: int
    activation: str = "relu"
    density: float = 1  # of the inputs, which below 1 are a CSR matrix

    @property
    def classifies(self) -> bool:
        return self.widths[-1] > 1

    @property
    def steps(self) -> int:
        return self.rows // self.batch

    def data(self) -> tuple[Any, np.ndarray]:
        random, shape = np.random.default_rng(0), (self.rows, self.widths[0])
        if self.density < 1:
            from scipy import sparse

            x = sparse.random_array(shape, density=self.density, dtype=np.float32, rng=random)
            x = x.tocsr()
        else:
            x = random.standard_normal(shape, np.float32)
        if self.classifies:
            return x, random.permutation(self.rows) % self.widths[-1]
        return x, random.standard_normal((self.rows, 1), np.float32)

    def parameters(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each layer's initial weights [inputs, neurons] and bias."""
        random = np.random.default_rng(1)
        return [
            (
                random.standard_normal(shape, np.float32) * (2 / sum(shape)) ** 0.5,
                np.zeros(shape[1], np.float32),
            )
            for shape in pairwise(self.widths)
        ]


NAMED = {
    workload.name: workload
    for workload in (
        Workload("iris", (4, 10, 3), 32, 128),
        Workload("titanic", (12, 32, 2), 32, 1280),
        Workload("colour", (3, 64, 32, 16, 2), 300, 1500),
        Workload("default", (20, 100, 5), 200, 20_000),
        Workload("table", (54, 256, 256, 7), 256, 20_480),
        Workload("mnist", (784, 256, 128, 10), 128, 12_800),
        Workload("wide", (1024, 1024, 1024, 10), 512, 5120),
    )
}


def sweep(count: int = 60, seed: int = 0) -> list[Workload]:
    """Return random shapes, with log-uniform sizes: half powers of two, half odd."""
    random = np.random.default_rng(seed)

    def size(largest: int) -> int:
        exponent = random.uniform(0, np.log2(largest) + 0.5)
        return min(2 ** int(exponent) if random.random() < 0.5 else int(2**exponent) | 1, largest)

    workloads = []
    for number in range(count):
        widths = [size(2000) for _ in range(2 + number % 8)]
        if number % 2:  # as people build them: hidden layers of one width
            widths[1:-1] = [widths[1]] * (len(widths) - 2)
        widths[-1] = (1, 1000, widths[-1], widths[-1], widths[-1])[number % 5]
        batch, activation = size(4096), ("relu", "tanh", "sigmoid")[number % 3]
        # At least two batches, so that every library has to shuffle.
        weights = sum(inputs * neurons for inputs, neurons in pairwise(widths))
        steps = int(np.clip(3e8 // (weights * (batch + 16)), 2, 32))
        name = f"{'-'.join(map(str, widths))} {activation}, batch {batch}"
        workloads.append(Workload(name, tuple(widths), batch, batch * steps, activation))
    return workloads


def fashion_mnist() -> tuple[np.ndarray, np.ndarray] | None:
    """Return the training images and labels from Debian's package, if that is installed."""
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        print("Fashion-MNIST is left out: install dataset-fashion-mnist.", file=sys.stderr)
        return None
    images, labels = (
        np.frombuffer(
            gzip.decompress((folder / f"train-{part}-ubyte.gz").read_bytes()),
            np.uint8,
            offset=offset,
        )
        for part, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 784) / np.float32(255), labels.astype(int)
