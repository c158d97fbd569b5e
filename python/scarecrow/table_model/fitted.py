"""What a classifier and a regressor share: a schema, and a weighted mean of networks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats
from scarecrow._base.system import threads_of
from scarecrow.model.ensemble import restore_networks
from scarecrow.model.model_file import Snapshot
from scarecrow.model.network import Sequential
from scarecrow.table_model.background import MAX_COLUMNS, Encoded
from scarecrow.table_model.migrations import upgrade_schema
from scarecrow.table_model.shapley import Explanation, shapley_values
from scarecrow.tabular import storage
from scarecrow.tabular.schema import Columns, Schema

MAX_TARGET = 1e150  # so that squares are finite
_BATCH_OUTPUTS = 2**18  # rows times outputs, so that prediction's memory is flat in the rows

Batched: TypeAlias = Callable[[Any], NDArray[Any]]


class Fitted(ABC):
    """The part of a table model that is left when it is fitted. `TableClassifier` has the names."""

    n_jobs: int | None = None
    device: str = "cpu"

    networks_: list[Sequential]
    shares_: Doubles
    recipes_: list[dict[str, Any]]
    oof_scores_: dict[str, float]
    baseline_: Doubles
    postprocessing_: Any
    tolerance_: float = 0.0  # the excess loss that is not worth a larger model
    background_: Encoded | None = None
    _SETTINGS: ClassVar[tuple[str, ...]] = ()  # those that predictions depend on
    _TYPE: ClassVar[str]
    _POSTPROCESSING: ClassVar[type]

    def _restore_settings(self, settings: dict[str, Any]) -> None:
        vars(self).update((name, settings[name]) for name in self._SETTINGS if name in settings)

    @abstractmethod
    def _outputs(self, x: Floats) -> Doubles:
        """Return probabilities or numbers [rows, outputs] for what `transform` returns."""

    @abstractmethod
    def _describe_targets(self) -> Snapshot:
        """Return what turns a blend into predictions, as plain data."""

    @abstractmethod
    def _restore_targets(self, described: dict[str, Any], tensors: dict[str, Any]) -> None:
        """Take what `_describe_targets` returned."""

    def _adopt(self, schema: Schema) -> None:
        self.column_types_, self.n_features_in_ = dict(schema.kinds), len(schema.fields)
        self.ignored_columns_ = {
            name: each.reason for name, each in schema.fields.items() if each.reason
        }
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(list(schema.fields), object)
        self.schema_ = schema

    def outputs_for(self, x: Floats) -> Doubles:
        # Probabilities or numbers [rows, outputs], for what `transform` returns.
        return self._in_batches(x, self._outputs)

    def outputs_of(self, columns: Columns) -> Doubles:
        # Likewise, for columns that the schema has read.
        return self._encoded_in_batches(columns, self._outputs)

    def explanation_of(self, columns: Columns) -> Explanation:
        # For columns that the schema has read. Its arrays always end with the outputs.
        schema = self.schema_
        rows = Encoded.of(schema, columns, self._encoded(columns))
        values, base = self._shapley_values(rows)
        data = np.full((len(values), len(schema.fields)), np.nan, object)
        for position, name in enumerate(schema.fields):
            if (cells := columns.get(name)) is not None:
                data[:, position] = (
                    np.datetime_as_string(cells, "auto") if cells.dtype.kind == "M" else cells
                )
        if {*schema.kinds.values()} <= {"number", "ignored"}:
            data = data.astype(np.float64)
        return Explanation(values, np.tile(base, (len(values), 1)), data, [*schema.fields])

    def _shapley_values(self, rows: Encoded | None) -> tuple[Doubles, Doubles]:
        """Return those of every field, zero for the unused, for some rows or for the background."""
        schema = self.schema_
        checks.integer("The number of columns to explain", len(schema.encoders), 1, MAX_COLUMNS)
        if (background := self.background_) is None:
            raise ValueError(
                "This model has no background rows, as it is from an older release. Refit it."
            )
        threads = threads_of(self.n_jobs) or 0
        used, base = shapley_values(
            self.outputs_for, schema, rows or background, background, threads
        )
        values = np.zeros((len(used), len(schema.fields), len(base)))
        values[:, [name in schema.encoders for name in schema.fields]] = used
        return values, base

    def _in_batches(self, x: NDArray[Any], function: Batched) -> NDArray[Any]:
        """Return `function(x)`, computed a few rows at a time."""
        return _batched(lambda rows: function(x[rows] if rows else x), len(x), len(self.baseline_))

    def _encoded_in_batches(self, columns: Columns, function: Batched) -> NDArray[Any]:
        """Likewise for the columns' matrix, which is never whole in memory."""
        width = max(len(self.baseline_), self.schema_.layout.inputs // 4)
        return _batched(
            lambda rows: function(self._encoded(columns.take(rows) if rows else columns)),
            len(columns.lines),
            width,
        )

    def _encoded(self, columns: Columns) -> Floats:
        return self.schema_.encode(columns, threads_of(self.n_jobs) or 0)

    def _blend(self, x: Floats) -> Doubles:
        """Return the weighted mean of the networks' outputs.

        For classes these are logits. A mean of probabilities grows less sure with every network, so
        a calibration from one network a row would not suit it.
        """
        threads = threads_of(self.n_jobs)
        blend = np.zeros((len(x), self.networks_[0].output_count))
        for net, share in zip(self.networks_, self.shares_, strict=True):
            blend += share * net.predict(x, threads=threads, device=self.device)
        return blend

    @classmethod
    def from_snapshot(cls, saved: Snapshot) -> Self:
        cls._restore(model := cls(), saved)
        return model

    def _restore(self, saved: Snapshot) -> None:
        """Fill the model from a file. Parts that do not fit together raise `ValueError`."""
        described = saved.description
        self._restore_settings(dict(described["settings"]))
        if "schema" in described:
            schema = storage.restore(described["schema"], saved.tensors)
        else:
            schema = upgrade_schema(described["encoding"], described["origin"])
        self._adopt(schema)
        self.networks_ = networks = restore_networks(saved)
        outputs = networks[0].output_count
        shapes = {(net.input_count, net.output_count) for net in networks}
        if shapes != {(schema.layout.inputs, outputs)}:
            raise ValueError("Its networks do not fit its columns, or each other.")
        self.shares_ = numbers(described, "shares", len(networks), 0, 1)
        if not math.isclose(self.shares_.sum(), 1, rel_tol=1e-6):
            raise ValueError("Its 'shares' do not add up to 1.")
        self.recipes_ = [dict(each) for each in described["recipes"]]
        self.oof_scores_ = {
            name: math.nan if score is None else float(score)
            for name, score in described["oof_scores"].items()
        }
        self.tolerance_ = checks.real("tolerance", described.get("tolerance", 0), at_least=0)
        self.baseline_ = numbers(described, "baseline", outputs)
        if "background.x" in saved.tensors:
            self.background_ = Encoded.restored(schema, saved.tensors)
        self._restore_targets(described["targets"], saved.tensors)


def _batched(function: Batched, rows: int, width: int) -> NDArray[Any]:
    """Return a function's results for slices of the rows, joined. None stands for all rows."""
    size = max(_BATCH_OUTPUTS // width, 1)
    if rows <= size:
        return function(None)
    first = function(slice(size))
    result = np.empty((rows, *first.shape[1:]), first.dtype)
    result[:size] = first
    for start in range(size, rows, size):
        result[start : start + size] = function(slice(start, start + size))
    return result


def numbers(
    described: dict[str, Any],
    key: str,
    count: int,
    low: float = -MAX_TARGET * 1e10,
    high: float = MAX_TARGET * 1e10,
) -> Doubles:
    """Return one of a description's lists, which must hold so many numbers within bounds."""
    values = described[key]
    if not (
        isinstance(values, list)
        and len(values) == count
        and all(type(each) in (int, float) and low <= each <= high for each in values)
    ):
        raise ValueError(f"Its {key!r} is not a list of {count:,} valid numbers.")
    return np.array(values, np.float64)
