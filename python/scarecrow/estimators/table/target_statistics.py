"""Target encoding of categories with many levels, and of their pairs, in which nothing leaks.

The training rows are dealt into stages, and each is encoded from the earlier ones only, as in
CatBoost's ordered target statistics (Prokhorenkova and others, 2018). Were it encoded from all the
others, a network that knows its level through the embeddings could work the row's own target out.
Each column or pair takes the stages in its own order, so that no row is early in all of them.
"""

import dataclasses
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles, Floats, Rows
from scarecrow.tabular.encoders import Category, commonest_first
from scarecrow.tabular.schema import Columns, Schema
from scarecrow.tabular.target_encoding import TargetEncoding, keys_of

_MANY_LEVELS = 30
_MAX_RARE_LEVELS = 100_000
_MAX_COLUMNS, _MAX_INPUTS, _MAX_CELLS = 16, 100, 20_000_000
_PRIOR_ROWS = 2
# How many standard errors a pair's own effect must be above none.
_MIN_EVIDENCE = 3


def target_encoded(
    schema: Schema,
    columns: Columns,
    targets: Doubles,
    weights: Doubles,
    stages: Rows,
    is_forward: bool,
) -> tuple[Schema, Floats] | None:
    """Return the schema with a target encoding, and the training rows' inputs from that.

    Args:
        targets: [rows, targets], of mean 0 and variance 1.
        stages: A row is never encoded from those of its own stage.
        is_forward: Whether the stages are in order of time, so that none may see a later one.
    """
    categories = {
        name: _with_rare_levels(each, columns[name])
        for name, each in schema.encoders.items()
        if isinstance(each, Category) and each.size > 1
    }
    sizes = {name: len(each.levels) + len(each.rare) for name, each in categories.items()}
    names = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MAX_COLUMNS]
    if not (singles := [(name, name) for name in names if sizes[name] > _MANY_LEVELS]):
        return None
    codes = {name: categories[name].codes(columns[name]) for name in names}
    weights = weights / weights[weights > 0].mean()
    width = targets.shape[1] + 1
    room = min(_MAX_INPUTS, _MAX_CELLS // len(targets)) // width
    pairs = [*singles, *_interacting(codes, sizes, targets, weights)][:room]
    if not pairs:
        return None

    terms = np.c_[targets * weights[:, None], weights]
    inputs, keys, values = np.empty((len(targets), len(pairs), width), np.float32), [], []
    count, random = stages.max() + 1, np.random.default_rng(0)
    for number, column in enumerate(keys_of(pairs, codes).T):
        distinct, levels = np.unique(column, return_inverse=True)
        totals = _sums(levels, terms)
        order = np.arange(count) if is_forward else random.permutation(count)
        cells, places = np.unique(levels * count + order[stages], return_inverse=True)
        own, level_of = _sums(places, terms), cells // count
        before = own.cumsum(axis=0) - own
        earlier = before - before[level_of.searchsorted(level_of)]
        # How many rows a level has says nothing of their targets, so later ones may count.
        others = earlier if is_forward else totals[level_of] - own
        inputs[:, number] = _inputs(earlier, others)[places]
        keys.append(distinct)
        values.append(_inputs(totals, totals))
    table = np.concatenate([*values, np.zeros((1, width))]).astype(np.float32)
    encoders = schema.encoders | {name: categories[name] for pair in pairs for name in pair}
    encoding = TargetEncoding(pairs, np.concatenate(keys), table)
    encoded = dataclasses.replace(schema, encoders=encoders, target_encoding=encoding)
    return encoded, inputs.reshape(len(targets), -1)


def _with_rare_levels(encoder: Category, names: NDArray[Any]) -> Category:
    if not encoder.pools:
        return encoder
    counts = Counter(names[encoder.codes(names) < 0].tolist())
    rare = commonest_first(counts)[:_MAX_RARE_LEVELS]
    return dataclasses.replace(encoder, rare=rare)


def _sums(groups: Rows, values: Doubles) -> Doubles:
    return np.column_stack([np.bincount(groups, each) for each in values.T])


def _inputs(sums: Doubles, counted: Doubles) -> Doubles:
    """Return shrunken means and how common a level is, from weighted sums of targets."""
    means = sums[:, :-1] / (sums[:, -1:].clip(0) + _PRIOR_ROWS)
    weight = counted[:, -1:].clip(0)
    return np.hstack([2 * means, weight / (weight + 2 * _PRIOR_ROWS)])


def _interacting(
    codes: dict[str, Rows], sizes: dict[str, int], targets: Doubles, weights: Doubles
) -> list[tuple[str, str]]:
    """Return the pairs whose rows agree more than either column explains, the clearest first."""

    def means(groups: Rows, values: Doubles) -> Doubles:
        """Of each row's group, without the row itself."""
        terms = np.c_[values * weights[:, None], weights]
        others = _sums(groups, terms)[groups] - terms
        return np.asarray(others[:, :-1] / (others[:, -1:] + _PRIOR_ROWS))

    alone = {name: means(each + 1, targets) for name, each in codes.items()}
    evidence = {}
    for first, second in combinations(codes, 2):
        if sizes[first] > _MANY_LEVELS:
            both = codes[first] * (sizes[second] + 1) + codes[second]
            groups = np.unique(both, return_inverse=True)[1]
            rest = targets - (alone[first] + alone[second]) / 2
            products = (means(groups, rest) * rest).sum(axis=1) * weights
            evidence[first, second] = products.sum() / (np.sqrt(2 * (products**2).sum()) or 1)
    ranked = sorted(evidence, key=evidence.__getitem__, reverse=True)
    return [pair for pair in ranked if evidence[pair] > _MIN_EVIDENCE]
