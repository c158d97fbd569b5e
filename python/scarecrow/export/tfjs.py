"""TensorFlow.js's layers format, whose keys are those of Keras 2."""

import json
import os
from collections.abc import Sequence
from typing import Any

from scarecrow import __version__
from scarecrow._base import atomic
from scarecrow._base.arrays import Floats
from scarecrow.export.steps import (
    Affine,
    Average,
    Program,
    Skip,
    Step,
    affine,
    inexpressible,
    lower,
)
from scarecrow.layers.activations import ActivationLayer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.unitwise import LayerNormLayer, LearnedActivationLayer

_TARGET = "TensorFlow.js"
_SAME_NAMES = ("relu", "tanh", "sigmoid", "softmax", "elu", "selu", "gelu", "mish", "softplus")
_ACTIVATIONS = {name: name for name in _SAME_NAMES} | {"silu": "swish"}
_WEIGHTS_FILE = "weights.bin"


def write(program: Program, folder: atomic.Path) -> None:
    """Write the two files, into a folder that need not exist."""
    model = _Model()
    first = model.add("InputLayer", [], batch_input_shape=[None, program.inputs], dtype="float32")
    last = model.run(program.steps, first)
    config: dict[str, Any] = {"name": "scarecrow", "layers": model.layers}
    branches = any(layer["class_name"] == "Add" for layer in model.layers)
    if branches:
        config |= {"input_layers": [[first, 0, 0]], "output_layers": [[last, 0, 0]]}
    else:
        config["layers"] = [
            {key: layer[key] for key in ("class_name", "config")} for layer in model.layers[1:]
        ]
        config["layers"][0]["config"]["batch_input_shape"] = [None, program.inputs]
    manifest = [
        {"name": name, "shape": each.shape, "dtype": "float32"}
        for name, each in model.weights.items()
    ]
    description = {
        "format": "layers-model",
        "generatedBy": f"scarecrow {__version__}",
        "modelTopology": {"class_name": "Model" if branches else "Sequential", "config": config},
        "weightsManifest": [{"paths": [_WEIGHTS_FILE], "weights": manifest}],
        "userDefinedMetadata": program.names,
    }
    os.makedirs(folder, exist_ok=True)
    # Neither takes an old file's place until both are written.
    with atomic.replacing(os.path.join(folder, "model.json")) as file:
        file.write(json.dumps(description).encode())
        file.flush()
        data = b"".join(each.astype("<f4").tobytes() for each in model.weights.values())
        atomic.write(os.path.join(folder, _WEIGHTS_FILE), data)


class _Model:
    """Layers, whose methods take and return the names of layers."""

    def __init__(self) -> None:
        self.layers: list[dict[str, Any]] = []
        self.weights: dict[str, Floats] = {}

    def add(
        self,
        kind: str,
        inputs: list[str],
        weights: dict[str, Floats | None] | None = None,
        **config: Any,
    ) -> str:
        name = f"{kind.lower()}_{len(self.layers)}"
        nodes = [[[each, 0, 0, {}] for each in inputs]] if inputs else []
        self.layers.append(
            {
                "class_name": kind,
                "name": name,
                "config": {"name": name, **config},
                "inbound_nodes": nodes,
            }
        )
        self.weights |= {
            f"{name}/{key}": each for key, each in (weights or {}).items() if each is not None
        }
        return name

    def run(self, steps: Sequence[Step], x: str) -> str:
        for step in steps:
            x = self._step(step, x)
        return x

    def _step(self, step: Step, x: str) -> str:
        match step:
            case DenseLayer():
                shape = {"units": step.output_count, "use_bias": step.bias is not None}
                weights = {"kernel": step.weights, "bias": step.bias}
                return self.add(
                    "Dense", [x], weights, **shape, activation="linear", trainable=not step.frozen
                )
            case ActivationLayer():
                return self._activation(step, x)
            case DropoutLayer():
                return self.add("Dropout", [x], rate=step.probability)
            case LayerNormLayer():
                weights = {"gamma": step.weights, "beta": step.bias}
                return self.add(
                    "LayerNormalization",
                    [x],
                    weights,
                    epsilon=step._epsilon,
                    trainable=not step.frozen,
                )
            case LearnedActivationLayer():
                bent = self._step(affine(step.weights, 0), self._activation(step._function(), x))
                return self.add("Add", [bent, self._step(affine(1 - step.weights, 0), x)])
            case Affine():
                return self.add(
                    "Rescaling", [x], scale=step.scale.tolist(), offset=step.shift.tolist()
                )
            case Skip():
                return self.add("Add", [x, self.run(step.steps, x)])
            case Average():
                ends = [
                    self.add("Rescaling", [self.run(branch, x)], scale=share)
                    for branch, share in zip(step.branches, step.shares.tolist(), strict=True)
                ]
                return self.add("Add", ends) if len(ends) > 1 else ends[0]
        return self.run(lower(step, _TARGET), x)

    def _activation(self, layer: ActivationLayer, x: str) -> str:
        if layer.name in _ACTIVATIONS:
            x = self.add("Activation", [x], activation=_ACTIVATIONS[layer.name])
        elif layer.name != "leaky_relu":
            raise inexpressible(layer, _TARGET)
        # Its own ELU has only alpha = 1, and a leak multiplies the same side.
        if layer.name == "leaky_relu" or (layer.name == "elu" and layer._parameter != 1):
            return self.add("LeakyReLU", [x], alpha=layer._parameter)
        return x
