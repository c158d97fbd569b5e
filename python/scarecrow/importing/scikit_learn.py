"""From scikit-learn's perceptrons."""

from __future__ import annotations

from typing import Any

import numpy as np

from scarecrow.layers.activations import ACTIVATIONS
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.network import Sequential
from scarecrow.scaling import Scaling

# By scikit-learn's names, and then by the library's.
ACTIVATION_LAYERS = {"identity": None, "logistic": ACTIVATIONS["sigmoid"]} | {
    name: kind for name, kind in ACTIVATIONS.items() if name not in ("softmax", "exponential")
}
_ENDINGS = {"softmax": "softmax", "logistic": "sigmoid", "exp": "exponential"}


def perceptron_layers(mlp: Any) -> list[Layer]:
    """Return a perceptron's layers, up to its last dense one."""
    activation, dropout = ACTIVATION_LAYERS[mlp.activation], getattr(mlp, "dropout", 0)
    between: list[Layer] = [activation()] if activation else []
    between += [DropoutLayer(dropout)] if dropout else []
    layers: list[Layer] = []
    for weights, bias in zip(mlp.coefs_, mlp.intercepts_, strict=True):
        layer = DenseLayer(*np.shape(weights))
        layer.weights, layer.bias = weights, bias
        layers += [*between, layer] if layers else [layer]
    return layers


def from_sklearn(mlp: Any) -> Sequential:
    """Return a network with the weights of a fitted `MLPClassifier` or `MLPRegressor`.

    A classifier's outputs are probabilities in the order of its `classes_`; with two classes there
    is one output, for the second. A `Pipeline` may put a `StandardScaler` before the perceptron.
    """
    *before, last = [step for _, step in mlp.steps] if hasattr(mlp, "steps") else [mlp]
    if not hasattr(last, "hidden_layer_sizes"):
        raise TypeError(f"{type(last).__name__} is not an MLPClassifier or an MLPRegressor.")
    if not hasattr(last, "coefs_"):
        raise ValueError(f"This {type(last).__name__} has not been fitted.")
    for position, step in enumerate(before):
        if position or type(step).__name__ != "StandardScaler":
            raise ValueError(f"A network cannot express the pipeline's {step!r:.60}.")
    ending = (
        [ACTIVATIONS[_ENDINGS[last.out_activation_]]()] if last.out_activation_ in _ENDINGS else []
    )
    net = Sequential(
        [*perceptron_layers(last), *ending], scale_inputs="standard" if before else None
    )
    for scaler in before:
        zeros = np.zeros(net.input_count)
        centre, spread = (
            scaler.mean_ if scaler.with_mean else 0,
            scaler.scale_ if scaler.with_std else 1,
        )
        net._state.set_scaling("inputs", Scaling(zeros + centre, zeros + spread))
    if hasattr(mlp, "feature_names_in_"):
        net._state.columns = tuple(mlp.feature_names_in_)
    return net
