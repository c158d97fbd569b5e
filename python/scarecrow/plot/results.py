"""Predictions against the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from scarecrow.data import labels
from scarecrow.plot.drawing import axes, dots, plain
from scarecrow.plot.models import as_labels

_MAX_COUNTED_CLASSES = 12
_MAX_NAMED_CLASSES = 30


def confusion_matrix(
    actual: ArrayLike,
    predicted: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often each class was taken for each. Shades are shares of the actual class.

    Args:
        actual: Labels, class indices, or what a network's `predict` returns.
        predicted: Likewise.
        names: For class indices, a name for each.
    """
    truth, guess = as_labels(actual), as_labels(predicted)
    if len(truth) != len(guess) or not len(truth):
        raise ValueError(f"actual has {len(truth):,} rows, and predicted {len(guess):,}.")
    scores = np.asarray(predicted)
    if scores.dtype.kind == "f" and (scores.ndim == 2 or (scores % 1).any()):
        # A column a class: `actual` has their positions, or else every one of their labels.
        columns, present = max(scores.size // len(scores), 2), np.unique(truth)
        if len(present) == columns:
            names = present.tolist() if names is None else names
            truth = present.searchsorted(truth)
        elif truth.dtype.kind not in "biu" or not 0 <= truth.min() <= truth.max() < columns:
            raise ValueError(
                f"actual has {len(present)} of the {columns} classes, so pass predicted labels."
            )
    if names is None:
        present, both = np.unique(np.concatenate([truth, guess]), return_inverse=True)
        names, truth, guess = present.tolist(), both[: len(truth)], both[len(truth) :]
    counts = labels.confusion_matrix(truth, guess, max(len(names), 2))[: len(names), : len(names)]
    shares, ax = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), axes(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(names) <= _MAX_NAMED_CLASSES:
        texts = [plain(name, 18) for name in names]
        size = "medium" if len(names) <= _MAX_COUNTED_CLASSES else "x-small"
        slant: dict[str, Any] = (
            {"rotation": 45, "ha": "right"} if len(texts) * max(map(len, texts)) > 30 else {}
        )
        ax.set_xticks(range(len(names)), texts, fontsize=size, **slant)
        ax.set_yticks(range(len(names)), texts, fontsize=size)
    if len(names) <= _MAX_COUNTED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    ax.set(xlabel="predicted", ylabel="actual")
    return ax


def predicted_against_actual(
    actual: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw a dot for each row, and the line on which perfect predictions would lie."""
    truth, guess = (np.asarray(each, np.float64).reshape(-1) for each in (actual, predicted))
    if len(truth) != len(guess) or not len(truth):
        raise ValueError(f"actual has {len(truth):,} values, and predicted {len(guess):,}.")
    ax = axes(ax)
    dots(ax, truth, guess)
    ends = np.nanmin([truth, guess]), np.nanmax([truth, guess])
    ax.plot(ends, ends, color="grey", linestyle="--", linewidth=1)
    ax.set(xlabel="actual", ylabel="predicted")
    return ax
