"""The perceptron for numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from scarecrow._base import checks
from scarecrow._base.arrays import Floats, Matrix, as_numbers
from scarecrow.estimators.mlp.epochs import Criterion, Examples
from scarecrow.estimators.mlp.fitting import Perceptron
from scarecrow.estimators.mlp.settings import is_stochastic
from scarecrow.model import losses

_LOSSES = {
    "squared_error": losses.MeanSquaredLoss,
    "poisson": losses.PoissonLoss,
    "absolute_error": losses.MeanAbsoluteLoss,
    "huber": losses.HuberLoss,
}


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, Perceptron):
    """scikit-learn's `MLPRegressor`, with the same parameters, methods and attributes.

    `activation`, `solver`, `dropout`, `n_jobs`, `device` and `precision` are as in `MLPClassifier`.

    Args:
        loss: "squared_error" or "poisson", and also "absolute_error", "huber", an
            `sc.HuberLoss(delta)` or an `sc.QuantileLoss(quantile)`.
    """

    loss: str | losses.HuberLoss | losses.QuantileLoss = "squared_error"
    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str = "relu"

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take one epoch over some rows."""
        return self._fit((X, y, sample_weight), None, incremental=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return [rows] for one target, or [rows, targets]."""
        predictions = self._link(self._logits(X))
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def _link(self, logits: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return np.exp(logits) if self.out_activation_ == "exp" else logits

    def _learn_targets(self, y: NDArray[Any], fresh: bool, incremental: bool) -> None:
        if fresh:
            self.n_outputs_ = y.shape[1] if y.ndim == 2 else 1
        self.out_activation_ = "exp" if self._criterion().loss.name == "poisson" else "identity"

    def _targets(self, y: NDArray[Any], name: str) -> Matrix:
        targets = as_numbers(y, name).reshape(len(y), -1)
        if targets.shape[1] != self.n_outputs_:
            raise ValueError(
                f"{name} has {checks.plural(targets.shape[1], 'column')}, but the model has "
                f"{checks.plural(self.n_outputs_, 'output')}."
            )
        return targets

    def _criterion(self) -> Criterion:
        loss: object = self.loss
        if not isinstance(loss, losses.HuberLoss | losses.QuantileLoss):
            loss = _LOSSES[checks.choice("loss", loss, _LOSSES)]()
        assert isinstance(loss, losses.Loss)
        outputs = self.n_outputs_
        return Criterion(
            loss,
            outputs,
            0.5 if loss.name == "mse" else 1,
            1 if loss.name == "poisson" else 1 / outputs,
        )

    def _validation_score(self, logits: Floats, examples: Examples) -> float:
        predictions = self._link(logits.astype(np.float64))
        if not np.isfinite(predictions).all():
            return -math.inf
        return float(r2_score(examples.y, predictions, sample_weight=examples.weights))
