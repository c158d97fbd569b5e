"""Holding rows out, with each class in proportion."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Rows
from scarecrow._base.sparse import SparseRows, as_sparse_rows, is_sparse
from scarecrow.data.duplicates import copies_in
from scarecrow.data.labels import distinct


def strata(targets: NDArray[Any]) -> Rows | None:
    """Return each row's class, numbered from 0, if the targets look like classes.

    They do if they are one-hot rows, text, or whole numbers that mostly repeat.
    """
    if targets.ndim == 2 and targets.shape[1] > 1:
        if targets.dtype.kind not in "biuf" or not _is_one_hot(targets):
            return None
        targets = targets.argmax(axis=1)
    if targets.size != len(targets):
        return None
    column = targets.reshape(-1)
    if column.dtype.kind == "f" and not (column == np.floor(column)).all():
        return None
    present, classes = distinct(column, "y")
    return classes if 2 * len(present) <= len(column) else None


def _is_one_hot(targets: NDArray[Any]) -> bool:
    # Reductions, which make no array as large as the targets.
    return bool((targets.max(axis=1) == 1).all() and (targets.sum(axis=1) == 1).all())


def hold_out(
    count: int, fraction: float, seed: int | None, classes: Rows | None, copies: Rows | None = None
) -> NDArray[np.bool_]:
    """Return which of `count` rows are held out. Every class keeps a row if it can.

    Rows that share a number in `copies` stay on one side.
    """
    if count < 2:
        raise ValueError(f"Cannot hold rows out of {checks.plural(count, 'row')}.")
    wanted = min(max(round(count * fraction), 1), count - 1)
    random = np.random.default_rng(seed)
    if copies is not None:
        return _hold_out_copies(copies, wanted, random, classes)
    order = random.permutation(count)
    held = np.zeros(count, bool)
    if classes is None:
        held[order[:wanted]] = True
        return held
    sizes = np.bincount(classes)
    shares = sizes * (wanted / count)
    quotas = np.floor(shares).astype(np.int64)
    # The largest remainder method: spare rows go to the classes that lost most by rounding down.
    by_remainder = np.lexsort((random.random(len(sizes)), quotas - shares))
    by_remainder = by_remainder[quotas[by_remainder] < sizes[by_remainder] - 1]
    quotas[by_remainder[: wanted - quotas.sum()]] += 1
    order = order[np.argsort(classes[order], kind="stable")]
    held[order[np.arange(count) < np.repeat(np.cumsum(sizes) - sizes + quotas, sizes)]] = True
    return held


def _hold_out_copies(
    copies: Rows, wanted: int, random: np.random.Generator, classes: Rows | None
) -> NDArray[np.bool_]:
    """Hold out whole groups of copies, with about `wanted` rows in all."""
    sizes = np.bincount(copies)
    kinds = np.zeros(len(sizes), np.int64)
    if classes is not None:
        kinds[copies] = classes
    order = random.permutation(np.flatnonzero(sizes))
    order = order[np.argsort(kinds[order], kind="stable")]
    sizes, kinds = sizes[order], kinds[order]
    # Systematic sampling: in order of how far into its class each group lies, any prefix has about
    # the same share of every class.
    totals = np.bincount(kinds, sizes)
    before = np.cumsum(sizes) - sizes - (np.cumsum(totals) - totals)[kinds]
    depths = (before + random.random(len(totals))[kinds] * sizes) / totals[kinds]
    # Last come a class's only group, and any that would make up most of the rows held out.
    depths += (sizes == totals[kinds]) | (2 * sizes > wanted)
    ranked = depths.argsort(kind="stable")
    if len(order) < 2:
        raise ValueError("Cannot hold rows out of copies of one row.")
    taken = int(abs(np.cumsum(sizes[ranked]) - wanted).argmin()) + 1
    return np.isin(copies, order[ranked[: min(taken, len(order) - 1)]])


def split(
    x: ArrayLike,
    y: Any,
    fraction: float = 0.2,
    *,
    seed: int | None = None,
    stratify: bool = True,
) -> tuple[Any, Any, Any, Any]:
    """Return `x_train, x_test, y_train, y_test`, with a random `fraction` of the rows in the test.

    If `y` holds classes (text, one-hot rows, or whole numbers that mostly repeat), each gives that
    fraction of its rows, unless `stratify` is False. Oversampled copies of a row stay on one side.
    Rows keep their order. pandas objects stay what they are, a sparse matrix becomes CSR, and
    anything else an array.
    """
    fraction = checks.real("fraction", fraction, above=0, below=1)
    inputs, targets = _indexable(x, "x"), _indexable(y.toarray() if is_sparse(y) else y, "y")
    shapes = np.shape(inputs), np.shape(targets)
    if not shapes[0] or shapes[0][:1] != shapes[1][:1]:
        raise ValueError(
            f"x and y must have the same rows, but have shapes {shapes[0]} and {shapes[1]}."
        )
    classes = strata(np.asarray(targets)) if checks.flag("stratify", stratify) else None
    copies = copies_in(inputs, targets)
    held = hold_out(shapes[0][0], fraction, checks.optional_seed(seed), classes, copies)
    return _take(inputs, ~held), _take(inputs, held), _take(targets, ~held), _take(targets, held)


def _indexable(table: Any, name: str) -> Any:
    if is_sparse(table):
        return as_sparse_rows(table, name)
    return table if hasattr(table, "iloc") else np.asanyarray(table)


def _take(table: Any, rows: NDArray[np.bool_]) -> Any:
    return (table.csr if isinstance(table, SparseRows) else getattr(table, "iloc", table))[rows]
