"""Training recipes on folds, and weighing them by what they predict out of fold."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from threading import Event
from typing import NamedTuple

import numpy as np

from scarecrow.arrays import Doubles, Rows
from scarecrow.errors import DivergenceError
from scarecrow.estimators.table.encoding import Layout
from scarecrow.estimators.table.recipes import Effort, Recipe
from scarecrow.estimators.table.splits import Split
from scarecrow.estimators.table.stopping import train_together
from scarecrow.many.jobs import Job
from scarecrow.many.training import Workshop
from scarecrow.network import Sequential
from scarecrow.training.progress_bar import ProgressBar

_VOTES = 20
_MOST_VOTING_ROWS = 50_000
# The share of the time left that is planned for, since speed varies and scoring comes after.
_PLANNED_SHARE = 0.8


class Task(NamedTuple):
    """What the networks are to learn.

    Attributes:
        outputs: How many classes or targets there are.
        badness: Scores predictions [rows, outputs] for some rows. Lower is better.
        counts: Where a recipe for counts trains, if the targets allow one.
        offset: What such a network's outputs exceed the others' by.
    """

    loss: str
    outputs: int
    badness: Callable[[Doubles, Rows], float]
    counts: Workshop | None = None
    offset: Doubles | float = 0.0


class Member(NamedTuple):
    """One recipe's networks, one a fold, and their mean predictions for the rows held out."""

    recipe: Recipe
    networks: list[Sequential]
    fold_shares: Doubles
    predictions: Doubles  # [held rows, outputs]


