"""Batch normalisation, and folding it into the layer before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, as_parameters
from scarecrow.layers.base import Layer
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.parameter_layer import Shapes
from scarecrow.layers.residual import ResidualLayer
from scarecrow.layers.unitwise import NormalisingLayer


class BatchNormLayer(NormalisingLayer):
    """Gives each unit mean 0 and variance 1 over a batch, then applies `weights` and `bias`.

    Its arithmetic is that of PyTorch's `BatchNorm1d`. The running statistics take the batch's place
    in prediction, in a batch of one row, and while the layer is frozen.

    Args:
        momentum: How far each batch moves the running statistics.
    """

    __slots__ = ("_momentum",)

    def __init__(
        self,
        size: int | None = None,
        *,
        epsilon: float = 1e-5,
        momentum: float = 0.1,
        frozen: bool = False,
        rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None:
        self._momentum = checks.real("momentum", momentum, at_least=0, at_most=1)
        super().__init__(
            size, epsilon=epsilon, frozen=frozen, rate_factor=rate_factor, decay_factor=decay_factor
        )

    @property
    def running_mean(self) -> Floats:
        """A read-only snapshot [size]. Assign an array to change it."""
        return np.asarray(self._read("statistics")[0])

    @running_mean.setter
    def running_mean(self, values: ArrayLike) -> None:
        mean = as_parameters(values, self.running_mean.shape, "running_mean")
        self._write("statistics", [mean, self.running_variance])

    @property
    def running_variance(self) -> Floats:
        """A read-only snapshot [size]. Assign an array to change it."""
        return np.asarray(self._read("statistics")[1])

    @running_variance.setter
    def running_variance(self, values: ArrayLike) -> None:
        variance = as_parameters(values, self.running_mean.shape, "running_variance")
        if (variance < 0).any():
            raise ValueError("running_variance cannot be negative.")
        self._write("statistics", [self.running_mean, variance])

    def _stored_shapes(self) -> Shapes:
        return (shapes := self._shapes()) | {"statistics": (2, *shapes["weights"])}

    def _initial(self, name: str, random: np.random.Generator) -> Floats:
        if name != "statistics":
            return super()._initial(name, random)
        ones = np.ones(self._shapes()["weights"], np.float32)
        return np.array([0 * ones, ones])  # the mean and the variance

    def _folded_into(self, dense: DenseLayer) -> DenseLayer:
        """Return one dense layer that predicts as that one and then this one do."""
        both, factors = DenseLayer(**dense._settings() | {"bias": True}), self._factors()
        centred = (0 if dense.bias is None else dense.bias) - self.running_mean.astype(np.float64)
        both.weights, both.bias = dense.weights * factors, centred * factors + self._read("bias")
        return both

    def _factors(self) -> Doubles:
        """Return what prediction multiplies each unit by, once its mean is subtracted."""
        return np.asarray(
            self.weights / np.sqrt(self.running_variance.astype(np.float64) + self._epsilon)
        )

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"momentum": self._momentum}

    def _describe(self, blueprint: Blueprint) -> None:
        self._append(blueprint, "batch_norm", self._momentum)


def folded(layers: Sequence[Layer]) -> list[Layer]:
    """Return copies that predict alike, with batch norms folded into the dense layers before."""
    result: list[Layer] = []
    for layer in layers:
        if isinstance(layer, BatchNormLayer) and result and isinstance(result[-1], DenseLayer):
            result[-1] = layer._folded_into(result[-1])
        elif isinstance(layer, ResidualLayer):
            result.append(ResidualLayer(folded(layer.layers)))
        else:
            result.append(layer.copy())
    return result
