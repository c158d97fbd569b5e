"""Training recipes on folds, and weighting them by their out-of-fold predictions."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from threading import Event
from typing import NamedTuple

import numpy as np

from scarecrow._base.arrays import Doubles, Rows
from scarecrow._base.errors import DivergenceError
from scarecrow.data.repeated_folds import Partition
from scarecrow.estimators.table.recipes import Effort, Recipe
from scarecrow.estimators.table.stopping import train_together
from scarecrow.model.network import Sequential
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.tabular.schema import Layout
from scarecrow.training.progress_bar import ProgressBar

_ROUNDS = 20
_MAX_SELECTION_ROWS = 50_000
# Only this fraction of the time left is planned for, since speed varies and scoring comes after.
_TIME_MARGIN = 0.8


class Task(NamedTuple):
    """What the networks are to learn.

    Attributes:
        outputs: How many classes or targets there are.
        validation_loss: Scores predictions [rows, outputs] for some rows. Lower is better.
        counts: Trains the recipes with the Poisson loss, if the targets allow those.
        offset: What such a network's outputs exceed the others' by.
    """

    loss: str
    outputs: int
    validation_loss: Callable[[Doubles, Rows], float]
    counts: Executor | None = None
    offset: Doubles | float = 0.0


class Candidate(NamedTuple):
    """One recipe's networks, one for each fold, and their out-of-fold predictions."""

    recipe: Recipe
    networks: list[Sequential]
    fold_shares: Doubles
    predictions: Doubles  # [held rows, outputs]


