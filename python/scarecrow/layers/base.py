"""What all layers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow._base.arrays import Floats, as_inputs, as_numbers
from scarecrow.layers.blueprint import Blueprint

# The library's concrete layers, by the names that saved files give them.
LAYERS: dict[str, type["Layer"]] = {}


class Layer(ABC):
    """One stage of a network."""

    # Slots, so that a misspelt setting such as `layer.trainable = False` raises.
    __slots__ = ("_frozen",)
    _frozen: bool

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract and cls.__module__.startswith("scarecrow.layers."):
            LAYERS[cls.__name__] = cls

    @property
    @abstractmethod
    def input_count(self) -> int | None:
        """How many values the layer takes, or None if it takes any number."""

    @property
    def output_count(self) -> int | None:
        """How many values the layer gives, or None if it gives as many as it takes."""
        return self.input_count

    @property
    def weight_count(self) -> int:
        """How many weights the layer has, biases aside."""
        return 0

    @property
    def parameter_count(self) -> int:
        """How many weights and biases the layer has."""
        return 0

    @property
    def frozen(self) -> bool:
        """Whether training leaves this layer as it is. It changes nothing without parameters."""
        return getattr(self, "_frozen", False)

    @frozen.setter
    def frozen(self, value: bool) -> None:
        self._frozen = checks.flag("frozen", value)
        self._send_settings()

    def _send_settings(self) -> None:  # noqa: B027
        """Pass a changed setting on to whatever it applies to."""

    def output(self, x: ArrayLike) -> Floats:
        """Apply the layer to one row [inputs], or to rows [rows, inputs]. Dropout does nothing."""
        array = as_numbers(x, "inputs")
        rows = np.atleast_2d(array)
        blueprint = Blueprint([self.copy()], self.input_count or rows.shape[-1])
        engine = blueprint.build(None)
        outputs = engine.predict(as_inputs(rows, blueprint.inputs), 0, False)
        assert outputs is not None
        return outputs[0] if array.ndim < 2 else outputs

    def copy(self) -> Self:
        """Return a layer with the same settings and weights that belongs to no network."""
        return type(self)(**self._settings())

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Return the constructor's arguments."""

    @abstractmethod
    def _describe(self, blueprint: Blueprint) -> None:
        """Append the engine's description of this layer."""

    def __repr__(self) -> str:
        import inspect

        defaults = inspect.signature(type(self)).parameters
        shown = [
            f"{name}={value!r}"
            if defaults[name].kind is defaults[name].KEYWORD_ONLY
            else repr(value)
            for name, value in self._settings().items()
            if value != defaults[name].default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def as_layers(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    """Return the layers as a tuple, if there are some and all are layers."""
    listed = tuple(checks.as_list("layers", layers))
    if not listed:
        raise ValueError("The list of layers is empty.")
    for position, layer in enumerate(listed):
        if not isinstance(layer, Layer):
            hint = " Add () to make one." if isinstance(layer, type) else ""
            raise TypeError(f"Item {position} of the list is {layer!r:.60}, not a layer.{hint}")
    return listed


def optional_size(size: int | None) -> int | None:
    """Return a layer's size, checked, or None if it is left to the network."""
    return None if size is None else checks.integer("size", size, 1, checks.MAX_WIDTH)
