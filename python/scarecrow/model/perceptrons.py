"""Multilayer perceptrons: from a list of widths, or from scikit-learn's attributes."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from scarecrow._base import checks
from scarecrow.layers.activations import ACTIVATIONS
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.model.network import Sequential

# By scikit-learn's names, and then by the library's.
ACTIVATION_LAYERS = {"identity": None, "logistic": ACTIVATIONS["sigmoid"]} | {
    name: kind for name, kind in ACTIVATIONS.items() if name not in ("softmax", "exponential")
}


def mlp(
    widths: Sequence[int],
    *,
    activation: str = "relu",
    output: str | None = None,
    dropout: float = 0.0,
    initialiser: str = "glorot_uniform",
    seed: int | None = None,
    scale_inputs: str | None = None,
    scale_targets: str | None = None,
) -> Sequential:
    """Return a `Sequential` of dense layers with an activation between them.

    Args:
        widths: The number of inputs, of units in each hidden layer, and of outputs.
        activation: After each hidden layer: "relu", "tanh", "sigmoid", "leaky_relu", "elu", "selu",
            "gelu", "silu", "mish", "softplus" or "linear".
        output: After the last layer: "softmax" for classes, "sigmoid" for yes or no, "exponential"
            for counts, or any activation. None or "linear" for plain numbers.
        dropout: The probability of dropping each hidden unit in training.
        initialiser: See `DenseLayer`.
        seed: See `Sequential`, as for `scale_inputs` and `scale_targets`.

    Example:
        >>> mlp([4, 10, 3], output="softmax").parameter_count
        83
    """
    if not isinstance(widths, Iterable) or len(widths := list(widths)) < 2:
        raise ValueError(f"widths must list at least the inputs and the outputs, not {widths!r}.")
    checks.integer("The number of layers", len(widths) - 1, 1, checks.MAX_LAYERS)
    hidden = _activation("activation", activation)
    dense = [DenseLayer(*shape, initialiser=initialiser) for shape in itertools.pairwise(widths)]
    layers = _interleaved(dense, hidden, dropout) + _activation("output", output)
    return Sequential(layers, seed=seed, scale_inputs=scale_inputs, scale_targets=scale_targets)


def _activation(setting: str, name: str | None) -> list[Layer]:
    if name is None or checks.choice(setting, name, [*ACTIVATIONS, "linear"]) == "linear":
        return []
    return [ACTIVATIONS[name]()]


def _interleaved(dense: list[DenseLayer], activation: list[Layer], dropout: float) -> list[Layer]:
    """Put any activation, and then any dropout, between the dense layers."""
    between = [*activation, DropoutLayer(dropout)] if dropout else activation
    return [each for layer in dense for each in (*between, layer)][len(between) :]


def perceptron_layers(
    coefs: Iterable[Any], intercepts: Iterable[Any], activation: str, dropout: float
) -> list[Layer]:
    """Return a perceptron's layers, up to its last dense one."""
    kind = ACTIVATION_LAYERS[activation]
    dense = []
    for weights, bias in zip(coefs, intercepts, strict=True):
        dense.append(layer := DenseLayer(*np.shape(weights)))
        layer.weights, layer.bias = weights, bias
    return _interleaved(dense, [kind()] if kind else [], dropout)