class Committee:
    """The members so far.

    Args:
        splits: One for each member.
        deadline: On `time.monotonic`'s clock, or infinity.
        stop: Ends the training early, once it is set.
    """

    def __init__(
        self,
        workshop: Workshop,
        layout: Layout,
        task: Task,
        splits: Iterator[Split],
        seed: int,
        deadline: float,
        stop: Event | None,
    ) -> None:
        self._workshop, self._layout, self._task = workshop, layout, task
        self._splits, self._folds = splits, next(splits)
        self._random, self._deadline = np.random.default_rng(seed), deadline
        self._rows = len(workshop.shared.x)
        self.held: Rows = np.unique(np.concatenate([held for _, held in self._folds]))
        self.members: list[Member] = []
        self._stop, self._share_of_member = stop, 0.0

    def convene(self, effort: Effort, progress: bool | None) -> Iterator[None]:
        """Train what there is time for, and pause after each new member."""
        recipes = [
            each for each in effort.recipes_for(self._rows) if self._task.counts or not each.counts
        ]
        costs = [1] * len(recipes) + [wider**2 * longer for wider, longer in effort.encores]
        done = 0

        def status() -> tuple[int, str]:
            partly = self._share_of_member * sum(costs[done : done + 1])
            return int(100 * (sum(costs[:done]) + partly)), f"{done}/{len(costs)} kinds of network"

        with ProgressBar(progress, 100 * sum(costs), status) as self._bar:
            for recipe in self._agenda(recipes, effort):
                member = self._train(recipe)
                done, self._share_of_member = done + 1, 0.0
                if member:
                    self.members.append(member)
                    yield
                if self._is_over():
                    return

    def _agenda(self, recipes: list[Recipe], effort: Effort) -> Iterator[Recipe]:
        yield from recipes
        repeats: Counter[str] = Counter()
        for wider, longer in effort.encores:
            earned: Counter[str] = Counter()
            for member, share in zip(self.members, self.shares(), strict=True):
                earned[member.recipe.name] += share
            best = max(recipes, key=lambda each: earned[each.name] / (1 + 2 * repeats[each.name]))
            repeats[best.name] += 1
            # Longer training needs more holding back.
            yield best._replace(
                width=best.width * wider,
                epochs=best.epochs * longer,
                dropout=max(best.dropout, 0.05),
            )

    def shares(self) -> Doubles:
        """Return the members' weights: each vote goes to the one that helps the blend most."""
        sample = slice(None, None, -(-len(self.held) // _MOST_VOTING_ROWS))
        rows, options = self.held[sample], [member.predictions[sample] for member in self.members]
        # A vote each to start with, since a few rows cannot show that a member is useless.
        votes, total = np.ones(len(options)), np.sum(options, axis=0)
        for _ in range(_VOTES if len(options) > 1 else 0):
            blends = ((total + option) / (votes.sum() + 1) for option in options)
            best = np.argmin([self._task.badness(blend, rows) for blend in blends])
            votes[best] += 1
            total += options[best]
        return votes / float(votes.sum())

    def _is_over(self) -> bool:
        return time.monotonic() > self._deadline or bool(self._stop and self._stop.is_set())

    def _watch(self, share: float) -> None:
        self._share_of_member = share
        self._bar.refresh()
        if self._is_over():
            raise TimeoutError

    def _train(self, recipe: Recipe) -> Member | None:
        """Return None if it diverges or time runs out. The first is kept however far it gets."""
        if self.members:
            self._folds = next(self._splits)
        folds, epochs = self._folds, recipe.epochs_for(self._rows)
        if math.isfinite(self._deadline):
            affordable = self._affordable_epochs(recipe)
            if self.members and affordable < epochs / 2:
                return None
            if affordable < 1:
                folds = self._thinned(affordable)
            epochs = max(1, min(epochs, int(affordable)))
        jobs = self._jobs(recipe, folds, epochs)
        networks = [job.net for job in jobs]

        def badness() -> float:
            return self._task.badness(*self._out_of_fold(recipe, networks, folds))

        try:
            train_together(self._place(recipe), jobs, badness, self._watch)
        except TimeoutError:
            if self.members:
                return None
        except DivergenceError:
            if self.members:
                return None
            raise
        # A splitter for time gives its first folds few rows to learn from.
        sizes = np.array([len(training) for training, _ in self._folds])
        predictions, _ = self._out_of_fold(recipe, networks, self._folds)
        return Member(recipe, networks, sizes / sizes.sum(), predictions)

    def _place(self, recipe: Recipe) -> Workshop:
        return self._task.counts if recipe.counts and self._task.counts else self._workshop

    def _jobs(self, recipe: Recipe, folds: Split, epochs: int) -> list[Job]:
        seeds = self._random.integers(2**62, size=len(folds)).tolist()
        return [
            Job(
                recipe.network(self._layout, self._task.outputs, seed),
                recipe.trainer(self._rows, epochs, self._task.loss, seed),
                training,
            )
            for (training, _), seed in zip(folds, seeds, strict=True)
        ]

    def _thinned(self, share: float) -> Split:
        """Return the folds with a share of their rows, evenly spread."""
        step = math.ceil(1 / max(share, 1 / self._rows))
        return [(training[::step], held[::step]) for training, held in self._folds]

    def _affordable_epochs(self, recipe: Recipe) -> float:
        """Time an epoch over a few rows, and return how many whole ones the time left allows."""
        share = min(1, 1000 / self._rows)
        jobs = self._jobs(recipe, self._thinned(share), 1)
        self._place(recipe).shared.fit(jobs[0].net, jobs[0].trainer)  # checks the data, once
        start = time.monotonic()
        self._place(recipe).train(jobs)
        now = time.monotonic()
        # Predicting the held rows costs about a tenth of an epoch.
        return _PLANNED_SHARE * (self._deadline - now) * share / (now - start) / 1.1 - 0.1

    def _out_of_fold(
        self, recipe: Recipe, networks: list[Sequential], folds: Split
    ) -> tuple[Doubles, Rows]:
        """Return the mean prediction for each row that is held out, and those rows."""
        x, threads = self._workshop.shared.x, self._workshop.threads or None
        total, times = np.zeros((self._rows, self._task.outputs)), np.zeros((self._rows, 1))
        for net, (_, held) in zip(networks, folds, strict=True):
            total[held] += net.predict(x[held], threads=threads)
            times[held] += 1
        rows = np.flatnonzero(times)
        return total[rows] / times[rows] - recipe.counts * self._task.offset, rows
