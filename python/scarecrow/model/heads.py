"""A loss matched to the outputs that it reads: all, or one head of a combined loss."""

from typing import NamedTuple

import numpy as np

from scarecrow import _core
from scarecrow._base.arrays import Matrix
from scarecrow._base.checks import plural
from scarecrow.model.losses import CombinedLoss, Loss, LossFunction, as_loss
from scarecrow.model.scaling import Scaling

# A loss that is a likelihood: the last layer that goes with it, and what its targets may be. Such
# a loss reads the logits under that layer, where nothing has overflowed or rounded to 0 or 1.
_LIKELIHOODS = {
    "cross_entropy": ("softmax", _core.Domain.distribution),
    "focal": ("softmax", _core.Domain.distribution),
    "binary_cross_entropy": ("sigmoid", _core.Domain.probability),
    "binary_focal": ("sigmoid", _core.Domain.probability),
    "poisson": ("exponential", _core.Domain.non_negative),
    "tweedie": ("exponential", _core.Domain.non_negative),
}


class Head(NamedTuple):
    """A loss and its outputs.

    Attributes:
        name: The loss's, in cpp/math/losses.h.
        parameters: One for all the outputs, or one each.
        link: The activation that turns what the loss reads into predictions.
    """

    name: str
    parameters: tuple[float, ...]
    outputs: int
    link: str | None
    domain: _core.Domain

    @property
    def target_columns(self) -> int:
        """How many columns of targets it takes, unless it is given just one."""
        return self.outputs // 2 if self.name == "gaussian" else self.outputs

    @property
    def takes_one_column(self) -> bool:
        """Whether one column of targets can serve all its outputs, as class indices do."""
        return self.link == "softmax" or len(self.parameters) > 1

    def expand_targets(self, targets: Matrix, name: str) -> Matrix:
        """Return its checked targets, with a column for each output."""
        are_indices = self.link == "softmax" and targets.shape[1] == 1
        domain = _core.Domain.class_index if are_indices else self.domain
        _core.check(targets, name, domain, self.outputs)
        if are_indices:
            return np.asarray(targets == np.arange(self.outputs), np.float32)
        return np.tile(targets, self.outputs // targets.shape[1])

    def scaling(self, fitted: Scaling) -> Scaling:
        """Return how its outputs are scaled, given the scaling of `expand_targets`'s columns."""
        if self.link:  # logits and logarithms are not scaled
            return Scaling(np.zeros(self.outputs), np.ones(self.outputs))
        if self.name != "gaussian":  # a loss function may have one target for several outputs
            return Scaling(*np.broadcast_to(fitted, (2, self.outputs)))
        # The means are scaled like their targets. The logarithm of a variance is only shifted.
        centre, spread = (each[: self.target_columns] for each in fitted)
        return Scaling(np.r_[centre, 2 * np.log(spread)], np.r_[spread, np.ones_like(spread)])


def heads_of(loss: Loss | LossFunction, last: str | None, outputs: int) -> list[Head]:
    """Return the heads of a loss on a network with this last activation, if they fit each other."""
    if not isinstance(loss, CombinedLoss):
        return [_head(loss, last, outputs)]
    if last:
        raise ValueError(f"A CombinedLoss needs a linear last layer, not {last}.")
    if (total := sum(count for _, count in loss.heads)) != outputs:
        raise ValueError(
            f"The loss's heads have {plural(total, 'output')}, but the last layer has {outputs:,}."
        )
    return [_head(as_loss(each), None, count) for each, count in loss.heads]


def _head(loss: Loss | LossFunction, last: str | None, outputs: int) -> Head:
    name, parameters = (
        (loss.name, loss._parameters()) if isinstance(loss, Loss) else ("external", (0.0,))
    )
    if name == "focal" and (last == "sigmoid" or (outputs == 1 and last != "softmax")):
        name = "binary_focal"
    link, domain = _LIKELIHOODS.get(name, (None, _core.Domain.number))
    if name == "poisson" and last == "softplus":
        name, link = "poisson_of_rate", None
    elif link and last not in (None, link):
        raise ValueError(
            f"The loss {name!r} needs a last layer that is {link} or linear, not {last}."
        )
    if link == "softmax" and outputs == 1:
        raise ValueError(
            f"{name} needs an output for each class, but the last layer has only one. "
            "For two classes, use a sigmoid output, or two outputs."
        )
    if name == "gaussian" and (last or outputs % 2):
        raise ValueError(
            "GaussianLoss needs a linear last layer with two outputs for each target: the means, "
            "and then the logarithms of the variances."
        )
    if len(parameters) not in (1, outputs):
        raise ValueError(
            f"The loss has {plural(len(parameters), 'quantile')}, but the last layer has "
            f"{plural(outputs, 'output')}."
        )
    return Head(name, parameters, outputs, link, domain)


def combined_parameters(heads: list[Head], weights: list[float]) -> list[float]:
    """Return what `Combined` in cpp/math/losses.h takes."""
    described, each_output, first = [float(len(heads))], [], 0
    for head, weight in zip(heads, weights, strict=True):
        factor = weight if head.link == "softmax" else weight / head.outputs
        described += [_core.loss_number(head.name), first, head.outputs, factor]
        each_output += np.resize(head.parameters, head.outputs).tolist()
        first += head.outputs
    return described + each_output


def expand_targets(heads: list[Head], targets: Matrix, name: str) -> Matrix:
    """Return the heads' targets with a column for each output."""
    short = [1 if each.takes_one_column else each.target_columns for each in heads]
    full = [each.target_columns for each in heads]
    widths = short if sum(short) == targets.shape[1] else full
    if sum(widths) != targets.shape[1]:
        counts = " or ".join(dict.fromkeys(str(sum(each)) for each in (short, full)))
        raise ValueError(
            f"{name} has {plural(targets.shape[1], 'column')}, but the loss takes {counts}."
        )
    parts = np.split(targets, np.cumsum(widths)[:-1], axis=1)
    places = [
        f"{name}, in head {number}," if len(heads) > 1 else name for number in range(len(heads))
    ]
    return np.hstack([*map(Head.expand_targets, heads, parts, places)])
