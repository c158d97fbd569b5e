"""A classifier's labels, which may have any dtype: reading and matching them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d

from scarecrow._base.arrays import Rows
from scarecrow.data.labels import distinct
from scarecrow.tabular.cells import Cells, text_of
from scarecrow.tabular.levels import Levels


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
