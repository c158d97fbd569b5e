"""Epochs in scikit-learn's arithmetic, one at a time.

scikit-learn divides a batch's loss and penalty by the batch's own weight. That is known from the
epoch's order, so it reaches the engine as a factor for each step.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows, as_matrix
from scarecrow._base.errors import DivergenceError
from scarecrow.model.losses import Loss
from scarecrow.model.network import Sequential
from scarecrow.model.scaling import check_survives_float32
from scarecrow.training.driver import EpochDriver
from scarecrow.training.schedules import DECAY, LOSS, RATE


class Criterion(NamedTuple):
    """One of the engine's losses, and how scikit-learn's differs from it.

    Attributes:
        loss: The engine's.
        outputs: How many the engine's loss is a mean over. scikit-learn descends their sum.
        half: 0.5 if scikit-learn's loss is half of the engine's, and otherwise 1.
        reported: What scikit-learn multiplies the loss that it descends by, to report it.
    """

    loss: Loss
    outputs: int
    half: float = 1.0
    reported: float = 1.0


class Examples(NamedTuple):
    """Inputs, which may be sparse, targets [rows, columns], and a weight for each row or none."""

    x: Matrix
    y: Matrix
    weights: Doubles | None

    def take(self, rows: Rows) -> Examples:
        """Return some of the rows."""
        return Examples(
            self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )

    def check_precision(self) -> None:
        """Refuse a column, such as timestamps, that float32 would erase."""
        remedy = "Put a StandardScaler before the model, or subtract the mean first."
        check_survives_float32(self.x, "X", remedy)
        remedy = "Use TransformedTargetRegressor with a StandardScaler, or subtract the mean first."
        check_survives_float32(as_matrix(self.y, "y"), "y", remedy)


class SolverState(NamedTuple):
    """What `partial_fit` goes on from, beside the optimizer's state in the network."""

    optimizer: str | None
    rate: float  # of the latest epoch
    rate_factor: float  # on `learning_rate_init`, for the next


class Epochs:
    """A network, its rows, and an optimizer whose learning rate each epoch is given.

    Args:
        net: Its last layer is linear.
        optimizer: A name and hyperparameters. The name is None for `loss_and_gradient`.
        options: See `EpochDriver`.
    """

    def __init__(
        self,
        net: Sequential,
        examples: Examples,
        criterion: Criterion,
        optimizer: tuple[str | None, dict[str, float]],
        alpha: float,
        shuffle: bool,
        **options: Any,
    ) -> None:
        penalty = alpha / 2 * criterion.outputs / criterion.reported
        shared = {"learning_rate": 1, "l2": alpha, "reported_penalty": penalty}
        self.driver = EpochDriver(
            net, criterion.loss, optimizer[0], shared | optimizer[1], **options
        )
        self.net, self._criterion, self._shuffle = net, criterion, shuffle
        self._optimizer, self._rate, self.rate_factor = optimizer[0], 0.0, 1.0
        self._batch_size, self._epoch = options["batch_size"], options["start"]

        x, y, weights = examples
        self._y = self.driver.objective.targets(y, len(y), "y")
        self._mean_weight = 1.0 if weights is None else float(weights.mean()) or 1.0
        self._weights = None if weights is None else (weights / self._mean_weight)[:, None]
        self._offsets = None
        if criterion.loss.name == "poisson":
            # The engine leaves out the part of a deviance that no weight can change.
            self._offsets = (self._y * (np.log(np.maximum(self._y, 1e-300)) - 1)).sum(axis=1)
        self._starts = np.arange(0, len(y), self._batch_size)
        self._sizes = np.minimum(self._batch_size, len(y) - self._starts)
        self._latest: tuple[float, Doubles, float] | None = None
        self.driver.open(x, self._y, self._weights, shuffle)

    def resume(self, saved: SolverState | None) -> None:
        """Go on from an earlier call's state if it is this optimizer's, and else start afresh."""
        if saved and saved.optimizer == self._optimizer:
            self._rate, self.rate_factor = saved.rate, saved.rate_factor
        else:
            self.driver.state.engine.clear_optimizer()

    def saved(self) -> SolverState:
        """Return what `resume` takes."""
        return SolverState(self._optimizer, self._rate, self.rate_factor)

    def run(self, initial_rate: float) -> float:
        """Take an epoch at this times `rate_factor`, and return its loss with the penalty."""
        rate, state = initial_rate * self.rate_factor, self.driver.state
        # scikit-learn's velocity includes the learning rate, and the engine's does not.
        changes = self._optimizer not in ("adam", "soap") and rate not in (0, self._rate)
        if changes and (optimizer := state.optimizer_state()):
            for velocity in optimizer.planes.values():
                velocity *= np.float32(self._rate / rate)
            state.set_optimizer_state(optimizer)
        self._rate = rate
        if self._latest is None or self._latest[0] != rate or self._weights is not None:
            self._latest = rate, *self._factors(rate)
        _, factors, offset = self._latest
        loss = _checked(self.driver.epoch(factors))
        self._epoch += 1
        return loss * self._criterion.reported + offset

    def loss_and_gradient(self) -> tuple[float, Floats]:
        """Return those of all the rows, with the penalty."""
        self._latest = _, factors, offset = self._latest or (0, *self._factors(0))
        loss, gradient = self.driver.loss_and_gradient(factors[0])
        _checked(loss + float(gradient.sum(dtype=np.float64)))
        return loss * self._criterion.reported + offset, gradient

    def _order(self) -> Rows:
        return self.driver.order(len(self._y), self._epoch, self._shuffle)

    def _factors(self, rate: float) -> tuple[Doubles, float]:
        """Return the next epoch's factors [steps, 4], and the constant that its loss leaves out."""
        factors, offsets = np.ones((len(self._sizes), 4)), self._offsets
        inverses = 1 / self._sizes
        if self._weights is not None:
            order = self._order()
            weights = self._weights[order, 0]
            totals = np.add.reduceat(weights, self._starts)
            # A batch whose weights are all zero has no gradient.
            inverses = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
            if offsets is not None:
                offsets = offsets[order] * weights * np.repeat(self._sizes * inverses, self._sizes)
        factors[:, RATE] = rate
        factors[:, DECAY] = inverses / self._mean_weight
        factors[:, LOSS] = self._sizes * inverses * self._criterion.outputs * self._criterion.half
        return factors, 0.0 if offsets is None else float(offsets.mean())


def _checked(value: float) -> float:
    if not math.isfinite(value):
        raise DivergenceError(
            "Training diverged: the loss or the weights stopped being finite. Scale X, and y "
            "for a regressor, or lower learning_rate_init."
        )
    return value
