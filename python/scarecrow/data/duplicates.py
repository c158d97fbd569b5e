"""Finding rows that were copied, as by oversampling."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles, Rows
from scarecrow._base.sparse import SparseRows

# Fewer copies than this share of the rows are left alone.
_MIN_SHARE = 0.02
# The most that a row may be likely to equal some other row by chance.
_MAX_CHANCE = 1e-3
# Fewer distinct rows than this may be a whole alphabet, such as the bitmaps of a font.
_MIN_DISTINCT = 100
_SAMPLE_ROWS = 4096  # for the columns' statistics
_CHUNK_CELLS = 2**15  # hashed at once, within the cache
_HASHED_COLUMNS = 32
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


def duplicate_groups(blocks: Iterable[Any], numbers: int) -> Rows | None:
    """Return a group number for each row, shared by its copies; or None if few rows are copies.

    A copy on the other side of a split would make memorising look like learning. Rows that chance
    could have made equal, as in a repeated truth table, are no copies.

    Args:
        blocks: Columns, pandas Series or [rows, ...] arrays. The last one holds the targets.
        numbers: How many of the columns, from the first, count as evidence against chance.
    """
    blocks = list(blocks)
    if (count := len(blocks[0])) < 2:
        return None
    # The birthday bound: if enough rows are copies, this sample is expected to hold 30 pairs.
    size = math.isqrt(round(30 * count / _MIN_SHARE))
    if 2 * size < count:
        sample = np.sort(np.random.default_rng(0).choice(count, size, replace=False))
        if _distinct_count(_hashes(blocks, sample)) == size:
            return None
    hashes = _hashes(blocks, None)
    if _distinct_count(hashes) >= (1 - _MIN_SHARE) * count:
        return None
    _, first, groups = np.unique(hashes, return_index=True, return_inverse=True)
    # By first appearance, since the hashes of text differ between processes.
    order = first.argsort()
    sample = first[order][:: -(-len(first) // _SAMPLE_ROWS)]
    if not _beyond_chance(islice(_columns(blocks, sample), numbers), len(first)):
        return None
    # Equal inputs with different targets are separate records, such as wholly blank ones.
    _, inputs, targets = np.unique(
        _hashes(blocks[:-1], first), return_inverse=True, return_counts=True
    )
    leaders = np.where(targets[inputs][groups] > 1, np.arange(count), first[groups])
    numbered: Rows = np.unique(leaders, return_inverse=True)[1]
    return numbered if numbered.max() < (1 - _MIN_SHARE) * count - 1 else None


def copies_in(x: Any, y: Any) -> Rows | None:
    """Return the `duplicate_groups` of inputs and targets, dense, sparse or in pandas."""
    if isinstance(x, SparseRows):
        x = _hashed_columns(x.csr)
    # A frame of mixed types would become an array of Python objects, which is slow.
    mixed = hasattr(x, "columns") and len(set(x.dtypes)) > 1
    blocks = [column for _, column in x.items()] if mixed else [x]
    return duplicate_groups([*blocks, y], math.prod(x.shape[1:]))


def row_hashes(x: Any, y: Any) -> NDArray[np.uint64]:
    """Return a hash of each row of numeric inputs and targets, whatever rows come with it."""
    return _hashes([_hashed_columns(x.csr) if isinstance(x, SparseRows) else x, y], None)


def _hashed_columns(csr: Any) -> Doubles:
    """Return sparse rows as a few dense columns, in which only equal rows stay equal."""
    columns, width = csr.shape[1], min(csr.shape[1], _HASHED_COLUMNS)
    factors = np.random.default_rng(0).uniform(1, 2, columns)
    parts = factors, np.arange(columns) % width, np.arange(columns + 1)
    return np.asarray((csr @ type(csr)(parts, shape=(columns, width))).toarray())


def _distinct_count(hashes: NDArray[np.uint64]) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + 1


def _bits(cells: NDArray[Any]) -> NDArray[np.uint64]:
    """Return [rows, columns] of 64 bits, which equal cells share."""
    flat = cells.reshape(len(cells), -1)
    if flat.dtype.kind == "f":
        return (flat.astype(np.float64) + 0.0).view(np.uint64)  # -0.0 becomes 0.0
    if flat.dtype.kind in "biumM":
        return flat.astype(np.int64).view(np.uint64)
    # Through text, since NaN hashes by its address and a list not at all.
    hashed = np.fromiter(map(hash, map(str, flat.ravel().tolist())), np.int64, flat.size)
    return hashed.view(np.uint64).reshape(flat.shape)


def _cells(block: Any, rows: Rows | slice) -> NDArray[np.uint64]:
    return _bits(np.asarray(getattr(block, "iloc", block)[rows]))


def _hashes(blocks: Sequence[Any], rows: Rows | None) -> NDArray[np.uint64]:
    """Return a hash of each of some rows, or of all. A collision only keeps two rows together."""
    hashes = np.zeros(len(blocks[0] if rows is None else rows), np.uint64)
    random = np.random.default_rng(0)
    for block in blocks:
        factors = random.bit_generator.random_raw(math.prod(block.shape[1:])) | np.uint64(1)
        step = max(_CHUNK_CELLS // max(len(factors), 1), 1)
        for start in range(0, len(hashes), step):
            part = slice(start, start + step)
            bits = _cells(block, part if rows is None else rows[part])
            # Round numbers differ only in their top bits, which a product would push out.
            bits ^= bits >> np.uint64(32)
            bits *= _ODD
            bits ^= bits >> np.uint64(32)
            hashes[part] += bits @ factors
    return hashes


def _columns(blocks: Sequence[Any], rows: Rows) -> Iterator[NDArray[np.uint64]]:
    for block in blocks:
        yield from _cells(block, rows).T


def _beyond_chance(columns: Iterable[NDArray[np.uint64]], distinct: int) -> bool:
    """Return whether rows with these columns would hardly ever be equal by chance.

    That is so with two columns of mostly different values, or with many columns of few.
    """
    varied, matches = 0, float(distinct)  # the rows that one would equal, in independent columns
    for column in columns:
        counts = np.unique(column, return_counts=True)[1]
        varied += len(counts) > max(distinct / 2, 20)
        matches *= float(np.square(counts / len(column)).sum())
        if varied >= 2 or (matches < _MAX_CHANCE and distinct >= _MIN_DISTINCT):
            return True
    return False
