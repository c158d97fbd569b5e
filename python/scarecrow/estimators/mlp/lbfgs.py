"""L-BFGS, by SciPy, on the engine's loss and gradient."""

import warnings

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from scarecrow._base.arrays import Doubles
from scarecrow._base.errors import DivergenceError
from scarecrow.estimators.mlp.epochs import Epochs


def minimise(
    epochs: Epochs, max_iter: int, max_fun: int, tol: float, verbose: bool
) -> tuple[int, float]:
    """Leave the network at the lowest loss that L-BFGS finds. Return the iterations and it."""
    start = epochs.net.parameters.astype(np.float64)
    first_loss, _ = epochs.loss_and_gradient()

    def place(parameters: Doubles) -> None:
        epochs.net.parameters = np.clip(parameters, -3e38, 3e38).astype(np.float32)

    def evaluate(parameters: Doubles) -> tuple[float, Doubles]:
        place(parameters)
        try:
            return epochs.loss_and_gradient()
        except DivergenceError:  # the line search has gone too far, and will turn back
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
