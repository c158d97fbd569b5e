"""Searching settings by cross-validation."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow._base.errors import DivergenceError
from scarecrow.data.folds import Folds
from scarecrow.data.weighting import ClassWeight
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.objective import HIGHER_IS_BETTER, METRICS
from scarecrow.model_selection.cross_validation import fresh_copies, held_out_fraction, score
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.training.shared_data import SharedData
from scarecrow.training.trainer import Trainer

MAX_TRIALS = 100_000
_COLUMNS = ("score", "deviation", "epochs_run", "diverged")


class SearchResult(NamedTuple):
    """What `search` returns.

    Attributes:
        network: One with the best settings, trained on all the rows.
        trials: A dict a trial, best first, ready for `pandas.DataFrame`: its settings; the `score`
            and its `deviation`, as the mean and standard deviation over folds; the most
            `epochs_run` in a fold; and whether one `diverged`. The best score flatters a little,
            having been chosen for being best.
    """

    network: Sequential
    trials: list[dict[str, Any]]

    @property
    def settings(self) -> dict[str, Any]:
        """The best trial's settings."""
        return {name: value for name, value in self.trials[0].items() if name not in _COLUMNS}


def _options(space: Mapping[str, Any], count: int | None) -> dict[str, Any]:
    """Return each setting's values as a list, or else the distribution that draws them."""
    if not isinstance(space, Mapping):
        raise TypeError(
            f"space must be one dict from a setting's name to its values, not {space!r:.60}."
        )
    options: dict[str, Any] = {}
    for name, values in space.items():
        if name in _COLUMNS:
            raise ValueError(f"The table of trials has its own {name!r}. Rename that setting.")
        if hasattr(values, "rvs") or callable(values):
            if count is None:
                raise ValueError(f"{name!r} is drawn at random, so say how many with trials=.")
            options[name] = values
        elif isinstance(values, str | set) or not isinstance(values, Iterable):
            raise ValueError(
                f"{name!r} must have a list of values, or a distribution, not {values!r}."
            )
        else:
            options[name] = values.tolist() if isinstance(values, np.ndarray) else list(values)
            if not options[name]:
                raise ValueError(f"{name!r} has no values.")
    return options


def _candidates(
    options: dict[str, Any], count: int | None, seed: int | None
) -> list[dict[str, Any]]:
    """Return the whole grid, or `count` random settings: from a grid, without repeats."""
    is_grid = all(isinstance(values, list) for values in options.values())
    size = math.prod(map(len, options.values())) if is_grid else math.inf
    if count is None or count >= size:
        checks.integer("The number of settings in the grid", size, 1, MAX_TRIALS)
        return [
            dict(zip(options, row, strict=True)) for row in itertools.product(*options.values())
        ]

    random = np.random.default_rng(seed)
    drawn: dict[object, dict[str, Any]] = {}
    while len(drawn) < count:
        picks, settings = [], {}
        for name, values in options.items():
            if isinstance(values, list):
                picks.append(random.integers(len(values)))
                value = values[picks[-1]]
            elif hasattr(values, "rvs"):
                value = values.rvs(random_state=random)
            else:
                value = values(random)
            settings[name] = value.item() if isinstance(value, np.generic) else value
        drawn[tuple(picks) if is_grid else len(drawn)] = settings
    return list(drawn.values())


class _Trial:
    """One choice of settings, with a job for each fold."""

    def __init__(
        self,
        settings: dict[str, Any],
        built: tuple[Sequential, Trainer],
        folds: Folds,
        validation: float | None,
    ) -> None:
        self.settings, self.make, self.trainer = settings, fresh_copies(built[0]), built[1]
        self.fraction = held_out_fraction(self.trainer, validation)
        self.folds = folds.with_validation(self.fraction)
        self.jobs = [
            Job(self.make(), self.trainer, fold.training, fold.validation) for fold in self.folds
        ]
        self.row: dict[str, Any] = {}

    def evaluate(self, executor: Executor, metric: str) -> None:
        """Score the networks as they are now."""
        metrics = () if metric == "loss" else (metric,)
        pairs = zip(self.jobs, self.folds, strict=True)
        scores = np.array([score(executor, job, fold, metrics)[metric] for job, fold in pairs])
        histories = [job.history for job in self.jobs if job.history is not None]
        with np.errstate(invalid="ignore"):  # an infinite loss has no deviation
            self.row = self.settings | {
                "score": float(scores.mean()),
                "deviation": float(scores.std()),
                "epochs_run": max(history.epochs for history in histories),
                "diverged": any(history.error for history in histories),
            }

    def sort_key(self, metric: str) -> float:
        """Return a number by which the best trial sorts first."""
        value: float = self.row["score"]
        return math.inf if math.isnan(value) else -value if metric in HIGHER_IS_BETTER else value


