"""A network's whole state as plain data, and back. docs/format.md describes the result."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import as_parameters
from scarecrow.layers.base import LAYERS, Layer
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.parameter_layer import ParameterLayer
from scarecrow.layers.residual import ResidualLayer, walk
from scarecrow.model.losses import LOSSES, Loss
from scarecrow.model.model_file import Snapshot
from scarecrow.model.scaling import Scaling
from scarecrow.model.state import OptimizerState, RunRecord, State

# The engine's position in a run, with each field's value before any training.
_PROGRESS = {
    name: getattr(_core.Progress(), name) for name in vars(_core.Progress) if name[0] != "_"
}


def capture(state: State) -> Snapshot:
    """Return everything that prediction and further training depend on."""
    state.check_not_training()
    engine = state.engine
    tensors: dict[str, NDArray[Any]] = {
        f"layers.{path}.{name}": values
        for path, layer in walk(state.layers)
        if isinstance(layer, ParameterLayer)
        for name, values in layer._present_values().items()
    }
    for side, scaling in state.scalings.items():
        tensors |= {f"scaling.{side}.{name}": part for name, part in scaling._asdict().items()}
    if optimizer := state.optimizer_state():
        tensors |= {f"optimizer.{name}": flat for name, flat in optimizer.planes.items()}
    if (best := state.read("best")) is not None:
        tensors["run.best_parameters"] = best
    if state.record:
        tensors["run.history"] = np.reshape(engine.history(0), (-1, len(state.record.columns)))
    description = {
        "type": "Sequential",
        "layers": _describe_layers(state.layers),
        "scale_inputs": state.scaling_methods["inputs"],
        "scale_targets": state.scaling_methods["targets"],
        "objective": _describe_objective(state),
        "optimizer": optimizer and {"rule": optimizer.name, "updates": optimizer.updates},
        "progress": _describe_progress(engine.progress),
        "run": state.record and state.record._asdict(),
        "columns": state.columns,
        "split_seed": state.split_seed,
        "spare_seed": state.spare_seed,
        "manual_steps": state.manual_steps,
    }
    return Snapshot(description, tensors)


def _describe_layers(layers: Sequence[Layer]) -> list[dict[str, Any]]:
    described = []
    for layer in layers:
        # A user's subclass is saved as the library's layer that it extends.
        kind = next(kind for kind in type(layer).__mro__ if kind in LAYERS.values())
        settings = layer._settings()
        if isinstance(layer, ResidualLayer):
            settings = {"layers": _describe_layers(layer.layers)}
        described.append({"type": kind.__name__, **settings})
    return described


def _describe_objective(state: State) -> dict[str, Any] | None:
    objective = state.latest_objective
    if objective is None or not isinstance(objective.loss, Loss):
        return None  # a file holds no code
    loss = objective.loss
    return {"loss": loss.name, "settings": dataclasses.asdict(loss), "metrics": objective.metrics}


def _describe_progress(progress: _core.Progress) -> dict[str, Any]:
    values = {name: getattr(progress, name) for name in _PROGRESS}
    # JSON has no infinity, so null stands for it.
    return {name: value if math.isfinite(value) else None for name, value in values.items()}


def restore(saved: Snapshot) -> State:
    """Rebuild a state. Nothing large is allocated until the tensors are known to fill it."""
    description, tensors = saved
    layers = _build_layers(description["layers"])
    Blueprint(layers)  # refuses a network past the limits
    _write_layers(layers, tensors)
    state = State(layers, None, description["scale_inputs"], description["scale_targets"])
    _write_training(state, saved)
    return state


def overwrite(state: State, saved: Snapshot) -> None:
    """Bring a state up to date with a copy of it that was trained elsewhere."""
    state.engine.begin_run()
    state.record = None
    _write_layers(state.layers, saved.tensors)
    _write_training(state, saved)


def _write_layers(layers: Sequence[Layer], tensors: dict[str, NDArray[Any]]) -> None:
    for path, layer in walk(layers):
        if isinstance(layer, ParameterLayer):
            for name in layer._shapes():
                layer._write(name, tensors[f"layers.{path}.{name}"])


def _write_training(state: State, saved: Snapshot) -> None:
    description, tensors = saved
    parameter_count = state.blueprint.parameter_count
    for side in ("inputs", "targets"):
        if f"scaling.{side}.centre" in tensors:
            state.set_scaling(
                side, *(tensors[f"scaling.{side}.{name}"] for name in Scaling._fields)
            )

    if objective := description["objective"]:
        loss = LOSSES[checks.choice("The loss", objective["loss"], LOSSES)](**objective["settings"])
        state.latest_objective = state.objective(loss, objective["metrics"])
    state.engine.clear_optimizer()
    if optimizer := description["optimizer"]:
        updates = [checks.integer("A count of updates", count) for count in optimizer["updates"]]
        prefix = "optimizer."
        planes = {
            key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)
        }
        state.set_optimizer_state(OptimizerState(optimizer["rule"], updates, planes))
    if (best := tensors.get("run.best_parameters")) is not None:
        state.write("best", as_parameters(best, (parameter_count,), "run.best_parameters"))
    state.engine.progress = _build_progress(description["progress"])
    if run := description["run"]:
        state.record = RunRecord(
            dict(run["identity"]),
            checks.seed_or_fresh(checks.optional_seed(run["seed"])),
            tuple(run["columns"]),
            checks.flag("concluded", run["concluded"]),
        )
        history = tensors["run.history"].reshape(-1, len(state.record.columns))
        state.engine.set_history(history.ravel().tolist())
    state.columns = description["columns"] and tuple(map(str, description["columns"]))
    state.split_seed = checks.optional_seed(description["split_seed"])
    state.spare_seed = checks.seed_or_fresh(checks.optional_seed(description["spare_seed"]))
    state.manual_steps = checks.integer("manual_steps", description["manual_steps"])


def _build_layers(described: list[dict[str, Any]]) -> list[Layer]:
    layers = []
    for entry in described:
        settings = dict(entry)
        name = settings.pop("type")
        if name not in LAYERS:
            raise ValueError(f"The layer type {name!r:.60} is unknown to this release.")
        if name == ResidualLayer.__name__:
            settings["layers"] = _build_layers(settings["layers"])
        layers.append(LAYERS[name](**settings))
    return layers


def _build_progress(described: dict[str, Any]) -> _core.Progress:
    progress = _core.Progress()
    for name, initial in _PROGRESS.items():
        value = described[name]
        if isinstance(initial, bool):
            value = checks.flag(name, value)
        elif isinstance(initial, int):
            value = checks.integer(name, value, initial)
        setattr(progress, name, math.inf if value is None else type(initial)(value))
    return progress
