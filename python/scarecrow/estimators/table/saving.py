"""A table model as a file's plain data, and back. docs/format.md describes the result."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from scarecrow._base import atomic
from scarecrow.estimators.table.base import TableBase
from scarecrow.model import model_file
from scarecrow.model.ensemble import capture_networks
from scarecrow.model.losses import Loss
from scarecrow.model.model_file import Snapshot
from scarecrow.table_model.background import Encoded
from scarecrow.table_model.losses import name_of, table_loss
from scarecrow.table_model.migrations import upgrade_pickle
from scarecrow.tabular import storage


class Saving(TableBase):
    """The methods that save and pickle a table model."""

    def save(self, path: atomic.Path) -> None:
        """Write the preprocessing, the labels and the networks to one file, for `sc.load`."""
        check_is_fitted(self)
        networks, tensors = capture_networks(self.networks_)
        schema, schema_tensors = storage.describe(self.schema_)
        targets, own_tensors = self._describe_targets()
        if self.background_:
            own_tensors |= {
                f"background.{name}": np.ascontiguousarray(each)
                for name, each in self.background_._asdict().items()
            }
        description = {
            "type": self._TYPE,
            "settings": _plain_settings(self.get_params(deep=False)),
            "schema": schema,
            "targets": targets,
            "baseline": self.baseline_.tolist(),
            "shares": self.shares_.tolist(),
            "tolerance": self.tolerance_,
            "recipes": self.recipes_,
            "oof_scores": {
                name: score if math.isfinite(score) else None
                for name, score in self.oof_scores_.items()
            },
            "networks": networks,
        }
        model_file.write(path, Snapshot(description, tensors | schema_tensors | own_tensors))

    def _restore_settings(self, settings: dict[str, Any]) -> None:
        pairs = {
            name: dict(each) or None for name, each in settings.items() if isinstance(each, list)
        }
        self.set_params(**settings | pairs)

    def _to_pickle(self) -> dict[str, Any]:
        state = dict(vars(self))
        if "postprocessing_" in state:
            state["postprocessing_"] = tuple(self.postprocessing_)
        if state.get("background_"):
            state["background_"] = tuple(state["background_"])
        if "schema_" in state:
            state["schema_"] = storage.describe(self.schema_)
        return state

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        self.__dict__.update(upgrade_pickle(state) if version == 1 else state)
        if "postprocessing_" in state:
            self.postprocessing_ = self._POSTPROCESSING(*state["postprocessing_"])
        if state.get("background_"):
            self.background_ = Encoded(*state["background_"])
        if "schema_" in state:
            self._adopt(storage.restore(*state["schema_"]))


def _plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return those that JSON can hold. The rest, and those of one machine, go back to defaults."""
    plain = {
        name: _plain(each) for name, each in settings.items() if name not in ("device", "n_jobs")
    }
    return {"column_types": []} | {name: each for name, each in plain.items() if each is not None}


def _plain(value: object) -> Any:
    """Return a setting as JSON can hold it, with a dict as pairs; or None if it cannot."""
    if isinstance(value, Mapping):
        pairs = [[*map(_plain, pair)] for pair in value.items()]
        return None if any(None in pair for pair in pairs) else pairs
    if isinstance(value, Loss):
        return name_of(table_loss(value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else None
