"""A perceptron's weights, which are plain arrays that a user may read and replace."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from scarecrow._base.arrays import Floats
from scarecrow.estimators.mlp.epochs import dense_parts
from scarecrow.estimators.mlp.settings import Settings
from scarecrow.estimators.options import threads_of
from scarecrow.layers.dense import DenseLayer
from scarecrow.model.network import Sequential
from scarecrow.model.perceptrons import perceptron_layers

INPUT_FORMS: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}


class Weights(Settings):
    """Holds `coefs_` and `intercepts_`. A network is made from them whenever one is needed."""

    coefs_: list[NDArray[Any]]
    intercepts_: list[NDArray[Any]]

    def _draw_weights(
        self, widths: list[int], random: np.random.RandomState, dtype: DTypeLike
    ) -> None:
        """Draw as scikit-learn does, so that a seed gives the same start."""
        gain = 2 if self.activation in ("logistic", "sigmoid") else 6
        coefs, intercepts = [], []
        for shape in pairwise(widths):
            DenseLayer(*shape)  # refuses a layer past the limits
            bound = math.sqrt(gain / sum(shape))
            coefs.append(random.uniform(-bound, bound, shape).astype(dtype))
            intercepts.append(random.uniform(-bound, bound, shape[1]).astype(dtype))
        self.coefs_, self.intercepts_ = coefs, intercepts

    def _network(self) -> Sequential:
        """Return the network up to its last dense layer."""
        return Sequential(perceptron_layers(self))

    def _take_weights(self, parameters: Floats, dtype: DTypeLike) -> None:
        flat = parameters.astype(dtype)
        coefs, intercepts = [], []
        for inputs, neurons in map(np.shape, self.coefs_):
            size = inputs * neurons
            coefs.append(flat[:size].reshape(inputs, neurons))
            intercepts.append(flat[size : size + neurons])
            flat = flat[size + neurons :]
        self.coefs_, self.intercepts_ = coefs, intercepts

    def _apply(self, net: Sequential, x: Any, device: str = "cpu") -> Floats:
        parts = (
            (part for _, part in dense_parts(x, np.arange(x.shape[0])))
            if sparse.issparse(x)
            else [x]
        )
        threads = threads_of(self.n_jobs)
        return np.concatenate([net.predict(part, threads=threads, device=device) for part in parts])

    def _logits(self, X: Any) -> NDArray[Any]:
        """Return the last dense layer's outputs, in the type that scikit-learn would."""
        check_is_fitted(self, "coefs_")
        x = validate_data(self, X, reset=False, **INPUT_FORMS)
        dtype = np.result_type(x.dtype, np.asarray(self.coefs_[0]).dtype)
        return self._apply(self._network(), x, self.device).astype(dtype, copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
