"""Training recipes on folds, and weighting them by their out-of-fold predictions."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from threading import Event
from typing import NamedTuple, TypeAlias

import numpy as np

from scarecrow._base.arrays import Doubles, Rows
from scarecrow._base.errors import DivergenceError
from scarecrow.data.repeated_folds import Partition
from scarecrow.estimators.table.recipes import Effort, Recipe
from scarecrow.estimators.table.stopping import EVALUATIONS, train_together, train_whole
from scarecrow.model.losses import Loss
from scarecrow.model.network import Sequential
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.tabular.schema import Layout
from scarecrow.training.progress_bar import ProgressBar

_ROUNDS = 20
_HALFWAY = EVALUATIONS // 2  # where a cycle of the schedule ends
_MAX_LAG = 0.15
_MAX_SELECTION_ROWS = 50_000
_MAX_SCORED_OUTPUTS = 2_000_000  # rows times outputs, for each of the many losses that are computed
_FINAL_NETWORKS = 5  # as many as the default folds give
# Only this fraction of the time left is planned for, since speed varies and scoring comes after.
_TIME_MARGIN = 0.8


Predictor: TypeAlias = Callable[[list[Sequential]], tuple[Doubles, Rows]]


class Task(NamedTuple):
    """What the networks are to learn.

    Attributes:
        outputs: How many classes or targets there are.
        validation_loss: Scores predictions [rows, outputs] for some rows. Lower is better.
        smooth_loss: Likewise by the log loss or the squared error, whatever the user's metric.
        counts: Whether the targets allow the recipes with the Poisson loss.
        offset: What such a network's outputs exceed the others' by.
        closing_cost: What is left to do after training, in validation losses over all the rows.
    """

    loss: str | Loss
    outputs: int
    validation_loss: Callable[[Doubles, Rows], float]
    smooth_loss: Callable[[Doubles, Rows], float]
    counts: bool = False
    offset: Doubles | float = 0.0
    closing_cost: float = 0.0

    @property
    def classifies(self) -> bool:
        """Whether the outputs are logits."""
        return self.loss == "cross_entropy"


class Candidate(NamedTuple):
    """One recipe's networks, and its out-of-fold predictions."""

    recipe: Recipe
    networks: list[Sequential]
    network_shares: Doubles
    predictions: Doubles  # [held rows, outputs]


