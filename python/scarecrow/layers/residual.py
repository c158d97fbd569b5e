"""The skip connection."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow._base.arrays import Floats
from scarecrow.layers.base import Layer, as_layers
from scarecrow.layers.blueprint import Blueprint, first_width
from scarecrow.layers.parameter_layer import ParameterLayer


class ResidualLayer(Layer):
    """`x + f(x)`, where f is a list of layers that gives as many values as it takes."""

    __slots__ = ("_layers", "_nesting")

    def __init__(self, layers: Iterable[Layer]) -> None:
        self._layers = as_layers(layers)
        inner = [layer._nesting for layer in self._layers if isinstance(layer, ResidualLayer)]
        self._nesting: int = checks.integer(
            "The nesting of residual layers", 1 + max(inner, default=0), 1, checks.MAX_NESTING
        )

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers that the connection skips."""
        return self._layers

    @property
    def input_count(self) -> int | None:
        return first_width(self._layers)

    @property
    def weight_count(self) -> int:
        return sum(layer.weight_count for layer in self._layers)

    @property
    def parameter_count(self) -> int:
        return sum(layer.parameter_count for layer in self._layers)

    @property
    def frozen(self) -> bool:
        """Whether training leaves all its layers as they are."""
        learners = [each for _, each in walk(self._layers) if isinstance(each, ParameterLayer)]
        return all(each.frozen for each in learners or self._layers)

    @frozen.setter
    def frozen(self, value: bool) -> None:
        for layer in self._layers:
            layer.frozen = value

    def output(self, x: ArrayLike) -> Floats:
        for _, layer in walk(self._layers):
            if isinstance(layer, ParameterLayer):
                layer._keep_weights()
        return super().output(x)

    def copy(self) -> Self:
        return type(self)(layer.copy() for layer in self._layers)

    def _settings(self) -> dict[str, Any]:
        return {"layers": list(self._layers)}

    def _describe(self, blueprint: Blueprint) -> None:
        width, shortcut = blueprint.width, len(blueprint.specs)
        for layer in self._layers:
            blueprint.add(layer)
        if blueprint.width != width:
            raise ValueError(
                f"A ResidualLayer adds its input to its output, but this one takes {width:,} "
                f"values and gives {blueprint.width:,}."
            )
        blueprint.append("add", shortcut=shortcut)


def walk(layers: Sequence[Layer], prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """Yield each layer with its path, such as "2.0", in the order in which they finish."""
    for position, layer in enumerate(layers):
        if isinstance(layer, ResidualLayer):
            yield from walk(layer.layers, f"{prefix}{position}.")
        yield f"{prefix}{position}", layer
