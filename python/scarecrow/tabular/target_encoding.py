"""Looking up what the training rows of a level, or of a pair of levels, said about the target."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scarecrow import _core
from scarecrow._base.arrays import Floats, Rows

CODE_BITS = 24


def keys_of(pairs: list[tuple[str, str]], codes: Mapping[str, Rows]) -> Rows:
    """Return [rows, pairs]: one number for the pair of columns and both their levels."""
    position_of = {name: position for position, name in enumerate(codes)}
    first, second = ([position_of[pair[side]] for pair in pairs] for side in range(2))
    table = np.array([*codes.values()]).T.copy()
    keys: Rows = (table << CODE_BITS).take(first, axis=1)
    keys += table.take(second, axis=1)
    keys += key_offsets(len(pairs))
    return keys


def key_offsets(pairs: int) -> Rows:
    """Return what each pair adds to its codes. With it a new level is 0, which no key has."""
    return (np.arange(pairs) << 2 * CODE_BITS) + (1 << CODE_BITS) + 1


@dataclass(frozen=True)
class TargetEncoding:
    """A table of inputs for the levels that training had. Any other gets its last row, of zeros.

    Attributes:
        pairs: Of the names of categories. A column alone is paired with itself.
        keys: See `keys_of`.
        values: [keys + 1, inputs of each pair].
    """

    pairs: list[tuple[str, str]]
    keys: Rows
    values: Floats

    @cached_property
    def _index(self) -> _core.KeyIndex:
        return _core.KeyIndex(self.keys)

    def inputs(self, codes: Mapping[str, Rows], threads: int) -> Floats:
        """Return [rows, pairs * inputs of each] for the categories' codes."""
        found = self._index.find(keys_of(self.pairs, codes), threads)
        return self.values.take(found, axis=0).reshape(len(found), -1)
