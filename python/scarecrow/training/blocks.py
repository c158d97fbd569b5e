"""From chunks of any size to shuffled blocks of whole batches, read ahead in another thread."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from scarecrow._base.arrays import Matrix
from scarecrow._base.sparse import SparseRows, as_sparse_rows
from scarecrow.model.subsets import Subset

_Item = TypeVar("_Item")

_BUFFER_BYTES = 2**26


def taken(subset: Subset, rows: Any) -> Subset:
    """Return some rows: a view for a slice, and a copy for their numbers."""
    return _mapped(subset, lambda matrix: _rows_of(matrix, rows))


def _mapped(subset: Subset, change: Callable[[Matrix], Matrix]) -> Subset:
    weights = None if subset.weights is None else change(subset.weights)
    return Subset(change(subset.inputs), change(subset.targets), weights)


def _rows_of(matrix: Matrix, rows: Any) -> Any:
    is_plain = isinstance(matrix, np.ndarray) and not isinstance(rows, slice)
    return matrix.take(rows, axis=0) if is_plain else matrix[rows]  # `take` is the faster


def stacked(parts: Sequence[Subset]) -> Subset:
    """Return all their rows. They are sparse if any part's are."""
    if len(parts) == 1:
        return parts[0]
    inputs: Any = [each.inputs for each in parts]
    if any(isinstance(each, SparseRows) for each in inputs):
        from scipy import sparse

        matrices = [sparse.csr_array(getattr(each, "csr", each)) for each in inputs]
        inputs = as_sparse_rows(sparse.vstack(matrices), "inputs")
    else:
        inputs = np.concatenate(inputs)
    weights = None
    if any(each.weights is not None for each in parts):
        weights = np.concatenate(
            [
                np.ones((each.size, 1), np.float32) if each.weights is None else each.weights
                for each in parts
            ]
        )
    return Subset(inputs, np.concatenate([each.targets for each in parts]), weights)


def _rows_in_buffer(chunk: Subset) -> int:
    """Return how many rows like these fill the default buffer."""
    inputs: Any = chunk.inputs
    arrays = (inputs.csr.data, inputs.csr.indices) if isinstance(inputs, SparseRows) else (inputs,)
    return int(_BUFFER_BYTES * chunk.size // sum(each.nbytes for each in (*arrays, chunk.targets)))


def blocks_of(
    chunks: Iterable[Subset],
    batch_rows: int,
    buffer_rows: int | None,
    random: "np.random.Generator | None",
) -> Iterator[Subset]:
    """Yield all the rows, in blocks of whole batches but for the last.

    Whenever the buffer is full, a random half of it leaves. So a row may wait for several fillings,
    and mixes with rows from further away than the buffer is long.
    """
    held: list[Subset] = []
    count = block_rows = 0

    def drawn(size: int) -> Subset:
        whole = stacked(held)
        held.clear()
        order = np.arange(count) if random is None else random.permutation(count)
        if size < count:
            held.append(taken(whole, np.sort(order[size:])))
        return whole._replace(rows=order[:size])  # which the engine gathers in place

    for chunk in chunks:
        if not block_rows:
            half = (buffer_rows or _rows_in_buffer(chunk)) // 2
            block_rows = max(half // batch_rows, 1) * batch_rows
        start = 0
        while start < chunk.size:
            if count == 2 * block_rows:
                yield drawn(block_rows)
                count = block_rows
            part = taken(chunk, slice(start, start + 2 * block_rows - count))
            # A copy, since a loader may fill the same arrays again.
            held.append(_mapped(part, lambda matrix: matrix.copy()))
            start, count = start + part.size, count + part.size
    if count:
        yield drawn(count)


def read_ahead(items: Iterator[_Item], closed: threading.Event) -> Generator[_Item, None, None]:
    """Yield the items, each of which another thread makes while the one before it is in use.

    Closing this sets `closed`, which `items` should heed, and waits for that thread.
    """
    # In a list, an item; an error; or None at the end.
    handed: queue.Queue[list[_Item] | BaseException | None] = queue.Queue()
    wanted = threading.Semaphore()

    def read() -> None:
        try:
            while wanted.acquire() and not closed.is_set():
                handed.put([next(items)])
        except StopIteration:
            handed.put(None)
        except BaseException as error:
            handed.put(error)

    reader = threading.Thread(target=read, name="scarecrow reader", daemon=True)
    reader.start()
    try:
        while isinstance(found := handed.get(), list):
            wanted.release()
            yield found.pop()
        if found:
            raise found
    finally:
        closed.set()
        wanted.release()
        reader.join()
