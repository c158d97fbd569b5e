"""The state of a stochastic solver between calls, and L-BFGS."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from scarecrow import _core
from scarecrow.arrays import Doubles, Floats
from scarecrow.errors import DivergenceError
from scarecrow.estimators.mlp.epochs import Epochs

_MOMENTS = (_core.Plane.first_moment, _core.Plane.second_moment)
# With a momentum of zero, the first moment is the latest gradient.
GRADIENT_ONLY = "momentum", {"momentum": 0.0}


class Memory(NamedTuple):
    """What `partial_fit` goes on from."""

    formula: str
    updates: list[int]
    moments: list[Floats | None]
    rate: float  # of the latest epoch
    rate_factor: float  # on `learning_rate_init`, for the next


class Stochastic:
    """Epochs under Adam or momentum, at a rate that may change between them."""

    def __init__(self, epochs: Epochs, formula: str, memory: Memory | None) -> None:
        self._epochs, self._formula, self._state = epochs, formula, epochs.net._state
        self._rate, self.rate_factor = 0.0, 1.0
        if memory and memory.formula == formula:
            epochs.engine.set_optimizer(epochs.rule, memory.updates)
            for plane, moment in zip(_MOMENTS, memory.moments, strict=True):
                if moment is not None:
                    self._state.write(plane, moment)
            self._rate, self.rate_factor = memory.rate, memory.rate_factor

    def epoch(self, initial_rate: float) -> float:
        """Take an epoch, and return its loss."""
        rate = initial_rate * self.rate_factor
        # scikit-learn's velocity has the rate inside it, and the engine's does not.
        rescales = rate not in (0, self._rate) and self._formula != "adam"
        if rescales and (velocity := self._state.read(_MOMENTS[0])) is not None:
            self._state.write(_MOMENTS[0], velocity * np.float32(self._rate / rate))
        self._rate = rate
        return self._epochs.run(rate)

    def memory(self) -> Memory | None:
        """Return the state, if there has been an update."""
        if not (optimizer := self._epochs.engine.optimizer()):
            return None
        moments = [self._state.read(plane) for plane in _MOMENTS]
        return Memory(*optimizer, moments, self._rate, self.rate_factor)


def minimise(
    epochs: Epochs, max_iter: int, max_fun: int, tol: float, verbose: bool
) -> tuple[int, float]:
    """Leave the network at the least loss that L-BFGS finds. Return the iterations and it."""
    state = epochs.net._state
    start = epochs.net.parameters.astype(np.float64)
    first_loss, _ = epochs.loss_and_gradient()

    def place(parameters: Doubles) -> None:
        state.write(_core.Plane.weights, np.clip(parameters, -3e38, 3e38).astype(np.float32))

    def evaluate(parameters: Doubles) -> tuple[float, Doubles]:
        place(parameters)
        try:
            return epochs.loss_and_gradient()
        except DivergenceError:  # the line search has gone too far, and will turn back
            epochs.restart()
            return 2 * abs(first_loss) + 1, np.zeros_like(parameters)

    def report(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        print(f"L-BFGS, loss = {intermediate_result.fun:.8f}")

    result = scipy.optimize.minimize(
        evaluate,
        start,
        method="L-BFGS-B",
        jac=True,
        callback=report if verbose else None,
        options={"maxiter": max_iter, "maxfun": max_fun, "gtol": tol},
    )
    place(result.x)
    # Status 2 is a line search that found nothing lower, which is how float32 converges.
    if result.status == 1:
        warnings.warn(
            f"lbfgs failed to converge after {result.nit} iterations. Raise max_iter or max_fun, "
            "or scale the data.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return min(result.nit, max_iter), float(result.fun)
