"""Synthetic rows that stand for the training table, which a saved model must not hold."""

from typing import Any, NamedTuple, Self

import numpy as np

from scarecrow._base.arrays import Doubles, Floats, Rows, as_parameters
from scarecrow.tabular.schema import Columns, Schema

ROWS = 64
MAX_COLUMNS = 2000
_SAMPLE_ROWS = 2048


class Encoded(NamedTuple):
    """Rows as the networks take them, and the codes [rows, categories] that they came from."""

    x: Floats
    codes: Rows

    @classmethod
    def of(cls, schema: Schema, columns: Columns, x: Floats) -> Self:
        """Return the rows of some columns, whose matrix is `x`."""
        return cls(x, np.array([*schema.codes(columns).values()], np.int64).reshape(-1, len(x)).T)

    @classmethod
    def restored(cls, schema: Schema, tensors: dict[str, Any]) -> Self:
        """Return a file's background."""
        x = as_parameters(tensors["background.x"], (ROWS, schema.layout.inputs), "background.x")
        codes = tensors["background.codes"].astype(np.int64)
        return cls(x, codes.reshape(ROWS, len(schema.level_inputs)))


def owners(schema: Schema) -> tuple[Rows, Rows]:
    """Return which column, by its position among the encoders, each input and each code is from."""
    of_inputs, numbers = np.zeros(schema.layout.inputs, np.int64), {}
    for number, (name, positions) in enumerate(schema.positions.items()):
        of_inputs[positions], numbers[name] = number, number
    return of_inputs, np.array([numbers[name] for name in schema.level_inputs], np.int64)


def completed(schema: Schema, mixed: Encoded, threads: int = 1) -> Floats:
    """Return the matrix of rows whose cells are from several rows. Pairs must be encoded again."""
    if encoding := schema.target_encoding:
        codes = dict(zip(schema.level_inputs, mixed.codes.T, strict=True))
        inputs, end = encoding.inputs(codes, threads), schema.learned_positions.stop
        mixed.x[:, end - inputs.shape[1] : end] = inputs
    return mixed.x


def synthetic_background(
    schema: Schema, columns: Columns, x: Floats, weights: Doubles
) -> Encoded | None:
    """Return rows from a Gaussian copula, or None if the table is too wide to explain.

    Each column has its own evenly spaced quantiles. They are put in the order of a random mixture
    of all the rows' ranks, which keeps the columns' correlations and copies no row.
    """
    if not 0 < len(schema.encoders) <= MAX_COLUMNS:
        return None
    random = np.random.default_rng(0)
    marks = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS * weights.sum()
    sample = random.permutation(weights.cumsum().searchsorted(marks))
    real = Encoded.of(schema, columns.take(sample), x[sample])
    of_inputs, of_codes = owners(schema)
    # Each column is sorted by its last input, which for a number is its scaled value.
    own = schema.own_positions
    keys = real.x[:, [(own[name] or each or [0])[-1] for name, each in schema.positions.items()]]
    keys[:, of_codes] = real.codes
    orders = keys.argsort(axis=0, kind="stable")
    ranks = orders.argsort(axis=0) - (_SAMPLE_ROWS - 1) / 2
    mixtures = np.einsum("ij,jk", random.normal(size=(ROWS, _SAMPLE_ROWS)), ranks)
    step = _SAMPLE_ROWS // ROWS
    sources = np.take_along_axis(orders[step // 2 :: step], mixtures.argsort(0).argsort(0), 0)
    mixed = Encoded(
        np.take_along_axis(real.x, sources[:, of_inputs], 0),
        np.take_along_axis(real.codes, sources[:, of_codes], 0),
    )
    return mixed._replace(x=completed(schema, mixed))
