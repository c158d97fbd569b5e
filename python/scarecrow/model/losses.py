"""Losses. Pass a name for the usual settings, or one of these classes for others."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Floats

# Takes a batch's outputs and targets, and returns its loss and the gradient of that loss with
# respect to the outputs.
LossFunction: TypeAlias = Callable[[Floats, NDArray[Any]], tuple[float, ArrayLike]]


@dataclass(frozen=True)
class Loss:
    """A loss that the engine computes. Its formula is in cpp/math/losses.h, under `name`."""

    name: ClassVar[str]

    def _parameters(self) -> tuple[float, ...]:
        """Return its one setting, which may be several numbers, or a placeholder."""
        settings = [getattr(self, field.name) for field in dataclasses.fields(self)]
        return tuple(np.ravel(settings[:1] or 0.0).tolist())


class MeanSquaredLoss(Loss):
    """The mean of the squared errors."""

    name = "mse"


class SumSquaredLoss(Loss):
    """The squared errors, summed over rows and outputs."""

    name = "sum_squared"


class MeanAbsoluteLoss(Loss):
    """The mean of the absolute errors."""

    name = "mae"


class PoissonLoss(Loss):
    """The mean of rate - count * ln(rate), for counts."""

    name = "poisson"


@dataclass(frozen=True)
class HuberLoss(Loss):
    """Half the squared error up to an error of `delta`, and a straight line beyond."""

    name = "huber"
    delta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.real("delta", self.delta, above=0))


@dataclass(frozen=True)
class QuantileLoss(Loss):
    """The pinball loss, whose best prediction is a quantile: one for all outputs, or one each."""

    name = "quantile"
    quantile: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        levels = tuple(
            checks.real("quantile", level, above=0, below=1) for level in np.ravel(self.quantile)
        )
        object.__setattr__(self, "quantile", levels if np.ndim(self.quantile) else levels[0])


@dataclass(frozen=True)
class TweedieLoss(Loss):
    """For amounts whose variance grows as their mean to a `power`, such as claims.

    A power of 1 suits counts, 2 is the gamma loss for positive amounts, and those between suit
    amounts that are often zero. It is half the deviance, less a term in the targets alone.
    """

    name = "tweedie"
    power: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", checks.real("power", self.power, at_least=1, at_most=2))


@dataclass(frozen=True)
class _SmoothedLoss(Loss):
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        smoothing = checks.real("label_smoothing", self.label_smoothing, at_least=0, at_most=1)
        object.__setattr__(self, "label_smoothing", smoothing)


class CrossEntropyLoss(_SmoothedLoss):
    """For one class a row, given as an index or as a row of probabilities.

    `label_smoothing` is the share of each target that is spread evenly over the classes.
    """

    name = "cross_entropy"


class BinaryCrossEntropyLoss(_SmoothedLoss):
    """For outputs that are each a yes or a no: two classes, or many labels a row.

    `label_smoothing` is the share of each target that is replaced by one half.
    """

    name = "binary_cross_entropy"


@dataclass(frozen=True)
class FocalLoss(Loss):
    """Cross-entropy times `(1 - p) ** gamma`, so easy rows count less (Lin and others, 2017).

    It is binary after a sigmoid or on a single output, and otherwise over the classes.
    """

    name = "focal"
    gamma: float = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", checks.real("gamma", self.gamma, at_least=0))


@dataclass(frozen=True)
class GaussianLoss(Loss):
    """The negative log-likelihood of a normal distribution, less its constant.

    The network has two outputs for each target: first the means, then the logarithms of the
    variances.
    """

    name = "gaussian"


@dataclass(frozen=True)
class CombinedLoss(Loss):
    """A weighted sum of losses, each on its own run of a linear last layer's outputs.

    The targets' columns are the heads' in turn; a cross-entropy or focal head may have one column
    of class indices. Such a head predicts logits, and a Poisson or Tweedie head logarithms.

    Args:
        heads: Pairs of a loss and how many outputs it has.
        weights: One for each head. By default, all 1.
    """

    name = "combined"
    heads: Sequence[tuple[str | Loss, int]]
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        heads = []
        for head in checks.as_list("heads", self.heads):
            if not isinstance(head, tuple | list) or len(head) != 2:
                raise ValueError(f'A head must be a pair such as ("mse", 3), not {head!r:.60}.')
            loss = as_loss(head[0])
            if not isinstance(loss, Loss) or isinstance(loss, CombinedLoss | SumSquaredLoss):
                raise ValueError(f"{head[0]!r:.60} cannot be the loss of a head.")
            heads.append((loss, checks.integer("A head's number of outputs", head[1], 1)))
        given = (
            [1] * len(heads) if self.weights is None else checks.as_list("weights", self.weights)
        )
        if not heads or len(given) != len(heads):
            raise ValueError("CombinedLoss needs at least one head, and a weight for each.")
        object.__setattr__(self, "heads", tuple(heads))
        weights = tuple(checks.real("A head's weight", each, at_least=0) for each in given)
        object.__setattr__(self, "weights", weights)


def describe_loss(loss: Loss) -> dict[str, Any]:
    """Return its name and settings, as JSON can hold them."""
    settings = dataclasses.asdict(loss)
    if isinstance(loss, CombinedLoss):
        settings["heads"] = [[describe_loss(cast(Loss, each)), count] for each, count in loss.heads]
    return {"loss": loss.name, "settings": settings}


def restore_loss(described: dict[str, Any]) -> Loss:
    """Return the loss that `describe_loss` was called on."""
    kind = LOSSES[checks.choice("The loss", described["loss"], LOSSES)]
    settings = {**described["settings"]}
    if kind is CombinedLoss:
        settings["heads"] = [(restore_loss(each), count) for each, count in settings["heads"]]
    return kind(**settings)


LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (
        MeanSquaredLoss,
        SumSquaredLoss,
        MeanAbsoluteLoss,
        HuberLoss,
        QuantileLoss,
        PoissonLoss,
        TweedieLoss,
        BinaryCrossEntropyLoss,
        CrossEntropyLoss,
        FocalLoss,
        GaussianLoss,
        CombinedLoss,
    )
}


def unsaved_function(*_: object) -> NoReturn:
    """Stand for the loss function of a network that has been saved, since a file holds no code."""
    raise ValueError(
        "This network was trained with a loss function, which a file or a pickle does not hold. "
        "Pass it again as loss=, or ask only for metrics=."
    )


def as_loss(loss: object) -> Loss | LossFunction:
    """Return the loss that a name, a loss or a function stands for."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, type):
        raise TypeError(f"loss is the class {loss.__name__}. Add () to make a loss of it.")
    if callable(loss):
        return loss
    names = [each for each in LOSSES if each != CombinedLoss.name]
    return LOSSES[checks.choice("loss", loss, names)]()
