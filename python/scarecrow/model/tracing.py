"""A forward pass that keeps every layer's outputs, and the backward pass through it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Floats, Matrix, as_matrix, as_numbers, check_some_rows
from scarecrow.layers.base import Layer
from scarecrow.layers.parameter_layer import ParameterLayer
from scarecrow.layers.residual import ResidualLayer
from scarecrow.model.state import State


@dataclass(frozen=True, eq=False)
class Trace:
    """What `Sequential.forward` returns.

    Attributes:
        outputs: Each layer's outputs, [rows, width]. The last are in the targets' units.
    """

    outputs: list[Floats]
    _inputs: Matrix = field(repr=False)
    _dropout_seed: int | None = field(repr=False)
    _state: State = field(repr=False)
    _revision: int = field(repr=False)

    @property
    def output(self) -> Floats:
        """The network's outputs, [rows, outputs]."""
        return self.outputs[-1]


@dataclass(frozen=True, eq=False)
class Gradients:
    """What `Sequential.backward` returns: the gradient of the loss with respect to everything.

    Attributes:
        inputs: For the inputs, [rows, inputs], in the user's units.
        deltas: For each layer's outputs, [rows, width].
        parameters: For `net.parameters`, summed over the rows. Zero for a frozen layer.
        weights: Views of `parameters`, an item a layer: an array, None for a layer without
            weights, or a list of these for a `ResidualLayer`. Edits reach `trainer.update`.
        biases: Likewise.
    """

    inputs: Floats
    deltas: list[Floats]
    parameters: Floats
    weights: list[Any]
    biases: list[Any]


def forward(state: State, x: object, dropout_seed: int | None, threads: int) -> Trace:
    """Run the network and keep every layer's outputs."""
    state.check_scaling_fitted()
    # A copy, because callers refill their batch arrays.
    inputs = check_some_rows(state.inputs_of(x), "inputs").copy()
    revision = state.engine.revision
    outputs = state.engine.forward(inputs, dropout_seed, threads)
    kept = [outputs[end] for end in state.blueprint.ends]
    return Trace(kept, inputs, dropout_seed, state, revision)


def backward(state: State, trace: Trace, output_gradient: object, threads: int) -> Gradients:
    """Take the gradient of a loss with respect to a trace's output back through the network."""
    if not isinstance(trace, Trace) or trace._state is not state:
        raise ValueError("backward takes a trace from this same network's forward.")
    if trace._revision != state.engine.revision:
        raise ValueError("The weights have changed since this trace was made. Call forward again.")
    shape = trace.output.shape
    given = as_numbers(output_gradient, "output_gradient")
    if given.ndim == 1 and given.size == math.prod(shape) and 1 in shape:
        given = given.reshape(shape)
    if given.shape != shape:
        raise ValueError(
            f"output_gradient has shape {given.shape}, but the trace's output has shape {shape}."
        )
    matrix = check_some_rows(as_matrix(given, "output_gradient"), "output_gradient")
    (inputs, *deltas), flat = state.engine.backward(
        trace._inputs, trace._dropout_seed, matrix, threads
    )
    if "inputs" in state.scalings:
        inputs /= state.scalings["inputs"].spread
    deltas[-1] = matrix.astype(np.float32)
    weights, biases, _ = _views(state.layers, flat)
    return Gradients(inputs, [deltas[end] for end in state.blueprint.ends], flat, weights, biases)


def _views(layers: Sequence[Layer], flat: Floats) -> tuple[list[Any], list[Any], Floats]:
    """Return the layers' weights and biases from the start of `flat`, and the rest of it."""
    weights: list[Any] = []
    biases: list[Any] = []
    for layer in layers:
        parts: dict[str, Any] = {}
        if isinstance(layer, ResidualLayer):
            parts["weights"], parts["bias"], flat = _views(layer.layers, flat)
        elif isinstance(layer, ParameterLayer):
            for name, shape in layer._shapes().items():
                size = math.prod(shape)
                parts[name], flat = flat[:size].reshape(shape), flat[size:]
        weights.append(parts.get("weights"))
        biases.append(parts.get("bias"))
    return weights, biases, flat


def dropout_seed(training: bool, seed: int | None) -> int | None:
    """Return the seed of a pass's dropout, or None for a pass without."""
    seed = checks.optional_seed(seed)
    return checks.seed_or_fresh(seed) if checks.flag("training", training) else None
