"""Search hyperparameters on a Dask cluster. Needs the extra: pip install ".[cluster]" in a clone.

Pass a scheduler's address to use your own cluster. Without one, this starts two workers here.
"""

import sys

import joblib
import numpy as np
from distributed import Client

import scarecrow as sc


def build(width: int, rate: float) -> tuple[sc.Sequential, sc.Trainer]:
    """Return a network and a trainer for one choice of settings."""
    net = sc.mlp([2, width, width, 1], output="sigmoid", scale_inputs="standard", seed=0)
    return net, sc.AdamTrainer(epochs=90, rate=rate, schedule=sc.CosineDecay(), seed=0)


# Worker processes import this file, and must not start clusters of their own.
if __name__ == "__main__":
    # Two spirals that wind around each other.
    random = np.random.default_rng(0)
    y, angle = random.integers(2, size=2000), random.uniform(1, 12, 2000)
    x = np.column_stack([np.cos(angle), np.sin(angle)]) * (angle * (2 * y - 1))[:, None]
    x += random.normal(0, 0.5, x.shape)
    x_train, x_test, y_train, y_test = sc.split(x, y, seed=0)

    if len(sys.argv) > 1:
        client = Client(sys.argv[1])
    else:
        client = Client(n_workers=2, threads_per_worker=1, dashboard_address=None)

    space = {"width": [4, 8, 16, 32, 64], "rate": [0.001, 0.003, 0.01, 0.03]}
    with client, joblib.parallel_config(backend="dask"):  # without this, it runs on local cores
        result = sc.search(build, space, x_train, y_train, halving=True, seed=0)

    for trial in result.trials[:5]:
        print(
            "width {width:2}, rate {rate:5}: loss {score:.3f} after {epochs_run} epochs".format(
                **trial
            )
        )
    print(f"Accuracy on held-out points: {result.network.evaluate(x_test, y_test)['accuracy']:.3f}")
