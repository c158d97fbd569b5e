"""Adam and SGD, and their state between calls."""

from typing import NamedTuple

import numpy as np

from scarecrow.estimators.mlp.epochs import Epochs
from scarecrow.model.state import OptimizerState


class SolverState(NamedTuple):
    """What `partial_fit` goes on from."""

    optimizer: OptimizerState
    rate: float  # of the latest epoch
    rate_factor: float  # on `learning_rate_init`, for the next


class Stochastic:
    """Epochs under Adam or momentum, at a rate that may change between them."""

    def __init__(self, epochs: Epochs, optimizer: str, saved: SolverState | None) -> None:
        self._epochs, self._optimizer, self._state = epochs, optimizer, epochs.driver.state
        self._rate, self.rate_factor = 0.0, 1.0
        if saved and saved.optimizer.name == optimizer:
            self._state.set_optimizer_state(saved.optimizer)
            self._rate, self.rate_factor = saved.rate, saved.rate_factor

    def epoch(self, initial_rate: float) -> float:
        """Take an epoch, and return its loss."""
        rate = initial_rate * self.rate_factor
        # scikit-learn's velocity includes the learning rate, and the engine's does not.
        rescales = rate not in (0, self._rate) and self._optimizer != "adam"
        if rescales and (state := self._state.optimizer_state()):
            for velocity in state.planes.values():
                velocity *= np.float32(self._rate / rate)
            self._state.set_optimizer_state(state)
        self._rate = rate
        return self._epochs.run(rate)

    def saved(self) -> SolverState | None:
        """Return the state, if there has been an update."""
        state = self._state.optimizer_state()
        return state and SolverState(state, self._rate, self.rate_factor)
