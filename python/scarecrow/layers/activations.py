"""Activation layers. Their formulas are in cpp/math/activations.h, under the same names."""

from typing import Any, ClassVar

from scarecrow._base import checks
from scarecrow.layers.base import Layer, optional_size
from scarecrow.layers.blueprint import Blueprint

ACTIVATIONS: dict[str, type["ActivationLayer"]] = {}


class ActivationLayer(Layer, abstract=True):
    """A layer with nothing to learn. Its `size` is optional, and is checked if given."""

    __slots__ = ("_parameter", "_size")
    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ACTIVATIONS.setdefault(cls.name, cls)

    def __init__(self, size: int | None = None) -> None:
        self._size = optional_size(size)
        self._parameter = 0.0

    @property
    def input_count(self) -> int | None:
        return self._size

    def _settings(self) -> dict[str, Any]:
        return {"size": self._size}

    def _describe(self, blueprint: Blueprint) -> None:
        blueprint.append("copy", activation=self.name, floats=[self._parameter])


class RectifiedLayer(ActivationLayer):
    """ReLU: max(x, 0)."""

    __slots__ = ()
    name = "relu"


class HyperbolicLayer(ActivationLayer):
    """tanh(x)."""

    __slots__ = ()
    name = "tanh"


class SigmoidLayer(ActivationLayer):
    """1 / (1 + e^-x). As a last layer, it gives each output's probability."""

    __slots__ = ()
    name = "sigmoid"


class SoftmaxLayer(ActivationLayer):
    """e^x, scaled so that each row sums to 1. As a last layer, it gives class probabilities."""

    __slots__ = ()
    name = "softmax"

    def _describe(self, blueprint: Blueprint) -> None:
        blueprint.append("softmax")


class LeakyRectifiedLayer(ActivationLayer):
    """Leaky ReLU: x above zero, and `slope` * x below."""

    __slots__ = ()
    name = "leaky_relu"

    def __init__(self, size: int | None = None, *, slope: float = 0.01) -> None:
        super().__init__(size)
        self._parameter = checks.real("slope", slope)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"slope": self._parameter}


class ELULayer(ActivationLayer):
    """x above zero, and `alpha` * (e^x - 1) below."""

    __slots__ = ()
    name = "elu"

    def __init__(self, size: int | None = None, *, alpha: float = 1.0) -> None:
        super().__init__(size)
        self._parameter = checks.real("alpha", alpha)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"alpha": self._parameter}


class SELULayer(ActivationLayer):
    """An ELU scaled to keep mean 0 and variance 1, given LeCun-normal weights."""

    __slots__ = ()
    name = "selu"


class GELULayer(ActivationLayer):
    """x times the normal distribution function of x: the exact form, not the tanh one."""

    __slots__ = ()
    name = "gelu"


class SiLULayer(ActivationLayer):
    """x * sigmoid(x), also called swish."""

    __slots__ = ()
    name = "silu"


class MishLayer(ActivationLayer):
    """x * tanh(softplus(x))."""

    __slots__ = ()
    name = "mish"


class SoftplusLayer(ActivationLayer):
    """ln(1 + e^x)."""

    __slots__ = ()
    name = "softplus"


class ExponentialLayer(ActivationLayer):
    """e^x. As a last layer, it gives the rates for the Poisson loss."""

    __slots__ = ()
    name = "exponential"
