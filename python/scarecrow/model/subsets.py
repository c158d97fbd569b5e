"""A user's inputs, targets and weights, checked against a network."""

import zlib
from typing import NamedTuple

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Matrix, Rows, as_weights, check_some_rows, column_names
from scarecrow._base.sparse import SparseRows
from scarecrow.model.objective import Objective
from scarecrow.model.state import State

_FINGERPRINT_CELLS = 2**16


class Subset(NamedTuple):
    """Some rows of some matrices: those listed, or all."""

    inputs: Matrix
    targets: Matrix
    weights: Matrix | None = None
    rows: Rows | None = None
    columns: tuple[str, ...] | None = None  # the inputs' names, if they had any

    @property
    def size(self) -> int:
        """How many rows take part."""
        return len(self.inputs if self.rows is None else self.rows)

    def weighted_rows(self) -> Rows | None:
        """Return the rows that take part with a weight above zero, or None for all the data's."""
        if self.weights is None or self.weights.all():
            return self.rows
        rows = np.arange(self.size) if self.rows is None else self.rows
        return np.compress(self.weights[rows, 0] > 0, rows)

    def fingerprint(self) -> str:
        """Return text that tells this subset from most others, from a sample if it is large."""
        sparse = self.inputs.csr if isinstance(self.inputs, SparseRows) else None
        width = self.inputs.shape[1] if sparse is None else sparse.nnz // len(self.inputs) + 1
        step = -(-self.size * width // _FINGERPRINT_CELLS)
        sample = slice(None, None, step) if self.rows is None else self.rows[::step]
        checksum = 0
        parts = [each[sample] for each in self[:3] if each is not None]
        if sparse is not None:
            parts[:1] = parts[0].csr.data, parts[0].csr.indices
        for part in parts:
            checksum = zlib.crc32(part.astype("<f4").tobytes(), checksum)
        return f"{checks.plural(self.size, 'row')} with checksum {checksum:08x}"


def checked(
    state: State, objective: Objective, x: object, y: object, weight: object = None, role: str = ""
) -> Subset:
    """Return the user's arrays as matrices that fit the network. `role` starts their names."""
    objective.check_unweighted(weight)
    inputs = state.inputs_of(x, f"{role}inputs", flat=state.from_list)
    check_some_rows(inputs, f"{role}inputs")
    targets = objective.targets(y, len(inputs), f"{role}targets")
    weights = (
        None if weight is None else as_weights(weight, len(inputs), name=f"{role}sample_weight")
    )
    return Subset(inputs, targets, weights, columns=column_names(x))
