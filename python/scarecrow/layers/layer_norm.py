"""Layer normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from scarecrow import _core, checks
from scarecrow.arrays import Floats
from scarecrow.layers.base import optional_size
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.parameters import ParameterLayer, Shapes


class LayerNormLayer(ParameterLayer):
    """Gives each row mean 0 and variance 1, then multiplies by `weights` and adds `bias`.

    Both are [size], and start at 1 and 0. Without a size, the layer takes its network's.
    """

    __slots__ = ("_epsilon", "_size")

    def __init__(
        self,
        size: int | None = None,
        *,
        epsilon: float = 1e-5,
        frozen: bool = False,
        rate_factor: float = 1.0,
    ) -> None:
        self._size = optional_size(size)
        self._epsilon = checks.real("epsilon", epsilon, at_least=checks.FLOAT32_TINY)
        super().__init__(frozen, rate_factor)

    @property
    def input_count(self) -> int | None:
        return self._size

    def _shapes(self) -> Shapes:
        if self._size is None:
            raise ValueError("This LayerNormLayer has no size yet. Give it one, or a network.")
        return {"weights": (self._size,), "bias": (self._size,)}

    def _initial_weights(self, random: np.random.Generator) -> Floats:
        return np.ones(self._shapes()["weights"], np.float32)

    def _adopt_width(self, width: int) -> None:
        self._size = width

    def _settings(self) -> dict[str, Any]:
        return {
            "size": self._size,
            "epsilon": self._epsilon,
            "frozen": self.frozen,
            "rate_factor": self.rate_factor,
        }

    def _describe(self, blueprint: Blueprint) -> None:
        width = blueprint.width
        spec = _core.LayerSpec(_core.Kind.layer_norm, width, has_bias=True, epsilon=self._epsilon)
        blueprint.append(spec, self, 2 * width)
