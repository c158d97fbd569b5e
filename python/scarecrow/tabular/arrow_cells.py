"""A column of text that stays in Arrow's buffers, with no Python object for each cell."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scarecrow._base.arrays import Rows
from scarecrow.tabular.cells import Cells, text_of


class ArrowCells(Cells):
    """`stored` is an Arrow array of `large_string`, with no nulls."""

    @cached_property
    def values(self) -> NDArray[Any]:
        return np.fromiter(self.stored.to_pylist(), object, len(self))

    @property
    def kind(self) -> str:
        return "O"

    def take(self, rows: Any) -> Cells:
        positions = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        positions = np.flatnonzero(positions) if positions.dtype == bool else positions
        return replace(self, stored=self.stored.take(_wrapped(positions)))

    def packed(self) -> tuple[Any, Rows]:
        _, ends, data = self.stored.buffers()
        return data or b"", np.frombuffer(ends, np.int64, len(self) + 1, 8 * self.stored.offset)

    @cached_property
    def distinct(self) -> tuple[list[Any], Rows]:
        encoded = self.stored.dictionary_encode()
        positions = np.from_dlpack(encoded.indices).astype(np.int64)
        return [text.strip() for text in encoded.dictionary.to_pylist()], positions

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        """Return columns of text, of either kind, one after another."""
        arrays = [
            each.stored
            if isinstance(each, cls)
            else string_array([*map(text_of, each.values.tolist())])
            for each in parts
        ]
        return cls(pa.concat_arrays(arrays))


# These two build their arrays from buffers, since `pa.array` would import pandas.
def _wrapped(positions: Rows) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(positions, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(positions), [None, buffer])


def string_array(values: Sequence[str]) -> Any:
    """Return an Arrow array of `large_string`."""
    data = (joined := "".join(values)).encode()
    lengths = map(len, values if joined.isascii() else map(str.encode, values))
    buffers = np.fromiter(accumulate(lengths, initial=0), np.int64, len(values) + 1), data
    return pa.Array.from_buffers(
        pa.large_string(), len(values), [None, *map(pa.py_buffer, buffers)]
    )
