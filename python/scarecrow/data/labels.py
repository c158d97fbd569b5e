"""Helpers for class labels."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Floats, Rows, as_matrix, as_numbers, check_finite
from scarecrow.data.weighting import class_labels


def distinct(labels: NDArray[Any], name: str) -> tuple[NDArray[Any], Rows]:
    """Return the sorted distinct labels, and each row's position among them."""
    try:
        missing = labels != labels
        if missing.any():
            raise ValueError(
                f"{name} has a missing value at row {missing.argmax()}. Fill it or drop the row."
            )
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} has missing values, or mixes text with other values.") from error


def one_hot(labels: ArrayLike, classes: int | Sequence[Any] | None = None) -> Floats:
    """Return [rows, classes], with a 1 in each row at its class and 0 elsewhere.

    Args:
        labels: A class index or a name for each row.
        classes: How many classes there are, or their names in the order of the columns. By default,
            indices run up to the largest, and names are sorted. Give it whenever two sets of labels
            must get the same columns.

    Example:
        >>> one_hot(["b", "a"]).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
    """
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"labels has shape {array.shape}, but must hold one label a row.")
    if not isinstance(classes, Sized) and (classes is not None or array.dtype.kind in "biuf"):
        indices, count = _indices(as_numbers(array, "labels"), classes, "labels")
    else:
        present, indices = distinct(array, "labels")
        names = present.tolist() if classes is None else _class_names(classes)
        columns = {name: column for column, name in enumerate(names)}
        if unknown := [name for name in present.tolist() if name not in columns]:
            raise ValueError(f"labels has {unknown[0]!r}, which is not among the classes.")
        indices = np.array([columns[name] for name in present.tolist()], np.int64)[indices]
        count = len(names)
    encoded = np.zeros((len(indices), count), np.float32)
    encoded[np.arange(len(indices)), indices] = 1
    return encoded


def _class_names(classes: object) -> list[Any]:
    # A set's order differs from one process to the next, and a dict's values would be ignored.
    names: list[Any] = [*np.asarray(classes, object).tolist()]
    if isinstance(classes, set | frozenset | Mapping) or len({*names}) < len(names):
        raise ValueError(
            f"classes must be a number, or a list of distinct names, not {classes!r:.60}."
        )
    return names


def _indices(labels: NDArray[Any], classes: object, name: str) -> tuple[Rows, int]:
    """Return checked class indices, and the number of classes."""
    column = check_finite(as_matrix(labels.reshape(-1, 1), name), name)
    count = int(column.max(initial=0)) + 1 if classes is None else classes
    count = checks.integer("The number of classes", count, 1, checks.MAX_WIDTH)
    _core.check(column, name, _core.Domain.class_index, count)
    return column[:, 0].astype(np.int64), count


def confusion_matrix(actual: ArrayLike, predicted: ArrayLike, classes: int | None = None) -> Rows:
    """Return counts [actual class, predicted class].

    Each argument holds class indices, rows with a column a class, or one probability a row, so
    `net.predict(x)` can be passed as it is.

    Example:
        >>> confusion_matrix([0, 1, 1], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]]).tolist()
        [[1, 0], [1, 1]]
    """
    sides, count = [], 2
    for name, values in (("actual", actual), ("predicted", predicted)):
        array = as_numbers(values, name)
        matrix = check_finite(as_matrix(array[:, None] if array.ndim == 1 else array, name), name)
        if matrix.shape[1] > 1 or ((matrix >= 0) & (matrix <= 1)).all():
            count = max(count, matrix.shape[1])
            matrix = class_labels(matrix, matrix.shape[1])
        elif (matrix != np.floor(matrix)).any():
            raise ValueError(
                f"{name} has neither classes nor probabilities. For logits, pass logits > 0."
            )
        indices, needed = _indices(matrix, classes, name)
        sides.append(indices)
        count = max(count, needed)
    if len(sides[0]) != len(sides[1]):
        raise ValueError(f"actual has {len(sides[0]):,} rows, but predicted has {len(sides[1]):,}.")
    checks.integer("The number of classes", count, 1, 30_000)
    return np.bincount(sides[0] * count + sides[1], minlength=count**2).reshape(count, count)
