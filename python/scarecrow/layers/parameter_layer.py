"""What the layers that learn share: who holds their parameters, and how those are reached."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Floats, as_parameters, read_only
from scarecrow._base.versions import Versioned
from scarecrow.layers.base import Layer
from scarecrow.layers.blueprint import Home

Shapes = dict[str, tuple[int, ...]]


class ParameterLayer(Layer, Versioned, abstract=True):
    """A layer that learns. It holds its own parameters until a network takes them in."""

    __slots__ = ("_decay_factor", "_home", "_rate_factor", "_values")

    def __init__(self, frozen: bool, rate_factor: float, decay_factor: float) -> None:
        self._values: dict[str, Floats] = {}
        self._home: Home | None = None
        self.frozen = frozen
        self.rate_factor = rate_factor
        self.decay_factor = decay_factor

    @abstractmethod
    def _shapes(self) -> Shapes:
        """Return the shape of "weights" and, if there is one, of "bias"."""

    def _stored_shapes(self) -> Shapes:
        """Return those, and the shape of any "statistics", which have no gradient."""
        return self._shapes()

    @abstractmethod
    def draw_weights(self, random: np.random.Generator) -> Floats:
        """Return random weights to start from. Biases start at zero."""

    @property
    def weights(self) -> Floats:
        """A read-only snapshot of the weights. Assign an array to change them."""
        return self._read("weights")

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        self._write("weights", values)

    @property
    def bias(self) -> Floats | None:
        """A read-only snapshot of the biases, or None. Assign an array to change them."""
        return self._read("bias") if "bias" in self._shapes() else None

    @bias.setter
    def bias(self, values: ArrayLike) -> None:
        if "bias" not in self._shapes():
            raise ValueError(f"{self!r} has no bias.")
        self._write("bias", values)

    @property
    def rate_factor(self) -> float:
        """What the trainer's rate is multiplied by for this layer."""
        return self._rate_factor

    @rate_factor.setter
    def rate_factor(self, value: float) -> None:
        self._rate_factor = checks.real("rate_factor", value, at_least=0)
        self._send_settings()

    @property
    def decay_factor(self) -> float:
        """What the trainer's penalties and weight decay are multiplied by for this layer."""
        return self._decay_factor

    @decay_factor.setter
    def decay_factor(self, value: float) -> None:
        self._decay_factor = checks.real("decay_factor", value, at_least=0)
        self._send_settings()

    @property
    def weight_count(self) -> int:
        return math.prod(self._shapes()["weights"])

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(shape) for shape in self._shapes().values())

    def output(self, x: ArrayLike) -> Floats:
        self._keep_weights()
        return super().output(x)

    def copy(self) -> Self:
        return copy.copy(self)

    def _to_pickle(self) -> dict[str, Any]:
        return {"settings": self._settings(), "values": self._present_values()}

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        type(self).__init__(self, **state["settings"])
        self._values = {name: read_only(array) for name, array in state["values"].items()}

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("frozen", "rate_factor", "decay_factor")}

    def _keep_weights(self) -> None:
        """Draw the weights now if there are none, so that every later call agrees."""
        if self.input_count and not self._home:
            self._read("weights")

    def _present_values(self) -> dict[str, Floats]:
        return {
            name: self._read(name)
            for name in (self._stored_shapes() if self._home else self._values)
        }

    def _tensor(self, name: str) -> tuple[_core.Engine, int]:
        assert self._home
        return self._home.engine, self._home.tensor(name)

    def _read(self, name: str) -> Floats:
        if self._home:
            engine, tensor = self._tensor(name)
            flat = engine.read("weights", tensor, tensor + 1)
            assert flat is not None
            return read_only(flat).reshape(self._stored_shapes()[name])
        if name not in self._values:
            self._values[name] = read_only(self._initial(name, np.random.default_rng()))
        return self._values[name].view()

    def _write(self, name: str, values: ArrayLike) -> None:
        array = as_parameters(values, self._stored_shapes()[name], name)
        if self._home:
            engine, tensor = self._tensor(name)
            engine.write("weights", tensor, tensor + 1, array)
        else:
            self._values[name] = read_only(array)

    def _initial(self, name: str, random: np.random.Generator) -> Floats:
        if name == "weights":
            return self.draw_weights(random)
        return np.zeros(self._shapes()[name], np.float32)

    def _check_free(self) -> None:
        if self._home and self._home.list_state is None:
            raise ValueError(
                f"{self!r} already belongs to a Sequential. Use that network itself, or "
                "layer.copy() for a layer with the same weights."
            )

    def _copy_to(self, home: Home, random: Callable[[], np.random.Generator]) -> None:
        """Write the parameters there, drawing any that are missing."""
        present = self._present_values()
        for name in self._stored_shapes():
            tensor = home.tensor(name)
            values = present[name] if name in present else self._initial(name, random())
            home.engine.write("weights", tensor, tensor + 1, values)

    def _move_to(self, home: Home) -> None:
        self._home, self._values = home, {}
        self._send_settings()

    def _send_settings(self) -> None:
        if self._home:
            for name in self._shapes():
                engine, tensor = self._tensor(name)
                engine.set_tensor(tensor, self._rate_factor, self._decay_factor, self._frozen)

    def _adopt_width(self, width: int) -> None:
        """Learn the width of the network at this layer, if that was left open."""
