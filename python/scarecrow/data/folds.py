"""Cutting rows into folds for cross-validation."""

import numbers
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base import checks
from scarecrow._base.arrays import Matrix, Rows, as_rows
from scarecrow.data import splitting
from scarecrow.data.duplicates import copies_in
from scarecrow.data.labels import distinct


class Fold(NamedTuple):
    """The row numbers of one fold: `training`, `validation` (or None) and `test`."""

    training: Rows
    validation: Rows | None
    test: Rows


def group_numbers(groups: ArrayLike, rows: int) -> Rows:
    """Return each row's group, as a number from 0."""
    if np.shape(groups) != (rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but must be ({rows},).")
    return distinct(np.asarray(groups), "groups")[1]


class Folds:
    """The folds of one call. See `cross_validate` for the arguments."""

    def __init__(
        self,
        x: Matrix,
        y: Matrix,
        cv: Any,
        stratify: bool,
        groups: ArrayLike | None,
        seed: int | None,
    ) -> None:
        count = len(x)
        if y.shape[:1] != (count,):
            raise ValueError(f"targets has shape {y.shape}, but the inputs have {count:,} rows.")
        self._seed = checks.seed_or_fresh(checks.optional_seed(seed))
        self._classes = splitting.strata(y) if checks.flag("stratify", stratify) else None
        self._groups = None if groups is None else group_numbers(groups, count)
        self._x, self._y, self._count = x, y, count
        self._pairs = [self._checked(pair) for pair in self._pairs_of(cv, groups)]
        if not self._pairs:
            raise ValueError("cv gives no folds.")
        self._made: dict[float, list[Fold]] = {}

    def _pairs_of(self, cv: Any, groups: ArrayLike | None) -> Any:
        """Return the (training, test) rows that `cv` stands for, unchecked."""
        if isinstance(cv, numbers.Number):
            fold_of = self._assign(self._count, checks.integer("cv", cv, 2))
            return ((fold_of != fold, fold_of == fold) for fold in range(fold_of.max() + 1))
        if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
            raise ValueError(
                f"cv must be a number of folds, a splitter or pairs of rows, not {cv!r}."
            )
        if not hasattr(cv, "split"):
            return cv
        # Splitters take labels, and refuse one-hot rows.
        labels = self._classes if self._y.ndim > 1 and self._classes is not None else self._y
        return cv.split(getattr(self._x, "csr", self._x), labels, groups)

    def _checked(self, pair: Any) -> tuple[Rows, Rows]:
        try:
            training, test = pair
        except (TypeError, ValueError):
            raise ValueError(
                f"A fold of cv must be (training, test) rows, not {pair!r:.60}."
            ) from None
        training = as_rows(training, self._count, "A fold's training rows")
        test = as_rows(test, self._count, "A fold's test rows")
        units = np.arange(self._count) if self._groups is None else self._groups
        if np.isin(units[test], units[training]).any():
            what = "row" if self._groups is None else "group"
            raise ValueError(f"cv puts a {what} on both sides of a fold, so its score would leak.")
        return training, test

    @cached_property
    def _copies(self) -> Rows | None:
        return copies_in(self._x, self._y)

    def _assign(self, count: int, folds: int) -> Rows:
        """Return each row's fold."""
        random = np.random.default_rng(self._seed)
        together = self._copies if self._groups is None else self._groups
        units = count if together is None else int(together.max()) + 1
        if folds > units:
            ungrouped = "row" if together is None else "distinct row"
            noun = ungrouped if self._groups is None else "group"
            raise ValueError(f"Cannot make {folds:,} folds of {checks.plural(units, noun)}.")
        order = random.permutation(units)
        fold_of = np.empty(units, np.int64)
        if together is None:
            # Round-robin within each class, which stratifies the folds.
            if self._classes is not None:
                order = order[np.argsort(self._classes[order], kind="stable")]
            fold_of[order] = np.arange(units) % folds
            return fold_of
        # Greedy: within each class, the largest group goes to the fold with least of that class.
        sizes, kinds = np.bincount(together), self._rarest_classes(together, units)
        order = order[np.lexsort((-sizes[order], kinds[order]))]
        totals = [0] * folds
        for _, groups in groupby(order.tolist(), kinds.tolist().__getitem__):
            of_class = [0] * folds
            for group in groups:
                _, _, fold = min(zip(of_class, totals, range(folds), strict=True))
                fold_of[group], size = fold, int(sizes[group])
                of_class[fold] += size
                totals[fold] += size
        return fold_of[together]

    def _rarest_classes(self, together: Rows, groups: int) -> Rows:
        """Return the rarest class in each group, as a rank that is 0 for the rarest of all."""
        if self._classes is None:
            return np.zeros(groups, np.int64)
        ranks = np.bincount(self._classes).argsort(kind="stable").argsort()
        rarest = np.full(groups, len(ranks))
        np.minimum.at(rarest, together, ranks[self._classes])
        return rarest

    def with_validation(self, fraction: float) -> list[Fold]:
        """Return the folds, with this fraction of each one's training rows kept for validation."""
        if fraction not in self._made:
            self._made[fraction] = [
                Fold(*self._split(rows, fraction), test) for rows, test in self._pairs
            ]
        return self._made[fraction]

    def final_split(self, fraction: float) -> tuple[Rows, Rows | None]:
        """Return training and validation rows for a final fit on all the data."""
        return self._split(np.arange(self._count), fraction)

    def _split(self, rows: Rows, fraction: float) -> tuple[Rows, Rows | None]:
        if not fraction:
            return rows, None
        if self._groups is not None:
            present, groups = np.unique(self._groups[rows], return_inverse=True)
            if len(present) < 2:
                raise ValueError("A fold trains on one group, which leaves none for validation.")
            held = splitting.hold_out(len(present), fraction, self._seed, None)[groups]
        else:
            classes = None if self._classes is None else self._classes[rows]
            copies = None if self._copies is None else self._copies[rows]
            held = splitting.hold_out(len(rows), fraction, self._seed, classes, copies)
        return rows[~held], rows[held]