def search(
    build: Callable[..., tuple[Sequential, Trainer]],
    space: Mapping[str, Any],
    x: ArrayLike,
    y: ArrayLike,
    *,
    trials: int | None = None,
    halving: bool | int = False,
    metric: str = "loss",
    cv: Any = 5,
    stratify: bool = True,
    groups: ArrayLike | None = None,
    validation: float | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> SearchResult:
    """Cross-validate many settings at once, on the same folds, and train a network with the best.

    Args:
        build: Takes one choice of settings as keywords, and returns a new (network, trainer).
        space: Each setting's list of values. For a random search, also a SciPy distribution, or a
            function that draws from a `numpy.random.Generator`.
        trials: How many settings to draw at random. By default, the whole grid is tried.
        halving: Successive halving, by this factor, or by 3 for True. All trials get a small share
            of their epochs; the best third go on to three times as many, and so on to the end.
        metric: "loss", or any metric's name.
        seed: For the draws, and for the folds, which otherwise take the first trainer's.
        cv: As for `cross_validate`, as are the remaining arguments.
    """
    checks.choice("metric", metric, ["loss", *METRICS])
    if isinstance(halving, bool):
        factor = 3 if halving else 1
    else:
        factor = checks.integer("halving", halving, 2)
    count = None if trials is None else checks.integer("trials", trials, 1, MAX_TRIALS)
    candidates = _candidates(_options(space, count), count, checks.optional_seed(seed))
    built = [_checked(build(**settings)) for settings in candidates]
    shared = SharedData(x, y, sample_weight, class_weight)
    executor = Executor(shared, threads, device, progress)
    folds = Folds(
        shared.x, shared.y, cv, stratify, groups, built[0][1].seed if seed is None else seed
    )
    entered = [_Trial(*pair, folds, validation) for pair in zip(candidates, built, strict=True)]
    if metric == "loss":
        _check_comparable(entered, shared)
    ranked = _successive_halving(entered, executor, metric, factor)
    best = ranked[0]
    final = Job(best.make(), best.trainer, *folds.final_split(best.fraction))
    if error := executor.train([final])[0].error:
        raise DivergenceError(
            f"The best settings, {best.settings}, failed on all the rows. {error}"
        )
    return SearchResult(final.net, [trial.row for trial in ranked])


def _successive_halving(
    running: list[_Trial], executor: Executor, metric: str, factor: int
) -> list[_Trial]:
    """Train the trials, and return them best first (Jamieson and Talwalkar, 2016).

    A factor of 1 trains them all to the end.
    """
    # As many rounds as leave at least two trials at the end, and an epoch at the start.
    rounds, shortest = 0, min(trial.trainer.epochs or 0 for trial in running)
    while factor > 1 and factor ** (rounds + 1) <= min(len(running) - 1, shortest):
        rounds += 1
    dropped: list[_Trial] = []
    for remaining in range(rounds, -1, -1):
        jobs = [job for trial in running for job in trial.jobs]
        for job in jobs:
            job.pause_after = (job.trainer.epochs or 0) // factor**remaining
        executor.train(jobs, resume=remaining < rounds)
        for trial in running:
            trial.evaluate(executor, metric)
        running.sort(key=lambda trial: trial.sort_key(metric))
        if running[0].sort_key(metric) == math.inf:
            _raise_all_failed(jobs, metric)
        if remaining:
            finite = sum(trial.sort_key(metric) < math.inf for trial in running)
            kept = min(finite, math.ceil(len(running) / factor))
            running, dropped = running[:kept], running[kept:] + dropped
    return running + dropped


def _checked(built: Any) -> tuple[Sequential, Trainer]:
    if not isinstance(built, tuple | list) or len(built) != 2 or not isinstance(built[1], Trainer):
        raise TypeError(f"build must return (a network, a trainer), not {built!r:.80}.")
    return built[0], built[1]


def _check_comparable(trials: list[_Trial], shared: SharedData) -> None:
    def kind(job: Job) -> object:
        objective, _ = shared.checked(job.net, job.trainer)
        return objective.loss, state_of(job.net).scaling_methods["targets"]

    if any(kind(trial.jobs[0]) != kind(trials[0].jobs[0]) for trial in trials):
        raise ValueError(
            "The trials differ in their loss or in scale_targets, so their losses cannot be "
            'compared. Pass a metric, such as metric="rmse" or metric="accuracy".'
        )


def _raise_all_failed(jobs: list[Job], metric: str) -> None:
    errors = [job.history.error for job in jobs if job.history and job.history.error]
    if errors:
        raise DivergenceError(f"Every trial diverged in some fold. {errors[0]}")
    raise ValueError(f"No trial has a finite {metric}. A fold may have only one class, or one row.")
