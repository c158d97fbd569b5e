"""The fully connected layer and its initialisers."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Floats
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.parameter_layer import ParameterLayer, Shapes

# A weight's variance is 2 / (a * inputs + b * neurons).
_FANS = {"glorot": (1, 1), "he": (1, 0), "lecun": (2, 0)}
INITIALISERS = tuple(f"{family}_{shape}" for family in _FANS for shape in ("normal", "uniform"))


class DenseLayer(ParameterLayer):
    """`x @ weights + bias`, with weights [inputs, neurons] and bias [neurons].

    Args:
        inputs: How many values the layer takes.
        neurons: How many it gives.
        initialiser: "glorot", "he" or "lecun", followed by "_uniform" or "_normal". The normal
            ones are not truncated, as in PyTorch and unlike Keras. Biases start at zero.
        bias: Whether there is a bias.
        sparse: Whether a step updates only the weights of the inputs that are not zero throughout
            its batch, as PyTorch's `SparseAdam` would. It suits a first layer on sparse inputs.
        frozen: Whether training leaves the layer as it is.
        rate_factor: Multiplies the trainer's rate for this layer.
        decay_factor: Multiplies its penalties and weight decay.

    The weights are drawn from the seed of the network that takes the layer in, unless they have
    been set or used before that.
    """

    __slots__ = ("_has_bias", "_initialiser", "_inputs", "_neurons", "_sparse")

    def __init__(
        self,
        inputs: int,
        neurons: int,
        *,
        initialiser: str = "glorot_uniform",
        bias: bool = True,
        sparse: bool = False,
        frozen: bool = False,
        rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None:
        self._inputs = checks.integer("inputs", inputs, 1, checks.MAX_INPUTS)
        self._neurons = checks.integer("neurons", neurons, 1, checks.MAX_WIDTH)
        checks.integer(
            "The number of weights", self._inputs * self._neurons, 1, checks.MAX_PARAMETERS
        )
        self._initialiser = checks.choice("initialiser", initialiser, INITIALISERS)
        self._has_bias = checks.flag("bias", bias)
        self._sparse = checks.flag("sparse", sparse)
        super().__init__(frozen, rate_factor, decay_factor)

    @classmethod
    def random(cls, inputs: int, neurons: int, seed: int | None = None) -> Self:
        """Return a layer whose weights and biases are drawn from N(0, 1)."""
        layer = cls(inputs, neurons)
        random = np.random.default_rng(checks.optional_seed(seed))
        for name, shape in layer._shapes().items():
            layer._write(name, random.standard_normal(shape))
        return layer

    @classmethod
    def uniform(cls, value: float, inputs: int, neurons: int) -> Self:
        """Return a layer whose weights and biases all equal `value`."""
        layer = cls(inputs, neurons)
        for name, shape in layer._shapes().items():
            layer._write(name, np.full(shape, checks.real("value", value), np.float32))
        return layer

    @property
    def input_count(self) -> int:
        return self._inputs

    @property
    def output_count(self) -> int:
        return self._neurons

    def _shapes(self) -> Shapes:
        weights: Shapes = {"weights": (self._inputs, self._neurons)}
        return weights | {"bias": (self._neurons,)} if self._has_bias else weights

    def draw_weights(self, random: np.random.Generator) -> Floats:
        family, distribution = self._initialiser.split("_")
        per_input, per_neuron = _FANS[family]
        deviation = math.sqrt(2 / (per_input * self._inputs + per_neuron * self._neurons))
        shape = (self._inputs, self._neurons)
        if distribution == "normal":
            weights = random.standard_normal(shape, np.float32)
        else:
            weights = random.random(shape, np.float32)
            weights -= 0.5
            deviation *= math.sqrt(12)
        weights *= deviation
        return weights

    def _settings(self) -> dict[str, Any]:
        return {
            "inputs": self._inputs,
            "neurons": self._neurons,
            "initialiser": self._initialiser,
            "bias": self._has_bias,
            "sparse": self._sparse,
        } | super()._settings()

    def _describe(self, blueprint: Blueprint) -> None:
        blueprint.append(
            "dense",
            self,
            self.parameter_count,
            width=self._neurons,
            has_bias=self._has_bias,
            sparse_updates=self._sparse,
        )
