"""The weight of each row in the loss."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows

ClassWeight: TypeAlias = Mapping[int, float] | Sequence[float] | str


def normalise(weights: Matrix | None, rows: Rows | None, name: str = "rows") -> Floats | None:
    """Return weights [rows, 1] scaled to mean 1 over `rows`.

    Scaling once, and not per batch, keeps a batch of small weights from counting as much as others.
    """
    if weights is None:
        return None
    mean = (weights if rows is None else weights[rows]).mean(dtype=np.float64)
    if mean == 0:
        raise ValueError(f"The weights of the {name} are all zero.")
    return divided(weights, mean)


def divided(weights: Matrix, mean: float) -> Floats:
    """Return weights over their mean, divided in float64 and then rounded."""
    with np.errstate(over="ignore"):  # only in rows that are left out
        scaled: Floats = np.divide(weights, mean, dtype=np.float64).astype(np.float32)
    return scaled


def class_labels(targets: Matrix, outputs: int) -> Rows:
    """Return each row's class, from class indices, one-hot rows, or one yes-or-no column."""
    if targets.shape[1] > 1:
        labels: Rows = targets.argmax(axis=1)
        return labels
    return (targets[:, 0] > 0.5 if outputs == 1 else targets[:, 0]).astype(np.int64)


def class_weights(setting: ClassWeight, counts: Rows) -> Doubles:
    """Return a weight for each class, from how many training rows each has."""
    classes = len(counts)
    if isinstance(setting, str):
        checks.choice("class_weight", setting, ["balanced"])
        return np.where(counts > 0, counts.sum() / classes / np.maximum(counts, 1), 1.0)
    if hasattr(setting, "items"):  # a dict, or a pandas Series indexed by class
        setting = dict(setting.items())
    else:
        if np.shape(setting) != (classes,):
            raise ValueError(
                f'class_weight must be "balanced", a dict, or a list of {classes} weights.'
            )
        setting = dict(enumerate(setting))
    weights = np.ones(classes)
    for label, weight in setting.items():
        if label not in range(classes):
            raise ValueError(
                f"class_weight names the class {label!r}, but the classes are 0 to {classes - 1}."
            )
        weights[int(label)] = checks.real(f"The weight of class {label}", weight, at_least=0)
    return weights
