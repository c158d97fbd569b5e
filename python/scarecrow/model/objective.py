"""A loss and metrics matched to a network's last layer, and the targets that they accept."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows, as_matrix, as_numbers
from scarecrow._base.checks import plural
from scarecrow.model.heads import combined_parameters, expand_targets, heads_of
from scarecrow.model.losses import CombinedLoss, Loss, LossFunction, as_loss
from scarecrow.model.scaling import Scaling

METRICS = {name: each for name, each in _core.Metric.__members__.items() if name != "external"}
OF_TWO_CLASSES = ("roc_auc", "average_precision")  # undefined for rows of only one class
HIGHER_IS_BETTER = ("accuracy", "r2", "f1", *OF_TWO_CLASSES)
# Rows that a loss function is given at once when it only scores.
_SCORING_ROWS = 16_384
_DEFAULT_LOSSES = {
    "softmax": "cross_entropy",
    "sigmoid": "binary_cross_entropy",
    "exponential": "poisson",
}

# A name, or a function of all the outputs and the targets.
Metric: TypeAlias = str | Callable[[Floats, NDArray[Any]], float]
Metrics: TypeAlias = Metric | Iterable[Metric]


def as_metrics(metrics: Metrics) -> tuple[Metric, ...]:
    """Return metrics, checked and without repeats."""
    given = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else metrics
    checked = [
        each if callable(each) else checks.choice("A metric", each, METRICS) for each in given
    ]
    distinct = tuple(dict.fromkeys(checked))
    checks.integer("The number of metrics", len(distinct), 0, _core.MAX_METRICS)
    if len({"loss", *map(name_of, distinct)}) <= len(distinct):
        raise ValueError(
            'Each metric needs a name of its own, other than "loss". Rename a function.'
        )
    return distinct


def name_of(metric: Metric) -> str:
    """Return what a history calls a metric."""
    if isinstance(metric, str):
        return metric
    return getattr(metric, "__name__", "metric").replace("<lambda>", "metric")


def _check_binary(targets: Matrix, name: str) -> None:
    if targets.min() < 0 or targets.max() > 1:
        raise ValueError(
            f"Accuracy needs targets that are 0 or 1, or one-hot rows, but {name} runs from "
            f'{targets.min():g} to {targets.max():g}. For numbers, use "mae", "rmse" or "r2".'
        )


class Ending(NamedTuple):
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

    def __init__(self, loss: object, metrics: Metrics | None, ending: Ending) -> None:
        last, outputs, scales_targets = ending
        self.loss = as_loss(_DEFAULT_LOSSES.get(last or "", "mse") if loss is None else loss)
        self.function: LossFunction | None = None if isinstance(self.loss, Loss) else self.loss
        self.outputs, self._heads = outputs, heads_of(self.loss, last, outputs)
        name, parameters, _, link, self._domain = self._heads[0]
        if isinstance(self.loss, CombinedLoss):
            name, link, self._domain = self.loss.name, None, _core.Domain.number
            parameters = tuple(combined_parameters(self._heads, [*(self.loss.weights or ())]))
        # Whether the outputs are of several kinds, which no built-in metric could compare.
        self.is_mixed = name in ("combined", "gaussian")
        self._repeats_targets = len(parameters) > 1
        self._takes_indices = link == "softmax" or bool(self.function and last == "softmax")
        self.link, self.classifies = link, link in ("softmax", "sigmoid")
        self.multi_label = outputs == 1 or link == "sigmoid"

        if metrics is None:
            default = "accuracy" if self.classifies else "rmse"
            metrics = () if self.function or self.is_mixed else [default]
        self.metrics = as_metrics(metrics)
        self.named_metrics = [each for each in self.metrics if isinstance(each, str)]
        self.names = ("loss", *map(name_of, self.metrics))  # the scores, in the engine's order
        self.validation_names = tuple(f"val_{name}" for name in self.names)
        self._check_compatible(name, scales_targets)
        # For a resumed run to match.
        self.identity = {
            "loss": "a function" if self.function else repr(self.loss),
            "metrics": ", ".join(self.names[1:]),
        }
        skips_last_layer = link is not None and last == link
        known = _core.Metric.__members__
        kinds = [known[each if isinstance(each, str) else "external"] for each in self.metrics]
        self.native = _core.Objective(
            name, parameters, skips_last_layer, self.multi_label, self._domain, kinds
        )

    def _check_compatible(self, name: str, scales_targets: bool) -> None:
        """Refuse a loss, metrics and a scaling of the targets that do not go together."""
        if scales_targets and all(each.domain != _core.Domain.number for each in self._heads):
            raise ValueError(
                f"The loss {name!r} cannot have scaled targets. Leave out scale_targets, or use a "
                'loss such as "mse".'
            )
        if scales_targets and "accuracy" in self.metrics:
            raise ValueError("Accuracy is for classes, which cannot have scale_targets.")
        if self.is_mixed and self.named_metrics:
            raise ValueError(
                f"The metric {self.named_metrics[0]!r} cannot tell the outputs of "
                f"{type(self.loss).__name__} apart. Pass a function of the outputs and the targets."
            )

    @property
    def reads_targets(self) -> bool:
        """Whether the engine looks at targets. If not, only functions read them."""
        return self.function is None or bool(self.named_metrics)

    def target_scaling(self, fitted: Scaling) -> Scaling:
        """Return the outputs' scaling, from that of the targets. Only plain numbers are scaled."""
        ends = np.cumsum([each.outputs for each in self._heads])[:-1]
        parts = map(Scaling, *(np.split(each, ends) for each in fitted))
        scalings = [head.scaling(part) for head, part in zip(self._heads, parts, strict=True)]
        return Scaling(*map(np.concatenate, zip(*scalings, strict=True)))

    def function_scores(
        self, predict: Callable[[Matrix], Floats], x: Matrix, y: Matrix, rows: Rows | None = None
    ) -> dict[int, float]:
        """Return the metrics that are functions, by their positions among the scores."""
        functions = {at: each for at, each in enumerate(self.metrics, 1) if callable(each)}
        if not functions:
            return {}
        outputs, y = (predict(x), y) if rows is None else (predict(x[rows]), y[rows])
        return {at: float(function(outputs, y)) for at, function in functions.items()}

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
        if self.is_mixed:
            return expand_targets(self._heads, matrix, name)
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
        counts_classes = {"accuracy", "f1"} & {*self.named_metrics}
        if counts_classes and not self.classifies and matrix.shape[1] == self.outputs:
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
