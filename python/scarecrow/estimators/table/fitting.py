"""Fitting a table model: from a table to an ensemble, within the time limit."""

import math
import numbers
import time
from collections.abc import Iterator
from itertools import chain, compress
from threading import Event
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Matrix, Rows
from scarecrow._base.system import threads_of
from scarecrow.data.duplicates import duplicate_groups
from scarecrow.data.repeated_folds import Partition, repeated_folds
from scarecrow.estimators.options import draw_seed, row_weights
from scarecrow.estimators.table.base import Given, TableBase, TrainingSet
from scarecrow.estimators.table.design import Design, without_ranks
from scarecrow.estimators.table.learned_inputs import (
    is_better,
    with_target_encoding,
    with_text_scores,
)
from scarecrow.estimators.table.pruning import pruned_shares, tolerance
from scarecrow.estimators.table.reading import read_amounts, read_training_data
from scarecrow.estimators.table.recipes import EFFORTS
from scarecrow.estimators.table.selection import EnsembleSelection, Task, out_of_fold_blend
from scarecrow.parallel.executor import Executor
from scarecrow.table_model.amounts import exposures_of
from scarecrow.table_model.background import synthetic_background
from scarecrow.tabular.schema import Columns
from scarecrow.training.history import History
from scarecrow.training.shared_data import SharedData

_LEARNED_INPUTS_SHARE = 0.4  # of a time limit
_PRUNING_ROWS, _PRUNING_OUTPUTS = 1000, 20_000


