"""A loss and metrics matched to a network's last layer, and the targets that they accept."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows, as_matrix, as_numbers
from scarecrow._base.checks import plural
from scarecrow.model.losses import Loss, LossFunction, as_loss

METRICS = _core.Metric.__members__
HIGHER_IS_BETTER = ("accuracy", "r2", "roc_auc")
# Rows that a loss function is given at once when it only scores.
_SCORING_ROWS = 16_384

# A loss that is a likelihood: the last layer that goes with it, and what its targets may be. Such
# a loss reads the logits under that layer, where nothing has overflowed or rounded to 0 or 1.
_LIKELIHOODS = {
    "cross_entropy": ("softmax", _core.Domain.distribution),
    "binary_cross_entropy": ("sigmoid", _core.Domain.probability),
    "tweedie": ("exponential", _core.Domain.non_negative),
    "poisson": ("exponential", _core.Domain.non_negative),
}
_DEFAULT_LOSSES = {link: loss for loss, (link, _) in _LIKELIHOODS.items()}  # the last one


def as_metrics(metrics: str | Iterable[str]) -> tuple[str, ...]:
    """Return metric names, checked and without repeats."""
    names = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else metrics
    return tuple(dict.fromkeys(checks.choice("A metric", name, METRICS) for name in names))


def _check_binary(targets: Matrix, name: str) -> None:
    if targets.min() < 0 or targets.max() > 1:
        raise ValueError(
            f"Accuracy needs targets that are 0 or 1, or one-hot rows, but {name} runs from "
            f'{targets.min():g} to {targets.max():g}. For numbers, use "mae", "rmse" or "r2".'
        )


class Head(NamedTuple):
    """The end of a network."""

    activation: str | None  # the last layer's name, if it is an activation
    outputs: int
    scales_targets: bool


class Objective:
    """What training minimises and measures, for one network.

    Args:
        loss: None for the one that goes with the last layer.
        metrics: None for accuracy if the loss is for classes, and otherwise RMSE.
    """

    def __init__(self, loss: object, metrics: Iterable[str] | None, head: Head) -> None:
        last, outputs, scales_targets = head
        self.loss = as_loss(_DEFAULT_LOSSES.get(last or "", "mse") if loss is None else loss)
        self.function: LossFunction | None = None if isinstance(self.loss, Loss) else self.loss
        self.outputs = outputs
        name = self.loss.name if isinstance(self.loss, Loss) else "external"
        link, self._domain = _LIKELIHOODS.get(name, (None, _core.Domain.number))
        self._takes_indices = name == "cross_entropy" or bool(self.function and last == "softmax")
        self.classifies = link in ("softmax", "sigmoid")
        self.multi_label = outputs == 1 or link == "sigmoid"

        if metrics is None:
            metrics = () if self.function else ["accuracy" if self.classifies else "rmse"]
        self.metrics = as_metrics(metrics)
        self.names = ("loss", *self.metrics)  # the scores, in the engine's order
        self.validation_names = tuple(f"val_{name}" for name in self.names)
        parameters = self.loss._parameters() if isinstance(self.loss, Loss) else (0.0,)
        if name == "poisson" and last == "softplus":
            name, link = "poisson_of_rate", None
        elif link and last not in (None, link):
            raise ValueError(
                f"The loss {name!r} needs a last layer that is {link} or linear, not {last}."
            )
        if name == "cross_entropy" and outputs == 1:
            raise ValueError(
                "cross_entropy needs an output for each class, but the last layer has only one. "
                "For two classes, use a sigmoid output, or two outputs."
            )
        if scales_targets and self._domain != _core.Domain.number:
            raise ValueError(
                f"The loss {name!r} cannot have scaled targets. Leave out scale_targets, or use a "
                'loss such as "mse".'
            )
        if scales_targets and "accuracy" in self.metrics:
            raise ValueError("Accuracy is for classes, which cannot have scale_targets.")
        if len(parameters) not in (1, outputs):
            raise ValueError(
                f"The loss has {plural(len(parameters), 'quantile')}, but the last layer has "
                f"{plural(outputs, 'output')}."
            )
        self.link = link
        # For a resumed run to match.
        self.identity = {
            "loss": "a function" if self.function else repr(self.loss),
            "metrics": ", ".join(self.metrics),
        }
        self._repeats_targets = len(parameters) > 1
        self.native = _core.Objective(
            name,
            parameters,
            link is not None and last == link,
            self.multi_label,
            self._domain,
            [METRICS[metric] for metric in self.metrics],
        )

    @property
    def reads_targets(self) -> bool:
        """Whether the engine looks at targets. If not, only the loss function reads them."""
        return self.function is None or bool(self.metrics)

    def targets(self, values: object, rows: int, name: str = "targets") -> Matrix:
        """Return checked targets: [rows, outputs], or [rows, 1] of class indices."""
        if values is None:
            raise ValueError(f"{name} is None.")
        array = as_numbers(values, name)
        if array.ndim < 2:
            array = array.reshape(-1, self.outputs if array.size == rows * self.outputs else 1)
        matrix = as_matrix(array, name)
        if len(matrix) != rows:
            raise ValueError(
                f"{name} has {plural(len(matrix), 'row')}, but there are {rows:,} in the inputs."
            )
        columns, domain = matrix.shape[1], self._domain
        if columns == 1 and self._repeats_targets:
            matrix = np.repeat(matrix, self.outputs, axis=1)
        elif columns == 1 and self.outputs > 1 and self._takes_indices and self.reads_targets:
            domain = _core.Domain.class_index
        elif columns != self.outputs and self.reads_targets:
            remedy = (
                f"Pass one class index a row, or {self.outputs} columns."
                if self._takes_indices
                else f"Pass {plural(self.outputs, 'column')}."
            )
            if columns == 1:
                remedy += " For class indices, use softmax and cross-entropy, or sc.one_hot."
            raise ValueError(
                f"{name} has {plural(columns, 'column')}, but the last layer has "
                f"{plural(self.outputs, 'output')}. {remedy}"
            )
        if matrix.size:
            _core.check(matrix, name, domain, self.outputs)
        if "accuracy" in self.metrics and not self.classifies and matrix.shape[1] == self.outputs:
            _check_binary(matrix, name)
        return matrix

    def loss_inputs(self, predictions: Doubles) -> Doubles:
        """Return what the loss reads for these predictions: themselves, or their logits."""
        if not self.native.skips_last_layer:
            return predictions
        positive = np.maximum(predictions, checks.FLOAT32_TINY)
        # Float32 rounds a probability within 2^-25 of one up to one.
        against = np.maximum(1 - positive, 2.0**-25) if self.link == "sigmoid" else 1
        return np.log(positive / against)

    def call_function(self, outputs: Floats, targets: Matrix) -> tuple[float, Floats]:
        """Return the value and the gradient that the user's loss function gives a batch."""
        assert self.function
        result = self.function(outputs, targets)
        if not isinstance(result, tuple | list) or len(result) != 2 or np.ndim(result[0]):
            raise ValueError("A loss function must return (one number, the gradient).")
        gradient = as_numbers(result[1], "The loss function's gradient")
        if gradient.shape != outputs.shape:
            raise ValueError(
                f"The loss function's gradient has shape {gradient.shape}, but the outputs have "
                f"shape {outputs.shape}."
            )
        with np.errstate(over="ignore"):  # the engine reports it as divergence
            return float(result[0]), np.array(gradient, np.float32, order="C")

    def mean_function_loss(
        self, predict: Callable[[Matrix], Floats], x: Matrix, y: Matrix, rows: Rows | None = None
    ) -> float:
        """Return the mean of the loss function over some rows, or all."""
        count = len(x if rows is None else rows)
        total = 0.0
        for first in range(0, count, _SCORING_ROWS):
            positions = np.arange(first, min(first + _SCORING_ROWS, count))
            batch = positions if rows is None else rows[positions]
            total += self.call_function(predict(x[batch]), y[batch])[0] * len(batch)
        return total / count

    def check_unweighted(self, *weights: object) -> None:
        """Refuse weights beside a loss function, which gives only a batch's total."""
        if self.function and any(weight is not None for weight in weights):
            raise ValueError(
                "A loss function cannot be given weights. Pass them as a further column of the "
                "targets, and apply them in the function."
            )
