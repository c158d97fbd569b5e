"""What the table classifier and the table regressor share."""

from __future__ import annotations

import math
import numbers
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from scarecrow._base import atomic, checks
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows
from scarecrow._base.versions import Versioned
from scarecrow.data.duplicates import duplicate_groups
from scarecrow.data.repeated_folds import repeated_folds
from scarecrow.estimators.options import RandomState, draw_seed, row_weights, threads_of
from scarecrow.estimators.table.design import Design, without_ranks
from scarecrow.estimators.table.migrations import upgrade_pickle, upgrade_schema
from scarecrow.estimators.table.reading import read_new_rows, read_training_data
from scarecrow.estimators.table.recipes import EFFORTS
from scarecrow.estimators.table.selection import EnsembleSelection, Task
from scarecrow.model import model_file
from scarecrow.model.ensemble import capture_networks, restore_networks
from scarecrow.parallel.executor import Executor
from scarecrow.tabular import storage
from scarecrow.tabular.schema import Columns, Schema
from scarecrow.training.history import History
from scarecrow.training.shared_data import SharedData


@dataclass(eq=False, repr=False, kw_only=True)
class TableModel(Versioned, TransformerMixin, BaseEstimator, ABC):
    """See `TableClassifier`."""

    effort: str = "medium"
    time_limit: float | None = None
    column_types: Mapping[str | int, str] | None = None
    cv: Any = 5
    metric: str | None = None
    random_state: RandomState = None
    n_jobs: int | None = None
    device: str = "cpu"
    progress: bool | None = None

    if TYPE_CHECKING:
        oof_scores_: dict[str, float] = field(init=False)
        baseline_: Doubles = field(init=False)
        postprocessing_: Any = field(init=False)
        _POSTPROCESSING: ClassVar[type]

    @abstractmethod
    def _learn_targets(self, y: NDArray[Any], weights: Doubles) -> tuple[Matrix, Rows]:
        """Return the targets as the networks take them, and a class a row to stratify folds by."""

    @abstractmethod
    def _task(self, executor: Executor, weights: Doubles) -> Task:
        """Return what the networks are to learn."""

    @abstractmethod
    def _conclude(self, blend: Doubles, held: Rows, targets: Matrix, weights: Doubles) -> None:
        """Set the attributes that come from the blend's predictions for the rows held out."""

    @abstractmethod
    def _describe_targets(self) -> dict[str, Any]:
        """Return what turns a blend into predictions, as data that JSON can hold."""

    @abstractmethod
    def _restore_targets(self, described: dict[str, Any]) -> None:
        """Take what `_describe_targets` returned."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to a pandas, Polars or Arrow table, a dict of columns, dicts or an array.

        Args:
            X: [rows, columns].
            y: A target for each row, without missing values.
            sample_weight: A weight for each row, in training and in the scores.
            groups: A label for each row, such as the customer. A group's rows stay in one fold.
        """
        for _ in self._stages(X, y, sample_weight, groups, None, staged=False):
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
        return self._stages(X, y, sample_weight, groups, stop, staged=True)

    def _stages(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        stop: Event | None,
        staged: bool,
    ) -> Iterator[Self]:
        limit = math.inf
        if self.time_limit is not None:
            limit = checks.real("time_limit", self.time_limit, above=0)
        start = time.monotonic()
        effort = EFFORTS[checks.choice("effort", self.effort, EFFORTS)]
        self.__dict__.pop("schema_", None)  # a failure below must not leave half of an old model
        columns, given = read_training_data(X, y, self.column_types, type(self).__name__)
        sample_weight = row_weights(sample_weight, len(given))
        weights = np.ones(len(given)) if sample_weight is None else sample_weight
        targets, strata = self._learn_targets(given, weights)
        schema = columns.schema.fitted(columns)
        x, random = schema.encode(columns), check_random_state(self.random_state)
        if groups is None and isinstance(self.cv, numbers.Integral):
            groups = duplicate_groups([*x.T, *targets.T], schema.layout.periodic)
        partitions = repeated_folds(self.cv, x, given, strata, weights, groups, draw_seed(random))

        executor = self._executor(SharedData(x, targets, sample_weight, None))
        task = self._task(executor, weights)
        # Blending and calibrating take about as long as preparing did.
        deadline = start + 0.95 * limit - (time.monotonic() - start) / 2
        selection = EnsembleSelection(
            executor, schema.layout, task, partitions, draw_seed(random), deadline, stop
        )

        def conclude() -> None:
            shared = list(zip(selection.candidates, selection.shares().tolist(), strict=True))
            self.networks_ = [net for candidate, _ in shared for net in candidate.networks]
            self.shares_ = np.concatenate(
                [share * candidate.fold_shares for candidate, share in shared]
            )
            self.recipes_ = [each.recipe._asdict() | {"share": share} for each, share in shared]
            blend = np.sum([share * candidate.predictions for candidate, share in shared], axis=0)
            self._conclude(blend, selection.held, targets, weights)
            self._adopt(schema)

        for _ in selection.train(effort, checks.optional_flag("progress", self.progress)):
            if staged:
                conclude()
                yield self
        if not staged:
            conclude()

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
        counts = np.bincount(rows[0], minlength=len(y))
        targets, _ = self._learn_targets(y, counts.astype(np.float64))
        schema = without_ranks(columns.schema.fitted(columns.take(rows[0])))
        net = design.network(schema.layout, len(self.baseline_))
        self.networks_, self.shares_, self.recipes_, self.oof_scores_ = [net], np.ones(1), [], {}
        self._adopt(schema)
        executor = self._executor(SharedData(schema.encode(columns), targets, None, None))
        yield History()
        yield from design.train(net, executor, rows, is_classifier(self), stop)

    def transform(self, X: Any) -> Floats:
        """Return the matrix of numbers [rows, inputs] that the networks take."""
        return self._matrix(X)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[Any]:
        """Return a name for each of that matrix's columns."""
        check_is_fitted(self)
        return np.array(
            [f"input{number}" for number in range(self.networks_[0].input_count)], object
        )

    def _matrix(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.schema_.encode(read_new_rows(X, self.schema_, type(self).__name__))

    def save(self, path: atomic.Path) -> None:
        """Write the preprocessing, the labels and the networks to one file, for `sc.load`."""
        check_is_fitted(self)
        networks, tensors = capture_networks(self.networks_)
        schema, schema_tensors = storage.describe(self.schema_)
        description = {
            "type": next(
                kind for kind in type(self).__mro__ if TableModel in kind.__bases__
            ).__name__,
            "settings": _plain_settings(self.get_params(deep=False)),
            "schema": schema,
            "targets": self._describe_targets(),
            "baseline": self.baseline_.tolist(),
            "shares": self.shares_.tolist(),
            "recipes": self.recipes_,
            "oof_scores": {
                name: score if math.isfinite(score) else None
                for name, score in self.oof_scores_.items()
            },
            "networks": networks,
        }
        model_file.write(path, model_file.Snapshot(description, tensors | schema_tensors))

    @classmethod
    def from_snapshot(cls, saved: model_file.Snapshot) -> Self:
        described = saved.description
        settings = dict(described["settings"])
        model = cls(**settings | {"column_types": dict(settings["column_types"]) or None})
        model.networks_ = restore_networks(saved)
        model.shares_ = np.array(described["shares"], np.float64).reshape(len(model.networks_))
        model.recipes_ = described["recipes"]
        model.oof_scores_ = {
            name: math.nan if score is None else score
            for name, score in described["oof_scores"].items()
        }
        model._restore_targets(described["targets"])
        if "schema" in described:
            model._adopt(storage.restore(described["schema"], saved.tensors))
        else:
            model._adopt(upgrade_schema(described["encoding"], described["origin"]))
        model.baseline_ = np.array(described["baseline"])
        return model

    def _to_pickle(self) -> dict[str, Any]:
        state = dict(vars(self))
        if "postprocessing_" in state:
            state["postprocessing_"] = tuple(self.postprocessing_)
        if "schema_" in state:
            state["schema_"] = storage.describe(self.schema_)
        return state

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        self.__dict__.update(upgrade_pickle(state) if version == 1 else state)
        if "postprocessing_" in state:
            self.postprocessing_ = self._POSTPROCESSING(*state["postprocessing_"])
        if "schema_" in state:
            self._adopt(storage.restore(*state["schema_"]))

    def _adopt(self, schema: Schema) -> None:
        self.column_types_, self.n_features_in_ = dict(schema.kinds), len(schema.fields)
        self.ignored_columns_ = {
            name: each.reason for name, each in schema.fields.items() if each.reason
        }
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(list(schema.fields), object)
        self.schema_ = schema

    def _executor(self, data: SharedData) -> Executor:
        return Executor(data, threads_of(self.n_jobs), self.device, False)

    def _blend(self, X: Any) -> Doubles:
        """Return the weighted mean of the networks' outputs.

        For classes these are logits. A mean of probabilities grows less sure with every network, so
        a calibration from one network a row would not suit it.
        """
        x, threads = self._matrix(X), threads_of(self.n_jobs)
        blend = np.zeros((len(x), self.networks_[0].output_count))
        for net, share in zip(self.networks_, self.shares_, strict=True):
            blend += share * net.predict(x, threads=threads, device=self.device)
        return blend

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.non_deterministic = self.time_limit is not None
        return tags


def _plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return those that JSON can hold. The rest, and those of one machine, go back to defaults."""
    values = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in settings.items()
        if name not in ("device", "n_jobs")
    }
    kinds = [
        (key if isinstance(key, str) else int(key), kind)
        for key, kind in (values["column_types"] or {}).items()
    ]
    return {
        name: value for name, value in values.items() if isinstance(value, str | int | float)
    } | {"column_types": kinds}