class Fitting(TableBase):
    """The methods that fit a table model."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to a pandas, Polars or Arrow table, a dict of columns, dicts or an array.

        If this fails, the model stays as it was.

        Args:
            X: [rows, columns].
            y: A target for each row, without missing values.
            sample_weight: A weight for each row, in training and in the scores.
            groups: A label for each row, such as the customer. A group's rows stay in one fold.
        """
        for _ in self._stages(Given(X, y, sample_weight, groups), None, staged=False):
            pass
        return self

    def fit_in_stages(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        stop: Event | None = None,
    ) -> Iterator[Self]:
        """Fit as `fit` does, and yield the model, ready for use, after each kind of network.

        Setting `stop` from another thread ends the fit at once, with the networks so far.
        """
        return self._stages(Given(X, y, sample_weight, groups), stop, staged=True)

    def _stages(self, arguments: Given, stop: Event | None, staged: bool) -> Iterator[Self]:
        # The work is done on another model, so that this one is whole at all times.
        draft: Fitting = object.__new__(type(self))
        draft.__dict__ = self._unfitted_state()
        for _ in draft._fit_in_place(arguments, stop, staged):
            self.__dict__ = vars(draft) | self._unfitted_state()
            yield self

    def _unfitted_state(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if not name.endswith("_")}

    def _fit_in_place(self, arguments: Given, stop: Event | None, staged: bool) -> Iterator[None]:
        """Yield when the model is ready for use: at the end, or if `staged` after each recipe."""
        limit = math.inf
        if self.time_limit is not None:
            limit = checks.real("time_limit", self.time_limit, above=0)
        start = time.monotonic()
        effort = EFFORTS[checks.choice("effort", self.effort, EFFORTS)]
        random = check_random_state(self.random_state)
        data, targets, partitions = self._prepared(arguments, random)
        groups, weights = data.groups, data.weights
        sample_weight = None if (weights == 1).all() else weights

        # Folds that are forward in time never learn from the latest rows, which matter most.
        final_rows = np.flatnonzero(weights) if data.is_forward else None

        def executor_for(inputs: Any, outputs: Matrix = targets) -> Executor:
            return self._executor(SharedData(inputs, outputs, sample_weight, None))

        def check_time(_: float) -> None:
            if time.monotonic() > start + _LEARNED_INPUTS_SHARE * limit or (stop and stop.is_set()):
                raise TimeoutError

        task = self._task(targets, data)
        data = with_text_scores(data, task, executor_for, groups, check_time)
        order = draw_seed(random) if isinstance(self.cv, numbers.Integral) else None
        encoded = with_target_encoding(data, task, targets, groups, order)
        if encoded is not data and is_better(encoded, data, task, executor_for, check_time):
            data = encoded
        background = synthetic_background(data.schema, data.columns, data.x, weights)
        # Blending and calibrating take about as long as preparing did, if there are few outputs.
        deadline = start + 0.95 * limit - (time.monotonic() - start) / 2
        selection = EnsembleSelection(
            executor_for(data.x),
            executor_for(data.x, np.maximum(targets + task.offset, 0)) if task.counts else None,
            data.schema.layout,
            task,
            chain([data.folds], partitions),
            final_rows,
            draw_seed(random),
            deadline,
            stop,
        )

        def conclude() -> None:
            shares = self._pruned(selection, task, data, effort.prunes)
            shared = [
                (candidate, share)
                for candidate, each in zip(selection.candidates, shares, strict=True)
                if (share := float(each.sum()))
            ]
            networks = (net for candidate in selection.candidates for net in candidate.networks)
            self.shares_ = np.concatenate(shares)
            self.networks_ = [*compress(networks, self.shares_)]
            self.shares_ = self.shares_[self.shares_ > 0]
            self.recipes_ = [each.recipe._asdict() | {"share": share} for each, share in shared]
            is_late = time.monotonic() > start + limit
            self._conclude(out_of_fold_blend(shared), selection.held, targets, data, is_late)
            self.background_ = background
            self._adopt(data.schema)

        for _ in selection.train(effort, checks.optional_flag("progress", self.progress)):
            if staged:
                conclude()
                yield
        if not staged:
            conclude()
            yield

    def _prepared(
        self, arguments: Given, random: np.random.RandomState
    ) -> tuple[TrainingSet, Matrix, Iterator[Partition]]:
        """Return the table, the targets as the networks take them, and more partitions."""
        X, y, sample_weight, groups, exposure = arguments
        column = exposure if isinstance(exposure, str) else None
        columns, totals, filled = read_training_data(
            X, y, self.column_types, type(self).__name__, column
        )
        if not is_classifier(self):
            totals = read_amounts(totals, columns.schema)
        if not filled.all():
            sample_weight, groups, exposure = (
                _of_filled(each, filled) for each in (sample_weight, groups, exposure)
            )
        exposures = exposures_of(columns, None if column else exposure)
        sample_weight = row_weights(sample_weight, len(totals))
        weights = exposures if sample_weight is None else exposures * sample_weight
        given = self._per_unit(totals, exposures, columns)
        if not weights.any():
            raise ValueError("No row has both an exposure and a weight above zero.")
        targets, strata = self._learn_targets(given, weights)
        schema = columns.schema.fitted(columns)
        x = schema.encode(columns)
        if len(dropped := self._dropped_rows(totals, exposures, weights, columns, x)):
            weights = np.where(np.isin(np.arange(len(x)), dropped), 0, weights)
            targets, strata = self._learn_targets(given, weights)
        if groups is None and isinstance(self.cv, numbers.Integral):
            # A text does not repeat by chance, so it counts as two columns of evidence.
            texts = 2 * [each for name, each in columns.items() if schema.kinds[name] == "text"]
            groups = duplicate_groups([*texts, *x.T, targets], len(texts) + schema.layout.periodic)
        labels = strata if is_classifier(self) else given  # splitters refuse some types of label
        partitions = repeated_folds(self.cv, x, labels, strata, weights, groups, draw_seed(random))
        data = TrainingSet(
            columns, schema, x, given, weights, next(partitions), filled, exposures, groups
        )
        return data, self._detrended(targets, data), partitions

    def _pruned(
        self, selection: EnsembleSelection, task: Task, data: TrainingSet, prunes: bool
    ) -> list[Doubles]:
        """Return the shares of each candidate's networks, and set `tolerance_`."""
        weighted = [*zip(selection.candidates, selection.shares(), strict=True)]
        shares = np.concatenate([share * each.network_shares for each, share in weighted])
        count = min(_PRUNING_ROWS, _PRUNING_OUTPUTS // task.outputs + 1)
        rows = np.flatnonzero(data.weights)
        x, threads = data.x[rows[:: math.ceil(len(rows) / count)]], threads_of(self.n_jobs)
        outputs = np.array(
            [
                net.predict(x, threads=threads) - each.recipe.counts * task.offset
                for each in selection.candidates
                for net in each.networks
            ],
            np.float64,
        )
        blend = np.einsum("i,ijk", shares, outputs)
        loss = task.smooth_loss(out_of_fold_blend(weighted), selection.held)
        self.tolerance_ = tolerance(loss, self._excess_loss(blend.mean(axis=0), blend))
        if prunes:
            shares = pruned_shares(self._whitened(outputs - blend, blend), shares, self.tolerance_)
        return np.split(shares, np.cumsum([len(each.networks) for each, _ in weighted])[:-1])

    def fit_design(
        self,
        design: Design,
        columns: Columns,
        y: NDArray[Any],
        rows: tuple[Rows, Rows],
        stop: Event,
    ) -> Iterator[History]:
        # For the page: one network in place of the recipes, trained on the first of `rows` and
        # validated on the second. The model is ready for use before and after each epoch.
        weights = np.bincount(rows[0], minlength=len(y)).astype(np.float64)
        targets, strata = self._learn_targets(y, weights)
        schema = without_ranks(columns.schema.fitted(columns.take(rows[0])))
        x = schema.encode(columns)

        def executor_for(inputs: Any) -> Executor:
            return self._executor(SharedData(inputs, targets, None, None))

        ones = np.ones(len(y))
        data = TrainingSet(columns, schema, x, y, weights, [rows], ones > 0, ones)
        if "text" in schema.kinds.values():
            folds = next(repeated_folds(self.cv, x, strata, strata, weights, None, 0))
            data = data._replace(folds=folds)
            _, schema, x, *_ = with_text_scores(
                data, self._task(targets, data), executor_for, None, lambda _: None
            )
            x[rows[1]] = schema.encode(columns.take(rows[1]))
        net = design.network(schema.layout, len(self.baseline_))
        self.networks_, self.shares_, self.recipes_, self.oof_scores_ = [net], np.ones(1), [], {}
        self.background_ = synthetic_background(schema, columns, x, weights)
        self._adopt(schema)
        yield History()
        yield from design.train(net, executor_for(x), rows, is_classifier(self), stop)
        # Split conformal prediction: the validation rows had no say in the weights.
        data = data._replace(schema=schema, x=x, weights=ones)
        self._fit_intervals(self._blend(x[rows[1]]), rows[1], data)


def _of_filled(values: Any, filled: NDArray[np.bool_]) -> Any:
    """Return the values of the filled rows. Any other length is left for the usual checks."""
    return np.asarray(values)[filled] if np.shape(values)[:1] == filled.shape else values
