"""How a list of layers becomes an engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from scarecrow import _core
from scarecrow._base import checks


class Describable(Protocol):
    """What a blueprint needs of a `Layer`."""

    @property
    def input_count(self) -> int | None: ...
    def _describe(self, blueprint: Blueprint) -> None: ...


class Learner(Protocol):
    """What it needs of a `ParameterLayer`, to move its parameters into an engine."""

    def _shapes(self) -> Sized: ...
    def _stored_shapes(self) -> Sized: ...
    def _check_free(self) -> None: ...
    def _adopt_width(self, width: int) -> None: ...
    def _copy_to(self, home: Home, random: Callable[[], np.random.Generator]) -> None: ...
    def _move_to(self, home: Home) -> None: ...


class Home(NamedTuple):
    """Where a layer's parameters live once it is part of a network."""

    engine: _core.Engine
    first_tensor: int
    # The `State` of a plain list of layers, or None in a `Sequential`. Only a layer of a plain
    # list may join another network.
    list_state: object
    statistics_tensor: int  # these follow all the parameters

    def tensor(self, name: str) -> int:
        """Return the number of the "weights", the "bias" or the "statistics"."""
        return (
            self.statistics_tensor if name == "statistics" else self.first_tensor + (name == "bias")
        )


def first_width(layers: Sequence[Describable]) -> int | None:
    """Return how many inputs the layers take. Those of no fixed size pass their width on."""
    return next((layer.input_count for layer in layers if layer.input_count), None)


class Blueprint:
    """Layers, checked against each other and the limits, and flattened for the engine.

    Making one allocates nothing and changes no layer.
    """

    def __init__(self, layers: Sequence[Describable], inputs: int | None = None) -> None:
        inputs = first_width(layers) if inputs is None else inputs
        if inputs is None:
            raise ValueError("No layer says how many inputs there are. Add a DenseLayer.")
        self.inputs = self.width = checks.integer(
            "The number of inputs", inputs, 1, checks.MAX_INPUTS
        )
        self.specs: list[_core.LayerSpec] = []
        self.widths: list[int] = []  # of each spec's output
        self.learners: dict[Learner, int] = {}  # with the width of each one's input
        self.quantized: list[Any] = []  # the layers in int8, which have no tensors
        self.parameter_count = self.tensor_count = 0
        self.stored_count = 0  # of tensors, with the running statistics
        self.has_sparse_updates = False
        self._units = 0
        # The position in `specs` at which each of the given layers ends.
        self.ends = [self.add(layer) for layer in layers]

    def add(self, layer: Describable) -> int:
        """Append a layer, and return the position of its last spec."""
        if layer.input_count not in (None, self.width):
            raise ValueError(
                f"Layer {len(self.specs)}, {layer!r:.80}, takes "
                f"{checks.plural(layer.input_count or 0, 'input')}, but the layer before it gives "
                f"{self.width:,}."
            )
        layer._describe(self)
        return len(self.specs) - 1

    def append(
        self,
        operation: str,
        learner: Learner | None = None,
        parameters: int = 0,
        *,
        width: int | None = None,
        **settings: Any,
    ) -> None:
        """Append an operation, by its name in cpp/core/ops/. `learner` owns its `parameters`.

        `width` is by default that of its input. `settings` are those of `_core.LayerSpec`.
        """
        if learner:
            if learner in self.learners:
                raise ValueError(f"{learner!r} is in the list twice. Use layer.copy() for one.")
            learner._check_free()
            self.learners[learner] = self.width
        self.width = width or self.width
        self.specs.append(_core.LayerSpec(operation, self.width, **settings))
        self.widths.append(self.width)
        self.has_sparse_updates |= settings.get("sparse_updates", False)
        self._units += self.width
        self.parameter_count += parameters
        for noun, count, limit in (
            ("layers", len(self.specs), checks.MAX_LAYERS),
            ("units in all", self._units, checks.MAX_UNITS),
            ("parameters", self.parameter_count, checks.MAX_PARAMETERS),
        ):
            if count > limit:
                raise ValueError(f"The network has more than {limit:,} {noun}, which is the limit.")

    def build(self, seed: int | None, list_state: object = None) -> _core.Engine:
        """Make the engine and move the layers' parameters into it, drawing any that are missing."""
        engine = _core.Engine(self.inputs, self.specs)
        random = cache(lambda: np.random.default_rng(seed))  # made only if it is needed
        for layer, width in self.learners.items():
            layer._adopt_width(width)
        homes, first = [], 0
        self.tensor_count = self.stored_count = sum(len(each._shapes()) for each in self.learners)
        for layer in self.learners:
            homes.append(Home(engine, first, list_state, self.stored_count))
            layer._copy_to(homes[-1], random)
            first += len(layer._shapes())
            self.stored_count += len(layer._stored_shapes()) - len(layer._shapes())
        for number, each in enumerate(self.quantized):
            engine.set_quantized(number, *each.quantization)
        # Only now, so that running out of memory above leaves every layer as it was.
        for layer, home in zip(self.learners, homes, strict=True):
            layer._move_to(home)
        return engine
