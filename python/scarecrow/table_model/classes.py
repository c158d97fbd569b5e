"""From the networks' blend to calibrated probabilities of classes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles, Floats, softmax
from scarecrow.model.model_file import Snapshot
from scarecrow.table_model.fitted import Fitted, numbers

_MAX_LABEL_BYTES = 2**20


class Calibration(NamedTuple):
    """Temperature scaling of each class's evidence, log(probability / prior), with a bias.

    Positive and negative evidence each have a temperature. A single one would be set by a rare
    class's many low probabilities, and leave its few high ones, which matter most, too low.

    Attributes:
        usual: The logarithm of each class's prior.
        sharpness: The inverse temperatures, for positive and for negative evidence.
        shifts: Each class's bias.
    """

    usual: list[float]
    sharpness: list[float]
    shifts: list[float]

    def apply(self, logits: Doubles) -> Doubles:
        """Return calibrated probabilities [rows, classes]."""
        above, below = split_evidence(logits, np.array(self.usual))
        scaled = above * self.sharpness[0] + below * self.sharpness[1]
        calibrated: Doubles = softmax(scaled + np.add(self.shifts, self.usual))
        return calibrated


def split_evidence(logits: Doubles, log_priors: Doubles) -> tuple[Doubles, Doubles]:
    """Return smooth parts above and below zero, which add up to the whole."""
    ratios = np.maximum(softmax(logits), 1e-300) * np.exp(-log_priors)
    above, whole = np.log1p(ratios), np.log(ratios)
    return above, whole - above


class FittedClassifier(Fitted):
    """See `TableClassifier`."""

    classes_: NDArray[Any]
    _TYPE = "TableClassifier"
    _POSTPROCESSING = Calibration

    def _outputs(self, x: Floats) -> Doubles:
        probabilities: Doubles = self.postprocessing_.apply(self._blend(x))
        return probabilities

    def _describe_targets(self) -> Snapshot:
        return Snapshot(_describe_labels(self.classes_) | self.postprocessing_._asdict(), {})

    def _restore_targets(self, described: dict[str, Any], tensors: dict[str, Any]) -> None:
        count = len(self.baseline_)
        self.classes_ = _restore_labels(described, count)
        self.postprocessing_ = Calibration(
            numbers(described, "usual", count, -100, 0).tolist(),
            numbers(described, "sharpness", 2, 1e-6, 1e6).tolist(),
            numbers(described, "shifts", count, -1e6, 1e6).tolist(),
        )


def _describe_labels(classes: NDArray[Any]) -> dict[str, Any]:
    """Return the classes as JSON can hold them. Objects such as intervals become their text."""
    if classes.dtype.kind == "S":
        labels = [each.decode("latin-1") for each in classes.tolist()]
    elif classes.dtype.kind == "m":
        labels = classes.astype(np.int64).tolist()
    else:
        plain = classes.astype(str) if classes.dtype.kind == "M" else classes
        items = (each.item() if isinstance(each, np.generic) else each for each in plain)
        labels = [each if isinstance(each, str | int | float) else str(each) for each in items]
    return {"classes": labels, "dtype": classes.dtype.str}


def _restore_labels(described: dict[str, Any], count: int) -> NDArray[Any]:
    """Return the classes that `_describe_labels` was called on, of which there must be so many."""
    labels, dtype = described["classes"], np.dtype(str(described["dtype"]))
    if (
        isinstance(labels, list)
        and all(isinstance(each, str | int | float) and each == each for each in labels)
        and dtype.kind in "biufcmMOSU"
        and dtype.itemsize <= _MAX_LABEL_BYTES
        and len(labels) == count
    ):
        is_bytes = dtype.kind == "S"
        classes = np.array([each.encode("latin-1") if is_bytes else each for each in labels], dtype)
        if _describe_labels(classes)["classes"] == labels and len({*labels}) == count:
            return classes
    raise ValueError(f"Its 'classes' are not {count:,} different labels of their 'dtype'.")
