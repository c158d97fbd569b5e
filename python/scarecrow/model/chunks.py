"""Data that comes a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from scarecrow._base.arrays import check_column_order, column_names
from scarecrow._base.sparse import is_sparse
from scarecrow.model.objective import Objective
from scarecrow.model.state import State
from scarecrow.model.subsets import Subset, checked

Chunks: TypeAlias = Iterable[Any] | Callable[[], Iterable[Any]]


def are_chunks(given: Any) -> bool:
    """Return whether this holds `(x, y)` pairs, and is not an array or one such pair itself."""
    if isinstance(given, list | tuple):
        return all(
            isinstance(each, list | tuple)
            and len(each) in (2, 3)
            and (type(each) is tuple or np.ndim(each[0]) == 2)
            and not np.isscalar(each[0])
            for each in given
        )
    is_array = hasattr(type(given), "__array__") or is_sparse(given)
    is_iterable = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return not is_array and (callable(given) or is_iterable)


def as_chunks(x: Any, y: Any, sample_weight: Any) -> Any:
    """Return `x` itself if there is no `y`, and otherwise the arrays as one chunk."""
    if y is not None:
        return [(x, y, sample_weight)]
    if sample_weight is not None:
        raise ValueError("Each chunk brings its own weights, as (x, y, weights).")
    return x


def one_pass_error(why: str, role: str = "") -> ValueError:
    """Return the error for chunks that are an iterator, where something must read them again."""
    return ValueError(
        f"The {role}chunks are a generator, which can be read only once, but {why} needs more "
        "passes. Pass the function that makes it, without calling that."
    )


class ChunkReader:
    """Checks each chunk of some data, on each pass over them. `role` starts their names.

    Attributes:
        is_one_pass: Whether they are an iterator, which can be read only once.
        columns: The names of the inputs, once a chunk has had any.
    """

    def __init__(self, chunks: Any, state: State, objective: Objective, role: str = "") -> None:
        if not are_chunks(chunks):
            raise ValueError(
                "There are no targets. Pass x and y, or else chunks: a list or a loader of (x, y) "
                "pairs, or a function that yields them."
            )
        self.source, self._state, self._objective, self._role = chunks, state, objective, role
        self.is_one_pass, self.columns = isinstance(chunks, Iterator), state.columns

    def __iter__(self) -> Iterator[Subset]:
        chunks = self.source() if callable(self.source) else self.source
        if not isinstance(chunks, Iterable):
            raise ValueError(
                f"The function for the {self._role}chunks must yield or return (x, y) pairs, but "
                f"returned {chunks!r:.60}."
            )
        for number, chunk in enumerate(chunks):
            try:
                if not isinstance(chunk, list | tuple) or len(chunk) not in (2, 3):
                    raise ValueError(f"it must be (x, y) or (x, y, weights), not {chunk!r:.60}.")
                check_column_order(self.columns, names := column_names(chunk[0]), "inputs")
                self.columns = self.columns or names
                if getattr(chunk[0], "shape", ())[:1] == (0,):  # as after a filter
                    continue
                found = checked(self._state, self._objective, chunk[0], chunk[1], *chunk[2:])
            except ValueError as error:
                raise ValueError(
                    f"In {self._role}chunk {number:,}, counted from 0: {error}"
                ) from error
            yield found
