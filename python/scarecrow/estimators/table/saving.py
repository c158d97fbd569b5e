"""A table model as a file's plain data, and back. docs/format.md describes the result."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from scarecrow._base import atomic
from scarecrow._base.arrays import Doubles
from scarecrow.estimators.table.base import TableBase
from scarecrow.estimators.table.migrations import upgrade_pickle, upgrade_schema
from scarecrow.model import model_file
from scarecrow.model.ensemble import capture_networks, restore_networks
from scarecrow.model.model_file import Snapshot
from scarecrow.tabular import storage

MAX_TARGET = 1e150  # so that squares are finite


class Saving(TableBase):
    """The methods that save and pickle a table model."""

    def save(self, path: atomic.Path) -> None:
        """Write the preprocessing, the labels and the networks to one file, for `sc.load`."""
        check_is_fitted(self)
        networks, tensors = capture_networks(self.networks_)
        schema, schema_tensors = storage.describe(self.schema_)
        description = {
            "type": self._TYPE,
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
        model_file.write(path, Snapshot(description, tensors | schema_tensors))

    @classmethod
    def from_snapshot(cls, saved: Snapshot) -> Self:
        cls._restore(model := cls(), saved)
        return model

    def _restore(self, saved: Snapshot) -> None:
        """Fill the model from a file. Parts that do not fit together raise `ValueError`."""
        described = saved.description
        settings = dict(described["settings"])
        self.set_params(**settings | {"column_types": dict(settings["column_types"]) or None})
        if "schema" in described:
            schema = storage.restore(described["schema"], saved.tensors)
        else:
            schema = upgrade_schema(described["encoding"], described["origin"])
        self._adopt(schema)
        self.networks_ = networks = restore_networks(saved)
        outputs = networks[0].output_count
        if {(net.input_count, net.output_count) for net in networks} != {
            (schema.layout.inputs, outputs)
        }:
            raise ValueError("Its networks do not fit its columns, or each other.")
        self.shares_ = numbers(described, "shares", len(networks), 0, 1)
        if not math.isclose(self.shares_.sum(), 1, rel_tol=1e-6):
            raise ValueError("Its 'shares' do not add up to 1.")
        self.recipes_ = [dict(each) for each in described["recipes"]]
        self.oof_scores_ = {
            name: math.nan if score is None else float(score)
            for name, score in described["oof_scores"].items()
        }
        self.baseline_ = numbers(described, "baseline", outputs)
        self._restore_targets(described["targets"])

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
