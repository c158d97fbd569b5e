"""The parameters that the classifier and the regressor share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from sklearn.base import BaseEstimator

from scarecrow._base import checks, devices
from scarecrow.estimators.options import RandomState
from scarecrow.model.perceptrons import ACTIVATION_LAYERS
from scarecrow.training.optimizers import SOAP_FREQUENCY


class Positional(BaseEstimator):
    """The two that each estimator declares for itself, since their positions differ."""

    hidden_layer_sizes: int | Iterable[int]
    activation: str


@dataclass(eq=False, repr=False, kw_only=True)
class Settings(Positional):
    """Those up to `max_fun` are scikit-learn's."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: RandomState = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int | float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    n_jobs: int | None = None
    device: str = "cpu"
    precision: str = "float32"

    def _check_settings(self) -> None:
        for name, options in (
            ("activation", ACTIVATION_LAYERS),
            ("solver", ("lbfgs", "sgd", "adam", "soap")),
            ("learning_rate", ("constant", "invscaling", "adaptive")),
            ("device", devices.NAMES),
        ):
            checks.choice(name, getattr(self, name), options)
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"):
            checks.flag(name, getattr(self, name))
        for name in ("validation_fraction", "beta_1", "beta_2", "dropout"):
            checks.real(name, getattr(self, name), at_least=0, below=1)
        for name in ("alpha", "power_t", "tol"):
            checks.real(name, getattr(self, name), at_least=0)
        for name in ("learning_rate_init", "epsilon"):
            checks.real(name, getattr(self, name), above=0)
        checks.allows_bfloat16(self.precision)
        checks.real("momentum", self.momentum, at_least=0, at_most=1)
        checks.integer("max_iter", self.max_iter, 1)
        checks.integer("max_fun", self.max_fun, 1)
        if self.batch_size != "auto":
            checks.integer('batch_size, if it is not "auto",', self.batch_size, 1)
        if self.n_iter_no_change != math.inf:
            checks.integer("n_iter_no_change", self.n_iter_no_change, 1)
        if self.dropout and self.solver == "lbfgs":
            raise ValueError('L-BFGS needs a steady loss, so dropout needs solver="adam" or "sgd".')

    def _hidden_widths(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        return [
            checks.integer("Each of hidden_layer_sizes", size, 1, checks.MAX_WIDTH)
            for size in (sizes if isinstance(sizes, Iterable) else [sizes])
        ]

    def _optimizer(self) -> tuple[str, dict[str, float]]:
        if self.solver == "sgd":
            return "nesterov" if self.nesterovs_momentum else "momentum", {"beta1": self.momentum}
        return self.solver, {
            "beta1": self.beta_1,
            "beta2": self.beta_2,
            "frequency": SOAP_FREQUENCY,
            "epsilon": max(self.epsilon, checks.FLOAT32_TINY),
            "early_epsilon": True,
        }


def is_stochastic(model: Settings) -> bool:
    """Return True, or raise the error that hides `partial_fit`."""
    if model.solver == "lbfgs":
        raise AttributeError('partial_fit needs solver="adam" or "sgd".')
    return True
