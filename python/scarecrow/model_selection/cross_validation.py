"""Scoring a network and its trainer on rows that they have not seen."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats
from scarecrow.data.folds import Fold, Folds
from scarecrow.data.weighting import ClassWeight
from scarecrow.model.ensemble import Ensemble
from scarecrow.model.losses import Loss
from scarecrow.model.network import Sequential, state_of
from scarecrow.parallel.executor import Executor, warn_of_divergence
from scarecrow.parallel.jobs import Job
from scarecrow.training.history import History
from scarecrow.training.monitors import ReduceOnPlateau
from scarecrow.training.shared_data import SharedData
from scarecrow.training.trainer import Trainer

_DEFAULT_VALIDATION = 0.15


class CrossValidation(NamedTuple):
    """What `cross_validate` returns.

    Attributes:
        scores: The loss and each metric, by name, with a value a fold. NaN where a fold diverged.
        predictions: [rows, outputs], each row's from the networks that were tested on it. NaN for a
            row that none was.
        networks: A trained network a fold.
        histories: Their histories.
        folds: Their `training`, `validation` and `test` rows.
    """

    scores: dict[str, Doubles]
    predictions: Floats
    networks: list[Sequential]
    histories: list[History]
    folds: list[Fold]

    @property
    def mean(self) -> dict[str, float]:
        """Each score's mean over the folds."""
        return {name: float(values.mean()) for name, values in self.scores.items()}

    @property
    def ensemble(self) -> Ensemble:
        """The networks that did not diverge, as one model."""
        pairs = zip(self.networks, self.histories, strict=True)
        return Ensemble(net for net, history in pairs if not history.error)

    def __repr__(self) -> str:
        scores = (
            f"{name} {values.mean():.4g} ± {values.std():.2g}"
            for name, values in self.scores.items()
        )
        return f"<CrossValidation of {checks.plural(len(self.folds), 'fold')}: {', '.join(scores)}>"


def held_out_fraction(trainer: Trainer, validation: float | None) -> float:
    """Return the share of training rows to hold out: by default, some if a score is monitored."""
    if validation is not None:
        return checks.real("validation", validation, at_least=0, below=1)
    monitors = trainer.early_stopping or isinstance(trainer.schedule, ReduceOnPlateau)
    return _DEFAULT_VALIDATION if monitors else 0


def fresh_copies(net: Sequential) -> Callable[[], Sequential]:
    """Return a function that copies the network, if that has seen no data."""
    if not isinstance(net, Sequential):
        raise TypeError(f"Expected a Sequential, not {net!r:.60}.")
    if net.is_fitted:
        raise ValueError(
            "This network has already seen data, perhaps the rows that would test it. Pass a new "
            "one. To start each fold from it on purpose, pass the function net.copy."
        )
    return net.copy


def score(
    executor: Executor, job: Job, fold: Fold, metrics: Sequence[str] | None
) -> dict[str, float]:
    """Return a job's scores on its fold's test rows: NaN if it diverged."""
    objective, all_rows = executor.shared.checked(job.net, job.trainer)
    inputs, targets, weights, *_ = all_rows
    targets = executor.shared.y if objective.is_mixed else targets  # as the user gave them
    if state_of(job.net).unfitted_scalings:  # after no epochs
        loss = cast(Loss, objective.loss) if objective.is_mixed else "mse"
        job.net.fit_scaling(inputs[fold.training], targets[fold.training], loss=loss)
    scores = job.net.evaluate(
        inputs[fold.test],
        targets[fold.test],
        loss=job.trainer.loss,
        metrics=job.trainer.metrics if metrics is None else metrics,
        sample_weight=None if weights is None else weights[fold.test],
        threads=executor.threads or None,
    )
    return dict.fromkeys(scores, np.nan) if job.history and job.history.error else scores


def cross_validate(
    net: Sequential | Callable[[], Sequential],
    trainer: Trainer,
    x: ArrayLike,
    y: ArrayLike,
    *,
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
) -> CrossValidation:
    """Train a network for each fold, all at once, and score each on the rows that it was not given.

    Args:
        net: An untrained network, which is copied and left as it is, or a function that makes one.
        trainer: Its loss and metrics are the scores.
        x: Inputs, as for `Trainer.train`, as are the arguments that are not listed here.
        cv: A number of shuffled folds, a scikit-learn splitter, or (training, test) row pairs.
        stratify: Whether folds get each class in proportion, if `y` holds classes.
        groups: A label a row, such as the customer. A group's rows stay together.
        validation: The share of each fold's training rows held out for early stopping and
            `ReduceOnPlateau`, which never see the test rows. By default 0.15 if there is either.
        seed: For the folds. By default, the trainer's.
    """
    make = net if callable(net) else fresh_copies(net)
    shared = SharedData(x, y, sample_weight, class_weight)
    executor = Executor(shared, threads, device, progress)
    if not isinstance(trainer, Trainer):
        raise TypeError(f"The second argument must be a trainer, not {trainer!r:.60}.")
    splitter = Folds(
        shared.x, shared.y, cv, stratify, groups, trainer.seed if seed is None else seed
    )
    folds = splitter.with_validation(held_out_fraction(trainer, validation))
    jobs = [Job(make(), trainer, fold.training, fold.validation) for fold in folds]
    histories = executor.train(jobs)
    warn_of_divergence(histories, "fold")

    scores = [score(executor, job, fold, None) for job, fold in zip(jobs, folds, strict=True)]
    sums = np.zeros((len(shared.x), jobs[0].net.output_count))
    counts = np.zeros((len(shared.x), 1))
    for job, fold, history in zip(jobs, folds, histories, strict=True):
        if not history.error:
            sums[fold.test] += job.net.predict(shared.x[fold.test], threads=threads)
            counts[fold.test] += 1
    return CrossValidation(
        {name: np.array([fold[name] for fold in scores]) for name in scores[0]},
        (sums / np.where(counts, counts, np.nan)).astype(np.float32),
        [job.net for job in jobs],
        histories,
        folds,
    )