class EnsembleSelection:
    """Greedy ensemble selection with replacement (Caruana and others, 2004), over recipes.

    Args:
        partitions: One for each candidate.
        deadline: On `time.monotonic`'s clock, or infinity.
        stop: Ends the training early, once it is set.
    """

    def __init__(
        self,
        executor: Executor,
        layout: Layout,
        task: Task,
        partitions: Iterator[Partition],
        seed: int,
        deadline: float,
        stop: Event | None,
    ) -> None:
        self._executor, self._layout, self._task = executor, layout, task
        self._partitions, self._folds = partitions, next(partitions)
        self._random, self._deadline = np.random.default_rng(seed), deadline
        self._rows = len(executor.shared.x)
        self.held: Rows = np.unique(np.concatenate([held for _, held in self._folds]))
        self.candidates: list[Candidate] = []
        self._stop, self._fraction_done = stop, 0.0

    def train(self, effort: Effort, progress: bool | None) -> Iterator[None]:
        """Train the recipes that there is time for, and yield after each."""
        recipes = [
            each for each in effort.recipes_for(self._rows) if self._task.counts or not each.counts
        ]
        costs = [1] * len(recipes) + [wider**2 * longer for wider, longer in effort.refits]
        done = 0

        def status() -> tuple[int, str]:
            partly = self._fraction_done * sum(costs[done : done + 1])
            return int(100 * (sum(costs[:done]) + partly)), f"{done}/{len(costs)} kinds of network"

        with ProgressBar(progress, 100 * sum(costs), status) as self._bar:
            for recipe in self._recipes_in_order(recipes, effort):
                candidate = self._train(recipe)
                done, self._fraction_done = done + 1, 0.0
                if candidate:
                    self.candidates.append(candidate)
                    yield
                if self._is_over():
                    return

    def _recipes_in_order(self, recipes: list[Recipe], effort: Effort) -> Iterator[Recipe]:
        yield from recipes
        repeats: Counter[str] = Counter()
        for wider, longer in effort.refits:
            weights: Counter[str] = Counter()
            for candidate, share in zip(self.candidates, self.shares(), strict=True):
                weights[candidate.recipe.name] += share
            best = max(recipes, key=lambda each: weights[each.name] / (1 + 2 * repeats[each.name]))
            repeats[best.name] += 1
            # Longer runs overfit more, so add dropout.
            yield best._replace(
                width=best.width * wider,
                epochs=best.epochs * longer,
                dropout=max(best.dropout, 0.05),
            )

    def shares(self) -> Doubles:
        """Return the candidates' weights: each round adds the one that lowers the loss most."""
        sample = slice(None, None, -(-len(self.held) // _MAX_SELECTION_ROWS))
        rows, options = (
            self.held[sample],
            [candidate.predictions[sample] for candidate in self.candidates],
        )
        # Each starts in the ensemble once, since a few rows cannot show that one is useless.
        picks, total = np.ones(len(options)), np.sum(options, axis=0)
        for _ in range(_ROUNDS if len(options) > 1 else 0):
            blends = ((total + option) / (picks.sum() + 1) for option in options)
            best = np.argmin([self._task.validation_loss(blend, rows) for blend in blends])
            picks[best] += 1
            total += options[best]
        return picks / float(picks.sum())

    def _is_over(self) -> bool:
        return time.monotonic() > self._deadline or bool(self._stop and self._stop.is_set())

    def _on_progress(self, share: float) -> None:
        self._fraction_done = share
        self._bar.refresh()
        if self._is_over():
            raise TimeoutError

    def _train(self, recipe: Recipe) -> Candidate | None:
        """Return None if it diverges or time runs out. The first is kept however far it gets."""
        if self.candidates:
            self._folds = next(self._partitions)
        folds, epochs = self._folds, recipe.epochs_for(self._rows)
        if math.isfinite(self._deadline):
            affordable = self._affordable_epochs(recipe)
            if self.candidates and affordable < epochs / 2:
                return None
            if affordable < 1:
                folds = self._subsampled(affordable)
            epochs = max(1, min(epochs, int(affordable)))
        jobs = self._jobs(recipe, folds, epochs)
        networks = [job.net for job in jobs]

        def validation_loss() -> float:
            return self._task.validation_loss(*self._out_of_fold(recipe, networks, folds))

        try:
            train_together(self._executor_for(recipe), jobs, validation_loss, self._on_progress)
        except TimeoutError:
            if self.candidates:
                return None
        except DivergenceError:
            if self.candidates:
                return None
            raise
        # Weighted by size, since a time-series splitter gives its first folds few training rows.
        sizes = np.array([len(training) for training, _ in self._folds])
        predictions, _ = self._out_of_fold(recipe, networks, self._folds)
        return Candidate(recipe, networks, sizes / sizes.sum(), predictions)

    def _executor_for(self, recipe: Recipe) -> Executor:
        return self._task.counts if recipe.counts and self._task.counts else self._executor

    def _jobs(self, recipe: Recipe, folds: Partition, epochs: int) -> list[Job]:
        seeds = self._random.integers(2**62, size=len(folds)).tolist()
        return [
            Job(
                recipe.network(self._layout, self._task.outputs, seed),
                recipe.trainer(self._rows, epochs, self._task.loss, seed),
                training,
            )
            for (training, _), seed in zip(folds, seeds, strict=True)
        ]

    def _subsampled(self, share: float) -> Partition:
        """Return the folds with a share of their rows, evenly spread."""
        step = math.ceil(1 / max(share, 1 / self._rows))
        return [(training[::step], held[::step]) for training, held in self._folds]

    def _affordable_epochs(self, recipe: Recipe) -> float:
        """Time an epoch over a few rows, and return how many whole ones the time left allows."""
        share = min(1, 1000 / self._rows)
        jobs = self._jobs(recipe, self._subsampled(share), 1)
        self._executor_for(recipe).shared.checked(
            jobs[0].net, jobs[0].trainer
        )  # checks the data, once
        start = time.monotonic()
        self._executor_for(recipe).train(jobs)
        now = time.monotonic()
        # Predicting the held rows costs about a tenth of an epoch.
        return _TIME_MARGIN * (self._deadline - now) * share / (now - start) / 1.1 - 0.1

    def _out_of_fold(
        self, recipe: Recipe, networks: list[Sequential], folds: Partition
    ) -> tuple[Doubles, Rows]:
        """Return the mean prediction for each row that is held out, and those rows."""
        x, threads = self._executor.shared.x, self._executor.threads or None
        total, times = np.zeros((self._rows, self._task.outputs)), np.zeros((self._rows, 1))
        for net, (_, held) in zip(networks, folds, strict=True):
            total[held] += net.predict(x[held], threads=threads)
            times[held] += 1
        rows = np.flatnonzero(times)
        return total[rows] / times[rows] - recipe.counts * self._task.offset, rows
