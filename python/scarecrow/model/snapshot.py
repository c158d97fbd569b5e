"""A network's whole state as plain data, and back. docs/format.md describes the result."""

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import as_parameters
from scarecrow.layers.base import LAYERS, Layer
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.parameter_layer import ParameterLayer
from scarecrow.layers.quantized import Quantization, QuantizedDenseLayer
from scarecrow.layers.residual import ResidualLayer, walk
from scarecrow.model.losses import Loss, describe_loss, restore_loss, unsaved_function
from scarecrow.model.model_file import Snapshot
from scarecrow.model.objective import Objective
from scarecrow.model.scaling import Scaling
from scarecrow.model.schedule_positions import Position
from scarecrow.model.state import OptimizerState, RunRecord, State

_Value = TypeVar("_Value")

_KEPT_PLANES = ("best", "average")
_FUNCTION = "function"  # in place of the name of a loss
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
        for name, values in _arrays_of(layer).items()
    }
    for side, scaling in state.scalings.items():
        tensors |= {f"scaling.{side}.{name}": part for name, part in scaling._asdict().items()}
    if optimizer := state.optimizer_state():
        tensors |= {f"optimizer.{name}": flat for name, flat in optimizer.planes.items()}
    for plane in _KEPT_PLANES:
        if (flat := state.read_kept(plane)) is not None:
            tensors[f"run.{plane}_parameters"] = flat
    if state.outer_velocity is not None:
        tensors["run.outer_velocity"] = state.outer_velocity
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
        "split_groups_copies": state.split_groups_copies,
        "spare_seed": state.spare_seed,
        "schedules": [[each.settings, each.steps] for each in state.schedules.positions],
    }
    return Snapshot(description, tensors)


def _arrays_of(layer: Layer) -> dict[str, Any]:
    if isinstance(layer, QuantizedDenseLayer):
        return layer.quantization._asdict()
    return layer._present_values() if isinstance(layer, ParameterLayer) else {}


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
    if objective is None:
        return None
    if not isinstance(loss := objective.loss, Loss):  # a file holds no code
        return {"loss": _FUNCTION, "settings": {}, "metrics": objective.named_metrics}
    return describe_loss(loss) | {"metrics": objective.named_metrics}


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
            for name in layer._stored_shapes():
                layer._write(name, tensors[f"layers.{path}.{name}"])
        elif isinstance(layer, QuantizedDenseLayer):
            names = Quantization._fields
            layer._fill(Quantization(*(tensors[f"layers.{path}.{name}"] for name in names)))


def _write_training(state: State, saved: Snapshot) -> None:
    description, tensors = saved
    for side in ("inputs", "targets"):
        if f"scaling.{side}.centre" in tensors:
            state.set_scaling(
                side, *(tensors[f"scaling.{side}.{name}"] for name in Scaling._fields)
            )

    state.engine.clear_optimizer()
    if (optimizer := description["optimizer"]) is not None:
        state.set_optimizer_state(_build_optimizer(state, optimizer, tensors))
    for plane in _KEPT_PLANES:
        if (name := f"run.{plane}_parameters") in tensors:
            state.write_kept(plane, tensors[name], name)
    if (velocity := tensors.get("run.outer_velocity")) is not None:
        velocity = as_parameters(velocity, (state.blueprint.parameter_count,), "run.outer_velocity")
    state.outer_velocity = velocity
    state.engine.progress = _build_progress(description["progress"])
    if (run := description["run"]) is not None:
        state.record = _build_record(run)
        history = tensors["run.history"].reshape(-1, len(state.record.columns))
        state.engine.set_history(history.ravel().tolist())
    state.latest_objective = _build_objective(state, description["objective"])
    columns = description["columns"]
    state.columns = None if columns is None else tuple(_list_of(str, "columns", columns))
    state.split_seed = checks.optional_seed(description["split_seed"])
    # Version 1 split row by row, and a network must keep the split that it has.
    grouped = description.get("split_groups_copies", state.split_seed is None)
    state.split_groups_copies = checks.flag("split_groups_copies", grouped)
    state.spare_seed = _seed(description["spare_seed"])
    state.schedules.positions.clear()
    state.schedules.positions.extend(_build_positions(description))


def _of_type(kind: type[_Value], name: str, value: object) -> _Value:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be of type {kind.__name__}, not {value!r:.60}.")
    return value


def _list_of(kind: type[_Value], name: str, values: object) -> list[_Value]:
    listed = values if isinstance(values, tuple) else _of_type(list, name, values)
    return [_of_type(kind, f"An item of {name}", value) for value in listed]


def _seed(value: object) -> int:
    return checks.integer("seed", value, 0, checks.MAX_SEED)


def _build_optimizer(state: State, described: Any, tensors: dict[str, Any]) -> OptimizerState:
    counts = _list_of(int, "updates", described["updates"])
    if len(counts) != state.blueprint.tensor_count:
        raise ValueError("updates must have a count for each tensor.")
    updates = [checks.integer("A count of updates", count) for count in counts]
    prefix = "optimizer."
    planes = {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}
    return OptimizerState(_of_type(str, "rule", described["rule"]), updates, planes)


def _build_record(run: Any) -> RunRecord:
    identity = _of_type(dict, "identity", run["identity"])
    _list_of(str, "identity", list(identity.values()))
    columns = tuple(_list_of(str, "The run's columns", run["columns"]))
    concluded = checks.flag("concluded", run["concluded"])
    return RunRecord(dict(identity), _seed(run["seed"]), columns, concluded)


def _build_objective(state: State, described: Any) -> Objective | None:
    if described is None:
        # Version 1 has null for a loss function too, and only its run tells the two apart.
        if state.record and state.record.identity.get("loss") == "a function":
            return state.objective(unsaved_function, None)
        return None
    loss = unsaved_function if described["loss"] == _FUNCTION else restore_loss(described)
    return state.objective(loss, _list_of(str, "metrics", described["metrics"]))


def _build_positions(description: dict[str, Any]) -> list[Position]:
    if "manual_steps" in description:  # version 1, which had one count for all trainers
        steps = checks.integer("manual_steps", description["manual_steps"])
        return [Position(None, steps)] if steps else []
    return [
        Position(
            None if settings is None else _of_type(str, "A schedule's trainer", settings),
            checks.integer("A schedule's step", steps),
        )
        for settings, steps in _list_of(list, "schedules", description["schedules"])
    ]


def _build_layers(described: list[dict[str, Any]]) -> list[Layer]:
    layers = []
    for entry in _list_of(dict, "layers", described):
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
        elif name == "rate_factor":
            value = checks.real(name, value, at_least=0, at_most=1)
        elif value is None:
            value = math.inf
        elif type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
            raise ValueError(f"{name} must be a finite number or null, not {value!r:.60}.")
        setattr(progress, name, type(initial)(value))
    return progress
