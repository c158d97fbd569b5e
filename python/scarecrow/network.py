"""The network: a list of layers that predicts, is scored, and is saved."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from scarecrow import _core, atomic, checks, devices, model_file, snapshot, tracing
from scarecrow.arrays import (
    Floats,
    as_parameters,
    as_weights,
    check_some_rows,
    read_only,
)
from scarecrow.layers.activations import ACTIVATIONS
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.losses import Loss, LossFunction
from scarecrow.state import State
from scarecrow.summary import Summary, summarise
from scarecrow.weighting import normalise


class Sequential:
    """A network whose layers run one after another.

    Args:
        layers: The network takes over their weights, so a layer that has any can be in only one.
        seed: Draws the weights of the layers that have none yet. None for fresh randomness.
        scale_inputs: "standard" (mean 0, variance 1) or "minmax" (0 to 1). It is fitted per column
            on the first run's training rows, and is part of the network from then on.
        scale_targets: Likewise. Predictions and metrics stay in the targets' own units.

    Example:
        >>> import scarecrow as sc
        >>> net = sc.Sequential([sc.DenseLayer(4, 10), sc.SigmoidLayer(), sc.DenseLayer(10, 3)])
        >>> net.predict([5.1, 3.5, 1.4, 0.2]).shape
        (1, 3)
    """

    __slots__ = ("__weakref__", "_state")

    def __init__(
        self,
        layers: Iterable[Layer],
        *,
        seed: int | None = None,
        scale_inputs: str | None = None,
        scale_targets: str | None = None,
    ) -> None:
        self._state = State(layers, seed, scale_inputs, scale_targets)

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers, in order."""
        return self._state.layers

    @property
    def input_count(self) -> int:
        """How many values a row of inputs has."""
        return self._state.inputs

    @property
    def output_count(self) -> int:
        """How many values a row of outputs has."""
        return self._state.outputs

    @property
    def parameter_count(self) -> int:
        """How many weights and biases there are."""
        return self._state.blueprint.parameter_count

    @property
    def parameters(self) -> Floats:
        """A read-only snapshot of each layer's weights, row by row, and then its bias, as one
        vector. Assign a vector to change them."""
        flat = self._state.read(_core.Plane.weights)
        assert flat is not None
        return read_only(flat)

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        flat = as_parameters(values, (self.parameter_count,), "parameters")
        self._state.write(_core.Plane.weights, flat)

    def predict(self, x: ArrayLike, *, threads: int | None = None, device: str = "cpu") -> Floats:
        """Return the outputs [rows, outputs] for inputs [rows, inputs].

        A 1-D `x` is one row, or a column if the network has one input. A row gets the same bits
        alone and anywhere in a batch. `device` is "cpu" or "cuda".
        """
        if device != "cpu" and (gpu := devices.resolve(device)):
            return gpu.predict(self._state.engine, self._state.inputs_of(x))
        count = 0 if threads is None else checks.thread_count(threads)
        outputs = self._state.engine.predict(x, count)
        return self._state.predict(x, count) if outputs is None else outputs

    def evaluate(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        loss: str | Loss | LossFunction | None = None,
        metrics: str | Iterable[str] | None = None,
        sample_weight: ArrayLike | None = None,
        threads: int | None = None,
    ) -> dict[str, float]:
        """Return the loss and the metrics on some data, such as {"loss": 0.1, "accuracy": 0.96}.

        Both default to those that the network was last trained with, and before that to those that
        go with its last layer. `sample_weight` weighs the loss, not the metrics. A file or a
        pickle holds no loss function, so pass that again.
        """
        state, count = self._state, checks.thread_count(threads)
        objective = state.scoring_objective(loss, metrics)
        objective.check_unweighted(sample_weight)
        inputs = check_some_rows(state.inputs_of(x), "inputs")
        targets = objective.targets(y, len(inputs))
        weights = None if sample_weight is None else as_weights(sample_weight, len(inputs))
        scores = state.engine.score(
            objective.native,
            inputs,
            targets if objective.reads_targets else None,
            normalise(weights, None),
            count,
        )
        if objective.function:
            scores[0] = state.function_loss(objective, inputs, targets, None, count)
        return dict(zip(objective.names, scores, strict=True))

    def forward(
        self,
        x: ArrayLike,
        *,
        training: bool = False,
        seed: int | None = None,
        threads: int | None = None,
    ) -> tracing.Trace:
        """Return every layer's outputs, for a look inside or for `backward`.

        With `training=True` dropout applies, drawn from `seed` and the number of updates so far.
        """
        dropout_seed = tracing.dropout_seed(training, seed)
        return tracing.forward(self._state, x, dropout_seed, checks.thread_count(threads))

    def backward(
        self, trace: tracing.Trace, output_gradient: ArrayLike, *, threads: int | None = None
    ) -> tracing.Gradients:
        """Return a loss's gradients, given the one with respect to a trace's `output`.

        Nothing is averaged: for a mean loss, divide `output_gradient` by the number of rows.
        """
        return tracing.backward(self._state, trace, output_gradient, checks.thread_count(threads))

    def fit_scaling(self, x: ArrayLike, y: ArrayLike | None = None) -> None:
        """Fit the built-in scaling to some data now, in place of any earlier fit.

        `train` does this by itself on the first run; a loop of `trainer.step` needs it done first.
        """
        state = self._state
        tables = {"inputs": check_some_rows(state.inputs_of(x), "inputs")}
        if state.methods["targets"]:
            tables["targets"] = state.objective("mse", ()).targets(y, len(tables["inputs"]))
        for side, table in tables.items():
            if state.methods[side]:
                state.fit_scaling(side, table, None)

    def summary(self) -> Summary:
        """Return a table of the layers, with their shapes and parameter counts."""
        return summarise(self._state)

    def copy(self) -> Self:
        """Return an independent network with the same weights, scaling and training state."""
        twin = self._restore(snapshot.capture(self._state))
        twin._state.latest_objective = self._state.latest_objective
        return twin

    def save(self, path: atomic.Path) -> None:
        """Write the network and its training state to one safetensors file, for `sc.load`.

        If saving fails, a file that was at `path` is left whole.
        """
        model_file.write(path, snapshot.capture(self._state))

    @classmethod
    def _restore(cls, contents: model_file.Contents) -> Self:
        network = cls.__new__(cls)
        network._state = snapshot.restore(contents)
        return network

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, object]:
        return {"version": model_file.VERSION, **snapshot.capture(self._state)._asdict()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        model_file.check_version(saved["version"], "The pickled network")
        self._state = snapshot.restore(model_file.Contents(saved["description"], saved["tensors"]))

    def _repr_html_(self) -> str:
        return self.summary().html

    def __repr__(self) -> str:
        methods = self._state.methods.items()
        scaling = "".join(f", scale_{side}={method!r}" for side, method in methods if method)
        return f"Sequential({list(self.layers)}{scaling})"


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
    checks.whole("The number of layers", len(widths) - 1, 1, checks.MOST_LAYERS)
    between = _activation("activation", activation) + ([DropoutLayer(dropout)] if dropout else [])
    layers: list[Layer] = []
    for inputs, neurons in itertools.pairwise(widths):
        if layers:
            layers += between
        layers.append(DenseLayer(inputs, neurons, initialiser=initialiser))
    layers += _activation("output", output)
    return Sequential(layers, seed=seed, scale_inputs=scale_inputs, scale_targets=scale_targets)


def _activation(setting: str, name: str | None) -> list[Layer]:
    if name is None or checks.choice(setting, name, [*ACTIVATIONS, "linear"]) == "linear":
        return []
    return [ACTIVATIONS[name]()]
