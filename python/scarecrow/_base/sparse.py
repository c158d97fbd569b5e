"""SciPy's sparse matrices, in the form that the engine reads. SciPy itself is the caller's."""

from typing import Any

import numpy as np

from scarecrow import _core


class SparseRows(_core.SparseMatrix):
    """Compressed sparse rows, with as much of an array's interface as a `Matrix` needs.

    Attributes:
        csr: SciPy's matrix.
    """

    ndim = 2

    def __init__(self, csr: Any) -> None:
        index_type = np.int32 if csr.indices.dtype == csr.indptr.dtype == np.int32 else np.int64
        indices, indptr = (
            np.ascontiguousarray(each, index_type) for each in (csr.indices, csr.indptr)
        )
        super().__init__(np.ascontiguousarray(csr.data), indices, indptr, csr.shape[1])
        self.csr, self.shape, self.dtype = csr, csr.shape, csr.dtype

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> "SparseRows":
        return SparseRows(self.csr[rows])

    def copy(self) -> "SparseRows":
        """Return a matrix with arrays of its own."""
        return SparseRows(self.csr.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseRows, (self.csr,)


def is_sparse(values: object) -> bool:
    """Return whether this is one of SciPy's sparse matrices or arrays."""
    return hasattr(type(values), "tocsr")


def as_sparse_rows(matrix: Any, name: str) -> SparseRows:
    """Return any sparse matrix as rows. Canonical CSR of a type in `Matrix` is not copied."""
    if matrix.ndim > 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} is sparse, with shape {matrix.shape} and type {matrix.dtype}, but must be "
            "[rows, columns] of real numbers."
        )
    csr = (matrix if matrix.ndim == 2 else matrix.reshape(1, -1)).tocsr()
    if not _core.readable(csr.data):
        exact = np.float32 if np.can_cast(csr.dtype, np.float32) else np.float64
        csr = csr.astype(exact)
    if not (rows := SparseRows(csr)).is_canonical:
        csr = csr.copy()
        csr.sum_duplicates()
        rows = SparseRows(csr)
    return rows
