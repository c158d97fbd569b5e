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
        """Likewise."""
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
        return np.array([np.zeros_like(ones := self.draw_weights(random)), ones])

    def _factors(self) -> Doubles:
        """Return what prediction multiplies each unit by, once its mean is subtracted."""
        return np.asarray(
            self.weights / np.sqrt(self.running_variance.astype(np.float64) + self._epsilon)
        )

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"momentum": self._momentum}

    def _describe(self, blueprint: Blueprint) -> None:
        floats = [self._epsilon, self._momentum]
        blueprint.append("batch_norm", self, 2 * blueprint.width, has_bias=True, floats=floats)


def folded(layers: Sequence[Layer]) -> list[Layer]:
    """Return copies that predict alike, with batch norms folded into the dense layers before."""
    result: list[Layer] = []
    for layer in layers:
        if (
            isinstance(layer, BatchNormLayer)
            and result
            and isinstance(dense := result[-1], DenseLayer)
        ):
            result[-1] = both = DenseLayer(**dense._settings() | {"bias": True})
            factors, bias = layer._factors(), 0 if dense.bias is None else dense.bias
            both.weights = dense.weights * factors
            both.bias = (bias - layer.running_mean.astype(np.float64)) * factors + layer._read(
                "bias"
            )
        elif isinstance(layer, ResidualLayer):
            result.append(ResidualLayer(folded(layer.layers)))
        else:
            result.append(layer.copy())
    return result
