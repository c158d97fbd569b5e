"""The steps that an exported model is made of, beside its layers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats
from scarecrow.layers.base import Layer
from scarecrow.layers.batch_norm import BatchNormLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.unitwise import ScaleLayer
from scarecrow.model.scaling import Scaling
from scarecrow.tabular.schema import Schema

# With fewer values of float32 to its spread, rounding an input shows in the predictions.
_MIN_STEPS = 128


@dataclass(frozen=True)
class Affine:
    """`x * scale + shift`."""

    scale: Floats
    shift: Floats


@dataclass(frozen=True)
class Standardise:
    """A network's scaling of its inputs."""

    scaling: Scaling

    @property
    def _constant(self) -> NDArray[np.bool_]:
        """A constant has a spread of exactly 1. So may whole numbers, which past 2^24 merge."""
        return np.asarray((self.scaling.spread == 1) & (abs(self.scaling.centre) < 2**24))

    @property
    def blurred(self) -> list[int]:
        """The columns whose differences would not survive float32."""
        centre, spread = self.scaling
        step = 2.0 ** (np.frexp(centre)[1] - 24) * (centre != 0)  # between float32's neighbours
        coarse = (step * _MIN_STEPS > spread) & ~self._constant
        return [int(column) for column in np.flatnonzero(coarse)]

    def in_float32(self, target: str) -> list[Affine]:
        """Return steps that lose nothing to rounding, by taking the centre off in two parts."""
        centre, spread = self.scaling
        if blurred := self.blurred:
            raise ValueError(
                f"{target} takes float32, which blurs input {blurred[0]}: it stays within about "
                f"{spread[blurred[0]]:.3g} of {centre[blurred[0]]:.12g}. Subtract a constant "
                "from it before training, or export to ONNX."
            )
        coarse = affine(1, -centre)
        # A constant arrives rounded as its centre is. Its weights have learned nothing, so no
        # remainder may reach them.
        rest = np.where(self._constant, 0, -centre - coarse.shift)
        return [coarse, affine(1 / spread, rest / spread)]


@dataclass(frozen=True)
class Clip:
    """Keeps each output within its bounds."""

    lowest: Floats
    highest: Floats


@dataclass(frozen=True)
class Unclip:
    """`x / sqrt(1 - (x / limit)²)`, which undoes a table model's soft clipping of an input."""

    limit: float


@dataclass(frozen=True)
class LogSoftmax:
    """The logarithm of the softmax."""


@dataclass(frozen=True)
class Skip:
    """`x + steps(x)`."""

    steps: list[Step]


@dataclass(frozen=True)
class Average:
    """The weighted mean of several lists of steps."""

    branches: list[list[Step]]
    shares: Floats


Step: TypeAlias = Layer | Affine | Standardise | Clip | Unclip | LogSoftmax | Skip | Average


class Program(NamedTuple):
    """A whole model.

    Attributes:
        names: Any that are known of its "inputs" and its "classes".
        schema: If the export is to encode raw columns itself, how.
    """

    inputs: int
    outputs: int
    steps: list[Step]
    names: dict[str, list[str]]
    schema: Schema | None = None


def affine(scale: ArrayLike, shift: ArrayLike) -> Affine:
    """Return the step, with both as long as the longer."""
    return Affine(*map(to_float32, np.broadcast_arrays(scale, shift)))


def to_float32(values: Doubles) -> Floats:
    """Return the values in float32, if it can hold them."""
    if (abs(values) > checks.FLOAT32_MAX).any():
        raise ValueError("The model's scaling is beyond the range of float32.")
    return values.astype(np.float32)


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield the steps, and those inside them."""
    for step in steps:
        yield step
        if isinstance(step, Skip):
            yield from walk(step.steps)
        elif isinstance(step, Average):
            for branch in step.branches:
                yield from walk(branch)


def lower(step: Step, target: str) -> list[Step]:
    """Return simpler steps that do the same, for a format that has no case for this one."""
    match step:
        case DropoutLayer():
            return []
        case ScaleLayer():
            return [affine(step.weights, 0)]
        case BatchNormLayer():
            return [affine(1, -step.running_mean), affine(step._factors(), step._read("bias"))]
        case Standardise():
            return [*step.in_float32(target)]
    raise inexpressible(step, target)


def inexpressible(step: Step, target: str) -> ValueError:
    """Return the error for a step that a format lacks."""
    what = repr(step) if isinstance(step, Layer) else _MODELS_WITH[type(step)]
    remedy = "" if target in ("ONNX", "C") else " Export to ONNX or C instead."
    return ValueError(f"{target} cannot express {what}.{remedy}")


_MODELS_WITH = {
    Average: "an ensemble or a table model",
    Clip: "a table model",
    Unclip: "a table model",
    LogSoftmax: "a table model",
}
