"""Any model as one list of steps, so that each format is written once for all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scarecrow import checks
from scarecrow.arrays import Doubles, Floats
from scarecrow.importing.scikit_learn import from_sklearn
from scarecrow.layers.activations import SoftmaxLayer
from scarecrow.layers.base import Layer, as_layers
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.residual import ResidualLayer
from scarecrow.layers.unitwise import LearnedActivationLayer
from scarecrow.many.ensemble import Ensemble
from scarecrow.network import Sequential
from scarecrow.scaling import Scaling, erased_columns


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
    def erased(self) -> list[int]:
        """The columns whose differences would not survive float32."""
        centre, spread = self.scaling
        # A spread of exactly 1 stands for a constant column.
        return [
            each for each in erased_columns(centre - spread, centre + spread) if spread[each] != 1
        ]

    def in_float32(self, target: str) -> list[Affine]:
        """Return steps that lose nothing to rounding, by taking the centre off in two parts."""
        centre, spread = self.scaling
        if erased := self.erased:
            raise ValueError(
                f"{target} takes float32, which erases input {erased[0]}: it varies by about "
                f"{spread[erased[0]]:.3g} around {centre[erased[0]]:.12g}. Subtract a constant "
                "from it before training, or export to ONNX."
            )
        coarse = affine(1, -centre)
        return [coarse, affine(1 / spread, (-centre - coarse.shift) / spread)]


@dataclass(frozen=True)
class Clip:
    """Keeps each output within its bounds."""

    lowest: Floats
    highest: Floats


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


Step: TypeAlias = Layer | Affine | Standardise | Clip | LogSoftmax | Skip | Average


class Program(NamedTuple):
    """A whole model.

    Attributes:
        names: Any that are known of its "inputs" and its "classes".
    """

    inputs: int
    outputs: int
    steps: list[Step]
    names: dict[str, list[str]]


def affine(scale: ArrayLike, shift: ArrayLike) -> Affine:
    """Return the step, with both as long as the longer."""
    return Affine(*map(_single, np.broadcast_arrays(scale, shift)))


def _single(values: Doubles) -> Floats:
    if (abs(values) > checks.FLOAT32_MAX).any():
        raise ValueError("The model's scaling is beyond the range of float32.")
    return values.astype(np.float32)


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield the steps, and those inside them."""
    for step in steps:
        yield step
        inner = (
            step.branches
            if isinstance(step, Average)
            else [step.steps]
            if isinstance(step, Skip)
            else []
        )
        for branch in inner:
            yield from walk(branch)


def inexpressible(step: Step, target: str) -> ValueError:
    """Return the error for a step that a format lacks."""
    what = repr(step) if isinstance(step, Layer) else _MODELS_WITH[type(step)]
    return ValueError(f"{target} cannot express {what}.")


_MODELS_WITH = {Average: "an ensemble", Clip: "a table model", LogSoftmax: "a table model"}


def program_of(model: Any) -> Program:
    """Return the steps of a network, a list of layers, an ensemble or an estimator."""
    if isinstance(model, list | tuple):
        model = Sequential(layer.copy() for layer in as_layers(model))
    if isinstance(model, Sequential):
        columns = model._state.columns
        names = {"inputs": list(columns)} if columns else {}
        return Program(model.input_count, model.output_count, _network_steps(model), names)
    if isinstance(model, Ensemble):
        return _mean(model.networks, np.full(len(model), 1 / len(model)))
    if not hasattr(model, "get_params"):
        raise TypeError(
            f"Cannot export {model!r:.60}. Pass a network, an ensemble or an estimator."
        )
    from scarecrow.estimators.table.model import TableModel

    program = _table_program(model) if isinstance(model, TableModel) else _perceptron_program(model)
    if hasattr(model, "classes_"):
        program.names["classes"] = [str(label) for label in model.classes_.tolist()]
    return program


def _layer_steps(layers: Sequence[Layer]) -> list[Step]:
    return [
        Skip(_layer_steps(each.layers)) if isinstance(each, ResidualLayer) else each
        for each in layers
    ]


def _network_steps(net: Sequential) -> list[Step]:
    steps, scalings = _layer_steps(net.copy().layers), net._state.scalings
    if "inputs" in scalings:
        steps.insert(0, Standardise(scalings["inputs"]))
    if "targets" in scalings:
        steps.append(affine(scalings["targets"].spread, scalings["targets"].centre))
    return steps


def _mean(networks: Sequence[Sequential], shares: Doubles) -> Program:
    programs = [*map(program_of, networks)]
    return programs[0]._replace(steps=[Average([each.steps for each in programs], _single(shares))])


def _perceptron_program(model: Any) -> Program:
    program = program_of(from_sklearn(model))
    if program.outputs > 1 or len(getattr(model, "classes_", ())) != 2:
        return program
    both = DenseLayer(1, 2, bias=False)  # a column a class, as from `predict_proba`
    both.weights = [[0, 1]]
    return program._replace(outputs=2, steps=[*program.steps[:-1], both, SoftmaxLayer()])


def _table_program(model: Any) -> Program:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    program = _mean(model.networks_, model.shares_)
    if hasattr(model, "classes_"):
        usual, (sharper, against), shifts = map(np.array, model._calibration)
        bend = LearnedActivationLayer(program.outputs, activation="softplus")
        bend.weights = np.full(program.outputs, 1 - against / sharper)
        ending = [
            LogSoftmax(),
            affine(1, -usual),
            bend,
            affine(sharper, shifts + usual),
            SoftmaxLayer(),
        ]
        program.steps.extend(ending)  # type: ignore[arg-type]
    else:
        program.steps.append(affine(model._spread, model.baseline_ - model._offset * model._spread))
        if model.clip:
            program.steps.append(Clip(_single(model._lowest), _single(model._highest)))
    return program
