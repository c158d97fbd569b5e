"""A classifier's labels, which may have any dtype: reading, matching and storing them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d

from scarecrow._base.arrays import Rows
from scarecrow.data.labels import distinct
from scarecrow.tabular.cells import Cells, text_of
from scarecrow.tabular.levels import Levels

_MAX_LABEL_BYTES = 2**20


def read(y: NDArray[Any]) -> tuple[NDArray[Any], Rows]:
    """Return the sorted classes, and each row's position among them."""
    y = y.astype(object) if y.dtype.kind == "T" else y
    if y.ndim > 1:
        y = y[column_or_1d(np.arange(y.size).reshape(y.shape), warn=True), 0]
    classes, labels = distinct(y, "y")
    # scikit-learn's metrics refuse numbers in an array of objects.
    if classes.dtype == object and all(
        isinstance(each, int | float | bytes | np.number | np.bool_) for each in classes
    ):
        typed = np.array(classes.tolist())
        classes = typed if typed.tolist() == classes.tolist() else classes
    return classes, labels


def positions(classes: NDArray[Any], y: ArrayLike) -> Rows:
    """Return each label's position among the classes, whatever its type; or -1 for a new one."""
    present, rows = read(np.asarray(y))
    known = {text_of(label): at for at, label in enumerate(classes)}
    names = Levels([*known]).read(Cells(present))
    found = [
        known.get(text_of(label), known.get(name, -1))
        for label, name in zip(present, names, strict=True)
    ]
    return np.array(found, np.int64)[rows]


def describe(classes: NDArray[Any]) -> dict[str, Any]:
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


def restore(described: dict[str, Any], count: int) -> NDArray[Any]:
    """Return the classes that `describe` was called on, of which there must be so many."""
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
        if describe(classes)["classes"] == labels and len({*labels}) == count:
            return classes
    raise ValueError(f"Its 'classes' are not {count:,} different labels of their 'dtype'.")