class EnsembleSelection:
    """Greedy ensemble selection with replacement (Caruana and others, 2004), over recipes.

    Args:
        counts_executor: Has the targets of the recipes with the Poisson loss.
        partitions: One for each candidate.
        final_rows: If given, the folds only choose the epochs and the weights, and the networks
            that are kept learn from these rows.
        deadline: On `time.monotonic`'s clock, or infinity.
        stop: Ends the training early, once it is set.
    """

    def __init__(
        self,
        executor: Executor,
        counts_executor: Executor | None,
        layout: Layout,
        task: Task,
        partitions: Iterator[Partition],
        final_rows: Rows | None,
        seed: int,
        deadline: float,
        stop: Event | None,
    ) -> None:
        self._executor, self._layout, self._task = executor, layout, task
        self._counts_executor = counts_executor
        self._partitions, self._folds = partitions, next(partitions)
        self._random, self._deadline = np.random.default_rng(seed), deadline
        self._rows = len(executor.shared.x)
        self.held: Rows = np.unique(np.concatenate([held for _, held in self._folds]))
        self.candidates: list[Candidate] = []
        self._stop, self._fraction_done = stop, 0.0
        self._best_halfway = math.inf
        self._final: Partition = []
        if final_rows is not None:
            self._final = [(final_rows, final_rows[:0])] * _FINAL_NETWORKS
        self._max_scored = max(_MAX_SCORED_OUTPUTS // task.outputs, 1)
        if math.isfinite(deadline):
            self._reserve_time()

    def _reserve_time(self) -> None:
        """Time the validation loss, which with many classes can cost more than training."""
        rows = self.held[: max(50_000 // self._task.outputs, 1)]
        start = time.monotonic()
        self._task.validation_loss(np.zeros((len(rows), self._task.outputs)), rows)
        now = time.monotonic()
        a_row, left = max(now - start, 1e-9) / len(rows), max(self._deadline - now, 0)
        # No single loss may take over a 500th of the time, since there can be a few hundred.
        self._max_scored = min(self._max_scored, max(int(left / 500 / a_row), len(rows)))
        closing = a_row * len(self.held) * self._task.closing_cost
        self._deadline -= min(closing, 0.75 * left)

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
                if self._is_over(self._deadline):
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
        """Return the candidates' weights."""
        step = math.ceil(len(self.held) / min(_MAX_SELECTION_ROWS, self._max_scored))
        rows = self.held[::step]
        options = np.array([candidate.predictions[::step] for candidate in self.candidates])

        def loss(picks: Doubles) -> float:
            return self._task.validation_loss(
                np.einsum("i,ijk", picks / picks.sum(), options), rows
            )

        # Each starts in the ensemble once, since a few rows cannot show that one is useless.
        picks, singles = np.ones(len(options)), np.eye(len(options))
        for _ in range(_ROUNDS if len(options) > 1 else 0):
            picks = min(picks + singles, key=loss)
        return picks / float(picks.sum())

    def _is_over(self, deadline: float) -> bool:
        return time.monotonic() > deadline or bool(self._stop and self._stop.is_set())

    def _on_progress(self, start: float, end: float, deadline: float, share: float) -> None:
        self._fraction_done = start + share * (end - start)
        self._bar.refresh()
        if self._is_over(deadline):
            raise TimeoutError

    def _train(self, recipe: Recipe) -> Candidate | None:
        """Return None if it diverges or time runs out. The first is kept however far it gets."""
        if self.candidates:
            self._folds = next(self._partitions)
        folds, final, epochs = self._folds, self._final, recipe.epochs_for(self._rows, self._layout)
        on_folds = _size(folds) / _size(folds + final)  # their share of the work
        if math.isfinite(self._deadline):
            affordable = self._affordable_epochs(recipe, on_folds)
            if self.candidates and affordable < epochs / 2:
                return None
            if affordable < 1:
                folds, final = (self._subsampled(each, affordable) for each in (folds, final))
            epochs = max(1, min(epochs, int(affordable)))
        executor, jobs = self._executor_for(recipe), self._jobs(recipe, folds, epochs)
        networks = kept = [job.net for job in jobs]
        # By the size of the training rows, which a splitter may vary.
        sizes = np.array([len(training) for training, _ in self._folds])
        step = math.ceil(len(self.held) / self._max_scored)
        predict = self._predictor(recipe, [(training, held[::step]) for training, held in folds])

        losses: list[float] = []

        def validation_loss() -> float:
            losses.append(self._task.validation_loss(*predict(networks)))
            if len(losses) == _HALFWAY:
                self._abandon_if_behind(min(losses))
            return losses[-1]

        fold_deadline = final_deadline = self._deadline
        if final and not self.candidates:
            # The first final networks must be finished, so the folds leave them their time.
            now, final_deadline = time.monotonic(), math.inf
            fold_deadline = now + on_folds * (self._deadline - now)
        try:
            try:
                progress = partial(self._on_progress, 0, on_folds, fold_deadline)
                epochs, _ = train_together(executor, jobs, validation_loss, progress)
            except TimeoutError:
                if self.candidates or self._is_over(math.inf):
                    raise
                epochs = max(int(epochs * self._fraction_done / on_folds), 1)
            if final:
                # A whole schedule, since one that is cut short ends at a high learning rate.
                jobs = self._jobs(recipe, final, epochs)
                progress = partial(self._on_progress, on_folds, 1, final_deadline)
                train_whole(executor, jobs, progress)
                kept, sizes = [job.net for job in jobs], np.ones(len(jobs))
        except TimeoutError:
            if self.candidates:
                return None
        except DivergenceError:
            if self.candidates:
                return None
            raise
        predictions, _ = self._predictor(recipe, self._folds)(networks)
        return Candidate(recipe, kept, sizes / sizes.sum(), predictions)

    def _abandon_if_behind(self, loss: float) -> None:
        """End a recipe that is far behind the best one halfway through its training."""
        self._best_halfway = min(self._best_halfway, loss)
        if loss - self._best_halfway > _MAX_LAG * abs(self._best_halfway):
            raise TimeoutError

    def _executor_for(self, recipe: Recipe) -> Executor:
        return self._counts_executor if recipe.counts and self._counts_executor else self._executor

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

    def _subsampled(self, folds: Partition, share: float) -> Partition:
        """Return the folds with a share of their rows, evenly spread."""
        step = math.ceil(1 / max(share, 1 / self._rows))
        return [(training[::step], held[::step]) for training, held in folds]

    def _affordable_epochs(self, recipe: Recipe, on_folds: float) -> float:
        """Time an epoch over a few rows, and return how many whole ones the time left allows."""

        def seconds(share: float) -> float:
            jobs = self._jobs(recipe, self._subsampled(self._folds, share), 1)
            start = time.monotonic()
            self._executor_for(recipe).train(jobs)
            return time.monotonic() - start

        if self._is_over(self._deadline):
            return 0
        if not self.candidates:
            seconds(0)  # checks the data, and starts any cluster's workers
        share = min(1, 1000 / self._rows)
        call, sample = seconds(0), seconds(share)
        left = _TIME_MARGIN * (self._deadline - time.monotonic())
        # Predicting the held rows costs about a tenth of an epoch.
        epoch = 1.1 * max(sample - call, sample / 2, 1e-9) / share / on_folds
        # Each call has a cost of its own, and there is one an epoch up to a limit.
        return max(left / (epoch + call), (left - EVALUATIONS * call) / epoch) - 0.1

    def _predictor(self, recipe: Recipe, folds: Partition) -> Predictor:
        return out_of_fold(
            self._executor, folds, self._task.outputs, recipe.counts * self._task.offset
        )


def out_of_fold_blend(weighted: list[tuple[Candidate, float]]) -> Doubles:
    """Return the weighted sum of some candidates' predictions."""
    blend = np.zeros_like(weighted[0][0].predictions)
    for candidate, share in weighted:
        blend += share * candidate.predictions
    return blend


def out_of_fold(
    executor: Executor, folds: Partition, outputs: int, offset: Doubles | float = 0
) -> Predictor:
    """Return a function that takes a network for each fold.

    It returns their mean predictions for the held-out rows, less an offset, and those rows.
    """
    rows, times = np.unique(np.concatenate([held for _, held in folds]), return_counts=True)
    parts = [(rows.searchsorted(held), executor.shared.x[held]) for _, held in folds]

    def predict(networks: list[Sequential]) -> tuple[Doubles, Rows]:
        total = np.zeros((len(rows), outputs))
        for net, (places, x) in zip(networks, parts, strict=True):
            total[places] += net.predict(x, threads=executor.threads or None)
        total /= times[:, None]
        total -= offset
        return total, rows

    return predict


def _size(folds: Partition) -> int:
    return sum(len(training) for training, _ in folds)
