"""Bringing the table models of format version 1 up to date."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from scarecrow.tabular import storage
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.encoders import Category, Date, Encoder, Number
from scarecrow.tabular.schema import Field, Origin, Schema

_TARGET_SCALING = ("_flat", "_offset", "_spread", "_lowest", "_highest")


def upgrade_schema(encoding: dict[str, Any], origin: dict[str, Any] | None) -> Schema:
    """Return the schema for version 1's "encoding" and "origin"."""
    conventions, columns = origin["conventions"] if origin else {}, encoding["columns"]
    fields = {
        name: Field(
            kind,
            encoding["reasons"].get(name, ""),
            conventions.get(name),
            "",
            columns.get(name, {}).get("zoned"),
        )
        for name, kind in encoding["kinds"].items()
    }
    encoders = {name: _encoder(fields[name].kind, each) for name, each in columns.items()}
    if not origin:
        return Schema(fields, encoding["named"], encoders=encoders)
    hints = Hints(origin["separator"], None, origin["date_format"], tuple(origin["missing"]))
    target = Field("number", convention=conventions.get(origin["target"]))
    file = Origin(origin["target"], origin["names"], origin["has_header"], target)
    return Schema(fields, encoding["named"], hints, file, encoders)


def _encoder(kind: str, old: dict[str, Any]) -> Encoder:
    if kind == "category":
        return Category(old["levels"], old["pools"])
    if kind == "date":
        number = _encoder("number", old["moment"])
        assert isinstance(number, Number)
        return Date(number, old["periods"])
    knots, ranks = np.array([old["knots"], old["ranks"]], np.float64)
    return Number(knots, ranks, old["centre"], old["spread"], old["has_gaps"])


def upgrade_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """Change a version 1 pickle's state in place, and return it."""
    if "_calibration" in state:
        state["postprocessing_"] = state.pop("_calibration")
    if "_spread" in state:
        state["postprocessing_"] = [state.pop(name) for name in _TARGET_SCALING]
    if "_encoding" in state:
        schema = upgrade_schema(_plain(state.pop("_encoding")), state.pop("_origin"))
        state["schema_"] = storage.describe(schema)
    return state


def _plain(value: Any) -> Any:
    fields = vars(value) if isinstance(value, SimpleNamespace) else value
    if not isinstance(fields, dict):
        return value
    return {name: _plain(each) for name, each in fields.items()}
