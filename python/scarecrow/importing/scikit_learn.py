"""From scikit-learn's perceptrons."""

from typing import Any

import numpy as np

from scarecrow.layers.activations import ACTIVATIONS
from scarecrow.model.network import Sequential
from scarecrow.model.perceptrons import perceptron_layers

_ENDINGS = {"softmax": "softmax", "logistic": "sigmoid", "exp": "exponential"}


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
    dropout = getattr(last, "dropout", 0)
    layers = perceptron_layers(last.coefs_, last.intercepts_, last.activation, dropout)
    net = Sequential([*layers, *ending])
    for scaler in before:
        centre = scaler.mean_ if scaler.with_mean else np.zeros(net.input_count)
        spread = scaler.scale_ if scaler.with_std else np.ones(net.input_count)
        net.scaling = {"inputs": (centre, spread)}
    if hasattr(mlp, "feature_names_in_"):
        net.input_names = mlp.feature_names_in_
    return net
