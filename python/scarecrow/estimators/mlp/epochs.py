"""Epochs in scikit-learn's arithmetic, one at a time, over dense or sparse rows.

scikit-learn divides a batch's loss and penalty by the batch's own weight. That is known from the
epoch's order, so it reaches the engine as a factor for each step.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from scarecrow import _core
from scarecrow._base import checks, devices
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows, as_matrix, check_finite
from scarecrow._base.errors import DivergenceError
from scarecrow.model.losses import Loss
from scarecrow.model.network import Sequential, state_of
from scarecrow.training.run import SLICE_SECONDS
from scarecrow.training.schedules import DECAY, LOSS, RATE

# Sparse rows are made dense in whole batches, about this many cells at a time.
_DENSE_CELLS = 2**22
_NO_WATCH = _core.Watch()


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

    x: Any
    y: Matrix
    weights: Doubles | None

    def take(self, rows: Rows) -> Examples:
        """Return some of the rows."""
        return Examples(
            self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )


def dense_parts(x: Any, order: Rows, multiple: int = 1) -> Iterator[tuple[Rows, Matrix]]:
    """Yield parts of `order`, each a multiple of so many rows, with those rows of sparse `x`."""
    size = multiple * max(1, _DENSE_CELLS // (multiple * x.shape[1]))
    for first in range(0, len(order), size):
        rows = order[first : first + size]
        yield rows, check_finite(x[rows].toarray(order="C"), "X")


class Epochs:
    """A network, its rows, and an update rule whose rate each epoch is given.

    Args:
        net: Its last layer is linear. Biases go unpenalised from now on.
        formula: An update rule's name, and its own settings.
        seed: For shuffling and dropout.
        start: Where their random numbers start from, so that each `partial_fit` has new ones.
    """

    def __init__(
        self,
        net: Sequential,
        examples: Examples,
        criterion: Criterion,
        formula: tuple[str, dict[str, float]],
        *,
        alpha: float,
        batch_size: int,
        shuffle: bool,
        seed: int,
        start: int,
        threads: int | None,
        device: str,
    ) -> None:
        self.net, self.engine = net, state_of(net).engine
        for tensor in range(1, state_of(net).blueprint.tensor_count, 2):
            self.engine.set_tensor(tensor, 1, 0, False)
        progress = self.engine.progress
        progress.lifetime_epochs = progress.lifetime_steps = self._epoch = start
        self.engine.progress = progress

        self._x, y, self._weights = examples
        self._objective = state_of(net).objective(criterion.loss, ())
        self._y = self._objective.targets(y, len(y), "y")
        self._mean_weight = 1.0 if self._weights is None else float(self._weights.mean())
        self._shares = (
            None if self._weights is None else (self._weights / (self._mean_weight or 1))[:, None]
        )
        # The engine leaves out the part of a deviance that no weight can change.
        counts = self._y if criterion.loss.name == "poisson" else None
        self._offsets = (
            None
            if counts is None
            else (counts * (np.log(np.maximum(counts, 1e-300)) - 1)).sum(axis=1)
        )

        self._criterion, self._batch_size, self._seed = criterion, batch_size, seed
        penalty = alpha / 2 * criterion.outputs / criterion.reported
        self.rule = _core.Rule(formula[0], 1, 0, alpha, 0, reported_penalty=penalty, **formula[1])
        self._place = devices.resolve(device) or checks.thread_count(threads)
        self._settings = self._run_settings(checks.MAX_COUNT, batch_size, shuffle)
        self._starts = np.arange(0, len(y), batch_size)
        self._sizes = np.minimum(batch_size, len(y) - self._starts)
        self._latest: tuple[float, Doubles, float] | None = None
        self._session: _core.Session | None = None
        self.restart()

    def restart(self) -> None:
        """Get ready for the next epoch, as is needed after a divergence."""
        self.close()
        self._start = self._epoch
        if not sparse.issparse(self._x):
            self._x = check_finite(as_matrix(self._x, "X"), "X")
            self._session = self._open(self._x, slice(None), self._settings)

    def run(self, rate: float) -> float:
        """Take an epoch, and return its loss with the penalty."""
        if self._latest is None or self._latest[0] != rate or self._weights is not None:
            self._latest = rate, *self._factors(rate)
        _, factors, offset = self._latest
        if self._session:
            done = self._epoch - self._start
            loss = self._advance(self._session, done * len(factors), factors, done)
        else:
            loss, first = 0.0, 0
            for rows, inputs in dense_parts(self._x, self._order(), self._batch_size):
                loss += len(rows) / len(self._y) * self._run_part(inputs, rows, factors[first:])
                first += len(rows) // self._batch_size
        self._epoch += 1
        return loss * self._criterion.reported + offset

    def loss_and_gradient(self) -> tuple[float, Doubles]:
        """For one batch under a rule whose first moment is the gradient. No weight changes."""
        if self._session:
            return self.run(0), self._first_moment().astype(np.float64)
        factors, offset = self._factors(0)
        loss, gradient = 0.0, np.zeros(self.net.parameter_count)
        for rows, inputs in dense_parts(self._x, self._order()):
            loss += len(rows) / len(self._y) * self._run_part(inputs, rows, factors)
            gradient += len(rows) / len(self._y) * self._first_moment()
        return loss * self._criterion.reported + offset, gradient

    def close(self) -> None:
        """Bring the network up to date, and free the device."""
        if self._session:
            self._session.close()

    def _first_moment(self) -> Floats:
        moment = state_of(self.net).read(_core.Plane.first_moment)
        assert moment is not None
        return moment

    def _order(self) -> Rows:
        return self._settings.order(len(self._y), self._epoch)

    def _factors(self, rate: float) -> tuple[Doubles, float]:
        """Return the coming epoch's factors [steps, 4], and what its loss lacks."""
        factors, offsets = np.ones((len(self._sizes), 4)), self._offsets
        inverses = 1 / self._sizes
        if self._shares is not None:
            order = self._order()
            shares = self._shares[order, 0]
            totals = np.add.reduceat(shares, self._starts)
            # A batch of no weight teaches nothing.
            inverses = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
            if offsets is not None:
                offsets = offsets[order] * shares * np.repeat(self._sizes * inverses, self._sizes)
        factors[:, RATE] = rate
        factors[:, DECAY] = inverses / (self._mean_weight or 1)
        factors[:, LOSS] = self._sizes * inverses * self._criterion.outputs * self._criterion.half
        return factors, 0.0 if offsets is None else float(offsets.mean())

    def _run_settings(self, epochs: int, batch_size: int, shuffle: bool) -> _core.RunSettings:
        return _core.RunSettings(
            epochs, batch_size, shuffle, self._seed, _NO_WATCH, _NO_WATCH, 1, 0
        )

    def _open(
        self, inputs: Matrix, rows: Rows | slice, settings: _core.RunSettings
    ) -> _core.Session:
        weights = None if self._shares is None else self._shares[rows]
        subset = _core.Subset((inputs, self._y[rows], weights, None))
        kind = _core.Session if isinstance(self._place, int) else _core.DeviceSession
        session = kind(
            self.engine, self._objective.native, self.rule, settings, subset, None, self._place
        )
        session.open()
        self.engine.begin_run()
        return session

    def _run_part(self, inputs: Matrix, rows: Rows, factors: Doubles) -> float:
        session = self._open(inputs, rows, self._run_settings(1, self._batch_size, False))
        try:
            return self._advance(session, 0, factors, 0)
        finally:
            session.close()

    def _advance(self, session: _core.Session, step: int, factors: Doubles, epoch: int) -> float:
        session.set_factors(step, factors)
        while (pause := session.advance(True, SLICE_SECONDS)) == _core.Pause.time:
            pass
        if pause == _core.Pause.diverged:
            raise DivergenceError(
                "Training diverged: the loss or the weights stopped being finite. Scale X, and y "
                "for a regressor, or lower learning_rate_init."
            )
        return self.engine.history(epoch)[0]
