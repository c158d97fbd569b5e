"""A perceptron's weights, and its outputs for inputs in any form."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from scarecrow._base.arrays import column_names
from scarecrow._base.sparse import is_sparse
from scarecrow._base.system import threads_of
from scarecrow.estimators.mlp.parameters import SIDES, Parameters, Side
from scarecrow.estimators.mlp.settings import Settings
from scarecrow.layers.dense import DenseLayer
from scarecrow.model.network import Sequential

# The engine finds the values that are not finite, and names their place.
INPUT_FORMS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": (np.float64, np.float32),
    "ensure_all_finite": False,
}


def _arrays(name: str, doc: str) -> Any:
    side = SIDES.index(name)

    def get(self: Weights) -> Any:
        if name not in vars(self):
            raise AttributeError(f"The model has no {name} until it is fitted.")
        return self._parameters.lend()[side]

    def put(self: Weights, arrays: Any) -> None:
        self._parameters.lend()[side] = arrays
        self.__dict__[name] = Side(self._parameters, side)

    return property(get, put, lambda self: vars(self).pop(name), doc)


class Weights(Settings):
    """Has `coefs_` and `intercepts_`, and the network that they stand for."""

    coefs_ = _arrays("coefs_", "Each layer's weights, [inputs, neurons].")
    intercepts_ = _arrays("intercepts_", "Each layer's biases.")

    @cached_property
    def _parameters(self) -> Parameters:
        return Parameters()

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in vars(self)

    def _draw_weights(
        self, widths: list[int], random: np.random.RandomState, dtype: DTypeLike
    ) -> None:
        """Draw as scikit-learn does, so that a seed gives the same start."""
        gain = 2 if self.activation in ("logistic", "sigmoid") else 6
        coefs, intercepts = [], []
        for shape in pairwise(widths):
            DenseLayer(*shape)  # refuses a layer past the limits
            bound = math.sqrt(gain / sum(shape))
            coefs.append(random.uniform(-bound, bound, shape).astype(dtype, copy=False))
            intercepts.append(random.uniform(-bound, bound, shape[1]).astype(dtype, copy=False))
        self.coefs_, self.intercepts_ = coefs, intercepts

    def _network(self) -> Sequential:
        return self._parameters.network(self.activation, self.dropout)

    def _as_it_is(self, X: Any) -> Any:
        """Return the values of `X` if they already are what `validate_data` makes, and else None.

        That takes many times as long as a row's prediction, even when it has nothing to do.
        """
        names = vars(self).get("feature_names_in_")
        if names is None:
            values = X if type(X) is np.ndarray or (is_sparse(X) and X.format == "csr") else None
        else:
            values = X.to_numpy() if hasattr(X, "iloc") and column_names(X) == (*names,) else None
        if values is None or values.dtype not in INPUT_FORMS["dtype"]:
            return None
        shape = values.shape
        return values if shape[1:] == (vars(self).get("n_features_in_"),) and shape[0] else None

    def _logits(self, X: Any) -> NDArray[Any]:
        """Return the last dense layer's outputs, in the type that scikit-learn would."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if (x := self._as_it_is(X)) is None:
            x = validate_data(self, X, reset=False, **INPUT_FORMS)
        logits = self._network().predict(
            x, threads=threads_of(self.n_jobs), device=self.device, precision=self.precision
        )
        return logits.astype(np.promote_types(x.dtype, self._parameters.dtype), copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
