"""Many networks at once: against JAX's vmap, and against scikit-learn's grid search."""

import io
import runpy
import sys
import warnings
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

import scarecrow as sc
from contenders import OURS, Work, jax_fit, our_network, shuffled_batches
from harness import best_of, figure, lead, print_header, print_row, race, seconds_of
from promises import best_ratio
from workloads import NAMED, Workload

NETWORKS = 256
GRID = {"width": [8, 16, 32, 48, 64], "rate": np.geomspace(3e-4, 3e-2, 10).tolist()}
GRID_EPOCHS = 100


def train_many_ours(workload: Workload, count: int = NETWORKS, **options: Any) -> Work:
    nets, data = [our_network(workload) for _ in range(count)], workload.data()

    def work(epochs: int) -> object:
        trainer = sc.AdamTrainer(epochs, batch_size=workload.batch)
        return sc.train_many(
            [sc.Job(net, trainer) for net in nets], *data, progress=False, **options
        )

    return work


def train_many_jax(workload: Workload) -> Work:
    """Each network has its own order of rows, as ours do."""
    import jax

    fit = jax.jit(jax.vmap(jax_fit(workload), in_axes=(0, None, None, 0)))
    stacked = jax.tree.map(lambda part: np.stack([part] * NETWORKS), workload.parameters())
    arguments = jax.device_put((stacked, *workload.data()))

    def work(epochs: int) -> object:
        batches = shuffled_batches(workload, NETWORKS * epochs).reshape(
            NETWORKS, -1, workload.batch
        )
        return jax.block_until_ready(fit(*arguments, batches))

    return work


def populations() -> None:
    title = f"Microseconds a network-step, for {NETWORKS} networks"
    print_header(title, "workload", OURS, "JAX", "lead", "gain from threads")
    for workload in (NAMED["iris"], NAMED["titanic"]):
        times = race(
            {OURS: train_many_ours, "JAX": train_many_jax}, workload, rounds=5, seconds=0.8
        )
        cells = [figure(1e6 * time / workload.steps / NETWORKS) for time in best_of(times).values()]
        gain = times[OURS].one_core / times[OURS].all_cores
        print_row(workload.name, *cells, f"{lead(times):.2f}", f"{gain:.2f}")


def titanic() -> tuple[np.ndarray, np.ndarray]:
    """Return the example's 12 columns, standardised, for all the passengers."""
    path = Path(__file__).resolve().parents[1] / "examples" / "titanic.py"
    with (
        patch.object(sys, "argv", ["titanic"]),
        redirect_stdout(io.StringIO()),
        TemporaryDirectory() as folder,
        chdir(folder),  # for its plot
    ):
        example = runpy.run_path(str(path))
    passengers = example["passengers"]
    x = example["features"](passengers)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return x.astype(np.float32), passengers["survived"].to_numpy()


def grid_search(batch: int) -> None:
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.neural_network import MLPClassifier

    def build(width: int, rate: float) -> tuple[sc.Sequential, sc.Trainer]:
        return sc.mlp([12, width, 1], output="sigmoid"), sc.AdamTrainer(
            GRID_EPOCHS, rate, batch_size=batch
        )

    (x, y), folds = titanic(), StratifiedKFold(5, shuffle=True, random_state=0)
    ours = partial(sc.search, build, GRID, x, y, cv=folds, metric="accuracy", progress=False)
    model = MLPClassifier(
        max_iter=GRID_EPOCHS, n_iter_no_change=GRID_EPOCHS, alpha=0, batch_size=batch
    )
    grid = {"hidden_layer_sizes": GRID["width"], "learning_rate_init": GRID["rate"]}
    theirs = GridSearchCV(model, grid, cv=folds, n_jobs=-1)
    with warnings.catch_warnings(action="ignore"):
        GridSearchCV(model, {}, cv=folds, n_jobs=-1).fit(x, y)  # starts its worker processes
        their_time = seconds_of(theirs.fit, x, y)
    our_time = min(seconds_of(ours) for _ in range(3))
    accuracies = f"{ours().trials[0]['score']:.3f}, {theirs.best_score_:.3f}"
    print_row(
        batch, figure(our_time), figure(their_time), f"{their_time / our_time:.1f}", accuracies
    )


def scheduling() -> None:
    print_header("Scheduling", "what", "measured")
    five, one = (partial(train_many_ours(NAMED["titanic"], count), 1500) for count in (5, 1))
    print_row("Five equal jobs take", f"{best_ratio(five, one):.2f} times as long as one")
    # One epoch of four steps is a few microseconds, so nearly all of this is Python.
    work = train_many_ours(NAMED["iris"], 10_000)
    print_row(
        "Each of 10,000 one-epoch `iris` jobs takes",
        f"{min(seconds_of(work, 1) for _ in range(3)) * 100:.0f} µs",
    )


def many() -> None:
    populations()
    title = "Seconds for a 5-fold search over 50 settings on the Titanic data"
    print_header(title, "batch", "`sc.search`", "`GridSearchCV`", "lead", "best accuracies")
    for batch in (32, 200):  # our default, and scikit-learn's
        grid_search(batch)
    scheduling()
