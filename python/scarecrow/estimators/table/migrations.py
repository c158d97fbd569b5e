"""Bringing the table models of format version 1 up to date."""

from types import SimpleNamespace
from typing import Any

_TARGET_SCALING = ("_flat", "_offset", "_spread", "_lowest", "_highest")


def upgrade_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """Change a version 1 pickle's state in place, and return it."""
    if "_calibration" in state:
        state["postprocessing_"] = state.pop("_calibration")
    if "_spread" in state:
        state["postprocessing_"] = [state.pop(name) for name in _TARGET_SCALING]
    if "_encoding" in state:
        state["encoding_"], state["origin_"] = _plain(state.pop("_encoding")), state.pop("_origin")
    return state


def _plain(value: Any) -> Any:
    fields = vars(value) if isinstance(value, SimpleNamespace) else value
    if not isinstance(fields, dict):
        return value
    return {name: _plain(each) for name, each in fields.items()}
