"""The losses of a table regressor, by name."""

import numpy as np

from scarecrow.model.losses import (
    Loss,
    MeanAbsoluteLoss,
    MeanSquaredLoss,
    PoissonLoss,
    QuantileLoss,
    TweedieLoss,
)

_NAMED = {
    "squared_error": MeanSquaredLoss(),
    "absolute_error": MeanAbsoluteLoss(),
    "poisson": TweedieLoss(1),
    "gamma": TweedieLoss(2),
    "tweedie": TweedieLoss(),
    "quantile": QuantileLoss(),
}


def table_loss(given: object) -> Loss:
    """Return the loss for a name, for text such as "tweedie:1.3", or for one of the library's."""
    if isinstance(given, str):
        name, _, listed = given.partition(":")
        if given in _NAMED:
            return _NAMED[given]
        try:
            numbers = [*map(float, listed.split(","))]
        except ValueError:
            numbers = []
        if name == "tweedie" and len(numbers) == 1:
            given = TweedieLoss(numbers[0])
        elif name == "quantile" and numbers:
            given = QuantileLoss(numbers if len(numbers) > 1 else numbers[0])
    if isinstance(given, QuantileLoss) and (np.diff(quantiles_of(given)) <= 0).any():
        raise ValueError(f"The quantiles must be in ascending order, not {given.quantile}.")
    if isinstance(given, MeanSquaredLoss | MeanAbsoluteLoss | TweedieLoss | QuantileLoss):
        return given
    if isinstance(given, PoissonLoss):
        return _NAMED["poisson"]
    raise ValueError(
        f"loss must be one of {', '.join(map(repr, _NAMED))}, or like 'tweedie:1.3' or "
        f"'quantile:0.1,0.9', not {given!r:.60}."
    )


def name_of(loss: Loss) -> str:
    """Return the text for which `table_loss` gives this loss."""
    if names := [name for name, each in _NAMED.items() if each == loss]:
        return names[0]
    numbers = [loss.power] if isinstance(loss, TweedieLoss) else quantiles_of(loss)
    return f"{loss.name}:{','.join(map(repr, numbers))}"


def quantiles_of(loss: Loss) -> list[float]:
    """Return those that a loss predicts, if any."""
    return [*np.ravel(loss.quantile).tolist()] if isinstance(loss, QuantileLoss) else []
