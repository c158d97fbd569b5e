"""Shapley values of a table's raw columns, against a background of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles, Floats
from scarecrow.table_model.background import Encoded, completed, owners
from scarecrow.tabular.schema import Schema

_MAX_EXACT_COLUMNS = 7
_MIN_COALITIONS = 32  # for each row of the background
_BATCH_CELLS = 2**20

Coalitions = tuple[NDArray[np.bool_], Doubles]


@dataclass(frozen=True)
class Explanation:
    """What each column adds to each row's prediction. `shap.Explanation(**vars(it))` takes it.

    Attributes:
        values: [rows, columns], and then classes or targets if there are several. With the base
            value, a row's add up to its prediction or probability.
        base_values: [rows], likewise: the mean prediction over the background.
        data: The cells [rows, columns], as they were read.
        feature_names: The columns' names.
    """

    values: Doubles
    base_values: Doubles
    data: NDArray[Any]
    feature_names: list[str]


def shapley_values(
    predict: Callable[[Floats], Doubles],
    schema: Schema,
    rows: Encoded,
    background: Encoded,
    threads: int,
) -> tuple[Doubles, Doubles]:
    """Return values [rows, encoded columns, outputs], and the base value [outputs].

    The values are linear in the background, so each of its rows gets coalitions of its own, and
    their sampling errors average out. A row's values do not depend on the other rows.
    """
    base, count = predict(background.x).mean(axis=0), len(schema.encoders)
    values = np.zeros((len(rows.x), count, len(base)))
    random, (of_inputs, of_codes) = np.random.default_rng(0), owners(schema)
    exact = _every_coalition(count) if count <= _MAX_EXACT_COLUMNS else None
    for x, codes in zip(*background, strict=True):
        members, weights = exact or _sampled_coalitions(count, random)
        size = max(_BATCH_CELLS // len(members) // max(rows.x.shape[1], len(base)), 1)
        for start in range(0, len(rows.x), size):
            batch = slice(start, start + size)
            mixed = Encoded(
                _mixed(members[:, of_inputs], rows.x[batch], x),
                _mixed(members[:, of_codes], rows.codes[batch], codes),
            )
            outputs = predict(completed(schema, mixed, threads))
            values[batch] += np.einsum(
                "cs,rso->rco", weights, outputs.reshape(-1, len(members), len(base))
            )
    return values / len(background.x), base


def _mixed(masks: NDArray[np.bool_], rows: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
    """Return each row under each mask, with the other row's cells where that is false."""
    return np.where(masks, rows[:, None], other).reshape(len(rows) * len(masks), len(other))


def _every_coalition(count: int) -> Coalitions:
    """Return which columns each coalition has, and its weight in each column's value."""
    members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    by_others = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    others = members.sum(axis=1, keepdims=True) - members
    return members, (np.where(members, 1, -1) * by_others[others]).T


def _sampled_coalitions(count: int, random: np.random.Generator) -> Coalitions:
    """Likewise for random orders of the columns and their reverses (antithetic sampling).

    One such pair is already exact for effects of one or two columns.
    """
    members, weights, sizes = [], [], np.arange(count + 1)
    pairs = math.ceil(_MIN_COALITIONS / (2 * count))
    for _ in range(pairs):
        order = random.permutation(count)
        for places in (order, count - 1 - order):
            members.append(places < sizes[:, None])
            weights.append(1.0 * (sizes == places[:, None] + 1) - (sizes == places[:, None]))
    return np.vstack(members), np.hstack(weights) / (2 * pairs)
