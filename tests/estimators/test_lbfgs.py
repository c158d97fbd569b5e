"""Our L-BFGS against SciPy's, on functions whose line searches meet every case."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from scarecrow.estimators.mlp import lbfgs

pytestmark = pytest.mark.filterwarnings("ignore:lbfgs failed")
FUNCTIONS = {
    "rosenbrock": lambda x: (optimize.rosen(x), optimize.rosen_der(x)),
    "far and flat": lambda x: (np.logaddexp(x - 90, 90 - x).sum(), np.tanh(x - 90)),
    "narrow": lambda x: (
        np.exp(30 * x - 60).sum() + (x**2).sum(),
        30 * np.exp(30 * x - 60) + 2 * x,
    ),
    "wavy": lambda x: ((x**2 / 9 + np.sin(7 * x)).sum(), x / 4.5 + 7 * np.cos(7 * x)),
}


class Problem:
    """What `minimise` needs of a network and its rows."""

    def __init__(self, function, start):
        self.function = function
        self.net = SimpleNamespace(parameters=start, parameter_count=len(start))
        self.driver = SimpleNamespace(state=self)

    def write(self, _, parameters):
        self.net.parameters = parameters

    def loss_and_gradient(self):
        return self.function(self.net.parameters.astype(np.float64))


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("seed", range(8))
def test_the_steps_are_scipys(name, seed):
    start = np.random.default_rng(seed).uniform(-1.5, 1.5, 1 + seed % 4 * 3 + 1).astype(np.float32)
    steps = 14 if name == "rosenbrock" else 3  # past the memory, and before rounding tells
    problem = Problem(FUNCTIONS[name], start)
    _, loss = lbfgs.minimise(problem, steps, 999, 1e-9, False)
    theirs = optimize.minimize(
        FUNCTIONS[name],
        start.astype(float),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": steps},
    )
    assert loss == pytest.approx(theirs.fun, rel=2e-3, abs=1e-4)
    assert_allclose(problem.net.parameters, theirs.x, atol=5e-3)
