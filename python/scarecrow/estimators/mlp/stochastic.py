"""Adam and SGD, and their state between calls."""

from typing import NamedTuple

import numpy as np

from scarecrow import _core
from scarecrow._base.arrays import Floats
from scarecrow.estimators.mlp.epochs import Epochs
from scarecrow.model.network import state_of

_MOMENTS = (_core.Plane.first_moment, _core.Plane.second_moment)


class SolverState(NamedTuple):
    """What `partial_fit` goes on from."""

    formula: str
    updates: list[int]
    moments: list[Floats | None]
    rate: float  # of the latest epoch
    rate_factor: float  # on `learning_rate_init`, for the next


class Stochastic:
    """Epochs under Adam or momentum, at a rate that may change between them."""

    def __init__(self, epochs: Epochs, formula: str, saved: SolverState | None) -> None:
        self._epochs, self._formula, self._state = epochs, formula, state_of(epochs.net)
        self._rate, self.rate_factor = 0.0, 1.0
        if saved and saved.formula == formula:
            epochs.engine.set_optimizer(epochs.rule, saved.updates)
            for plane, moment in zip(_MOMENTS, saved.moments, strict=True):
                if moment is not None:
                    self._state.write(plane, moment)
            self._rate, self.rate_factor = saved.rate, saved.rate_factor

    def epoch(self, initial_rate: float) -> float:
        """Take an epoch, and return its loss."""
        rate = initial_rate * self.rate_factor
        # scikit-learn's velocity has the rate inside it, and the engine's does not.
        rescales = rate not in (0, self._rate) and self._formula != "adam"
        if rescales and (velocity := self._state.read(_MOMENTS[0])) is not None:
            self._state.write(_MOMENTS[0], velocity * np.float32(self._rate / rate))
        self._rate = rate
        return self._epochs.run(rate)

    def saved(self) -> SolverState | None:
        """Return the state, if there has been an update."""
        if not (optimizer := self._epochs.engine.optimizer()):
            return None
        moments = [self._state.read(plane) for plane in _MOMENTS]
        return SolverState(*optimizer, moments, self._rate, self.rate_factor)
