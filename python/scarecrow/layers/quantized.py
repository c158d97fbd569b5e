"""A dense layer in int8, for prediction."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Floats, as_parameters, read_only
from scarecrow._base.versions import Versioned
from scarecrow.layers.base import Layer
from scarecrow.layers.blueprint import Blueprint

MAX_WEIGHT = MAX_INPUT = 127
MAX_INPUTS = 2**31 // (MAX_WEIGHT * MAX_INPUT)  # so that a sum fits 32 bits
MAX_ZERO_POINT = 2**21  # the engine rounds by adding 1.5 * 2^23 to it


class Quantization(NamedTuple):
    """`clip(round(x * factors) + zero_points, 0, 127) @ weights * scales + bias`."""

    weights: NDArray[np.int8]
    scales: Floats
    bias: Floats
    factors: Floats
    zero_points: Floats


class QuantizedDenseLayer(Layer, Versioned):
    """What `quantize` puts in place of a `DenseLayer`. It cannot be trained."""

    __slots__ = ("_inputs", "_neurons", "_quantization")

    def __init__(self, inputs: int, neurons: int) -> None:
        self._inputs = checks.integer("inputs", inputs, 1, MAX_INPUTS)
        self._neurons = checks.integer("neurons", neurons, 1, checks.MAX_WIDTH)

    @property
    def quantization(self) -> Quantization:
        """Its read-only arrays: `weights` [inputs, neurons] in int8, `scales` and `bias` for each
        neuron, and `factors` and `zero_points` for each input."""
        if not hasattr(self, "_quantization"):
            raise ValueError(f"{self!r} has no weights. Make it with sc.quantize.")
        return self._quantization

    def _fill(self, given: Quantization) -> Self:
        weights, shape = np.array(given.weights, order="C"), (self._inputs, self._neurons)
        if weights.dtype != np.int8 or weights.shape != shape or weights.min() < -MAX_WEIGHT:
            raise ValueError(f"weights must be int8 from -127 to 127, of shape {shape}.")
        sizes = (self._neurons,) * 2 + (self._inputs,) * 2
        named = zip(given._fields[1:], given[1:], sizes, strict=True)
        vectors = [read_only(as_parameters(each, (size,), name)) for name, each, size in named]
        if (vectors[-1] % 1).any() or abs(vectors[-1]).max() > MAX_ZERO_POINT:
            raise ValueError(f"zero_points must be whole numbers within {MAX_ZERO_POINT:,} of 0.")
        weights.flags.writeable = False
        self._quantization: Quantization = Quantization(weights, *vectors)
        return self

    @property
    def input_count(self) -> int:
        return self._inputs

    @property
    def output_count(self) -> int:
        return self._neurons

    @property
    def weight_count(self) -> int:
        return self._inputs * self._neurons

    @property
    def parameter_count(self) -> int:
        return self.weight_count + self._neurons

    def copy(self) -> Self:
        twin = super().copy()
        twin._quantization = self.quantization
        return twin

    def _settings(self) -> dict[str, Any]:
        return {"inputs": self._inputs, "neurons": self._neurons}

    def _describe(self, blueprint: Blueprint) -> None:
        blueprint.append("dense", width=self._neurons, quantized=True)
        blueprint.quantized.append(self)

    def _to_pickle(self) -> dict[str, Any]:
        return {"settings": self._settings(), "values": self.quantization._asdict()}

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        type(self).__init__(self, **state["settings"])
        self._fill(Quantization(**state["values"]))
