"""L-BFGS on the engine's loss and gradient.

SciPy's takes longer over each step than the engine does over the gradient, and its BLAS threads
compete with the engine's. So the long products here are `einsum`s, which use no BLAS.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles
from scarecrow._base.errors import DivergenceError
from scarecrow.estimators.mlp.epochs import Epochs
from scarecrow.estimators.mlp.line_search import Point, search

_PAIRS = 10
_EPSILON = float(np.finfo(np.float64).eps)
_MIN_GAIN = 1e7 * _EPSILON  # relative to the loss, as in SciPy


def _dot(a: Doubles, b: Doubles) -> float:
    return float(np.einsum("i,i", a, b))


class InverseHessian:
    """The estimate from the latest steps and changes of gradient, in the compact form of Byrd,
    Nocedal and Schnabel (1994).

    Attributes:
        count: How many pairs it has been given.
    """

    def __init__(self, size: int) -> None:
        self._pairs = np.empty((_PAIRS, 2, size))  # a ring of (step, change)
        self._products = np.zeros((2, _PAIRS, _PAIRS))  # of each of those with each later change
        self.count = 0

    def add(self, step: Doubles, change: Doubles) -> None:
        """Take a pair in place of the oldest."""
        slot = self.count % _PAIRS
        self._pairs[slot] = step, change
        self.count += 1
        products = np.einsum("pki,i->kp", self._pairs[: self.count], change)
        self._products[:, slot] = 0
        self._products[:, : self.count, slot] = products
        self._products[1, slot, : self.count] = products[1]

    def times(self, gradient: Doubles) -> Doubles:
        """Return the estimate times a vector."""
        if not self.count:
            return gradient
        pairs, latest = self._pairs[: self.count], (self.count - 1) % _PAIRS
        upper, changes = self._products[:, : self.count, : self.count]
        scale, inverse = upper[latest, latest] / changes[latest, latest], np.linalg.inv(upper)
        along_steps, along_changes = np.einsum("pki,i->kp", pairs, gradient)
        inner = inverse @ along_steps
        outer = (upper.diagonal() * inner + scale * (changes @ inner - along_changes)) @ inverse
        product: Doubles = np.einsum("kp,pki->i", [outer, -scale * inner], pairs)
        product += scale * gradient
        return product


class _Descent:
    """The latest parameters that were evaluated, with their loss and gradient."""

    def __init__(self, epochs: Epochs) -> None:
        self._epochs, self.evaluations = epochs, 1
        self.parameters: Doubles = epochs.net.parameters.astype(np.float64)
        self.loss, gradient = epochs.loss_and_gradient()
        self.gradient: Doubles = gradient.astype(np.float64)
        self._too_far = 2 * abs(self.loss) + 1

    def move_to(self, parameters: Doubles) -> None:
        self.parameters, self.evaluations = parameters, self.evaluations + 1
        bounded = parameters.clip(-checks.FLOAT32_MAX, checks.FLOAT32_MAX)
        self._epochs.driver.state.write("weights", bounded.astype(np.float32))
        try:
            self.loss, gradient = self._epochs.loss_and_gradient()
            self.gradient = gradient.astype(np.float64)
        except DivergenceError:  # the line search will turn back
            self.loss, self.gradient = self._too_far, np.zeros_like(parameters)

    def advance(self, hessian: InverseHessian, is_first: bool) -> bool:
        """Take a step, if the line search finds one."""
        origin, gradient = self.parameters, self.gradient
        direction = -hessian.times(gradient)
        start = Point(0, self.loss, _dot(gradient, direction))

        def evaluate(step: float) -> Point:
            self.move_to(origin + step * direction)
            return Point(step, self.loss, _dot(self.gradient, direction))

        found = None
        if start.slope < 0:
            found = search(evaluate, start, (-start.slope) ** -0.5 if is_first else 1)
        if not found:
            self.move_to(origin)
        elif found.step and found.slope - start.slope > _EPSILON * -start.slope:  # it curves up
            hessian.add(self.parameters - origin, self.gradient - gradient)
        return bool(found)


def minimise(
    epochs: Epochs, max_iter: int, max_fun: int, tol: float, verbose: bool
) -> tuple[int, float]:
    """Leave the network at the lowest loss that L-BFGS finds. Return the iterations and it."""
    descent, hessian = _Descent(epochs), InverseHessian(epochs.net.parameter_count)
    iterations = 0
    while abs(descent.gradient).max() > tol:
        before = descent.loss
        if not descent.advance(hessian, iterations == 0):
            if not hessian.count:  # nothing is lower, which is how float32 converges
                break
            hessian.count = 0
            continue
        iterations += 1
        if verbose:
            print(f"L-BFGS, loss = {descent.loss:.8f}")
        if iterations >= max_iter or descent.evaluations > max_fun:
            warnings.warn(
                f"lbfgs failed to converge after {iterations} iterations. Raise max_iter or "
                "max_fun, or scale the data.",
                ConvergenceWarning,
                stacklevel=4,
            )
            break
        if before - descent.loss <= _MIN_GAIN * max(abs(before), abs(descent.loss), 1):
            break
    return iterations, descent.loss
