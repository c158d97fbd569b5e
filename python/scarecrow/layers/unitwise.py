"""The layers that learn one weight for each unit."""

from __future__ import annotations

from typing import Any

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Floats
from scarecrow.layers.activations import ACTIVATIONS, ActivationLayer
from scarecrow.layers.base import optional_size
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.parameter_layer import ParameterLayer, Shapes


class UnitwiseLayer(ParameterLayer, abstract=True):
    """Its `weights` are [size], and start at 1. Without a size, it takes its network's."""

    __slots__ = ("_size",)

    def __init__(
        self,
        size: int | None = None,
        *,
        frozen: bool = False,
        rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None:
        self._size = optional_size(size)
        super().__init__(frozen, rate_factor, decay_factor)

    @property
    def input_count(self) -> int | None:
        return self._size

    def _shapes(self) -> Shapes:
        if self._size is None:
            raise ValueError(
                f"This {type(self).__name__} has no size yet. Give it one, or a network."
            )
        return {"weights": (self._size,)}

    def draw_weights(self, random: np.random.Generator) -> Floats:
        return np.ones(self._shapes()["weights"], np.float32)

    def _adopt_width(self, width: int) -> None:
        self._size = width

    def _settings(self) -> dict[str, Any]:
        return {"size": self._size} | super()._settings()


class ScaleLayer(UnitwiseLayer):
    """`x * weights`, where `weights` is [size] and starts at 1.

    As a first layer with a high `rate_factor`, it learns which inputs matter.
    """

    __slots__ = ()

    def _describe(self, blueprint: Blueprint) -> None:
        blueprint.append("scale", self, blueprint.width)


class LearnedActivationLayer(UnitwiseLayer):
    """`x + weights * (f(x) - x)`: each unit learns how much of an activation it wants.

    `activation` names f, as in `sc.mlp`. `weights` is [size], and starts at 1.
    """

    __slots__ = ("_activation",)

    def __init__(
        self,
        size: int | None = None,
        *,
        activation: str = "relu",
        frozen: bool = False,
        rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None:
        names = [name for name in ACTIVATIONS if name != "softmax"]
        self._activation = checks.choice("activation", activation, names)
        super().__init__(size, frozen=frozen, rate_factor=rate_factor, decay_factor=decay_factor)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"activation": self._activation}

    def _function(self) -> ActivationLayer:
        return ACTIVATIONS[self._activation]()

    def _describe(self, blueprint: Blueprint) -> None:
        name, floats = self._activation, [self._function()._parameter]
        blueprint.append(
            "learned_activation", self, blueprint.width, activation=name, floats=floats
        )


class NormalisingLayer(UnitwiseLayer, abstract=True):
    """What layer norm and batch norm share: a `bias`, and an `epsilon` added to the variance."""

    __slots__ = ("_epsilon",)

    def __init__(
        self,
        size: int | None = None,
        *,
        epsilon: float = 1e-5,
        frozen: bool = False,
        rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None:
        self._epsilon = checks.real("epsilon", epsilon, at_least=checks.FLOAT32_TINY)
        super().__init__(size, frozen=frozen, rate_factor=rate_factor, decay_factor=decay_factor)

    def _shapes(self) -> Shapes:
        shapes = super()._shapes()
        return shapes | {"bias": shapes["weights"]}

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"epsilon": self._epsilon}

    def _append(self, blueprint: Blueprint, operation: str, *more: float) -> None:
        floats = [self._epsilon, *more]
        blueprint.append(operation, self, 2 * blueprint.width, has_bias=True, floats=floats)


class LayerNormLayer(NormalisingLayer):
    """Gives each row mean 0 and variance 1, then multiplies by `weights` and adds `bias`.

    Both are [size], and start at 1 and 0. Without a size, the layer takes its network's.
    """

    __slots__ = ()

    def _describe(self, blueprint: Blueprint) -> None:
        self._append(blueprint, "layer_norm")
