"""Everything behind a network: its engine, its scaling, and what it remembers of training."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import (
    Floats,
    Matrix,
    as_inputs,
    as_parameters,
    check_column_order,
    column_names,
    row_labels,
)
from scarecrow.layers.activations import ActivationLayer
from scarecrow.layers.base import Layer, as_layers
from scarecrow.layers.batch_norm import folded
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.embeddings import EmbeddingLayer
from scarecrow.layers.parameter_layer import ParameterLayer
from scarecrow.layers.residual import walk
from scarecrow.layers.unitwise import ScaleLayer
from scarecrow.model import scaling
from scarecrow.model.losses import unsaved_function
from scarecrow.model.objective import Ending, Metrics, Objective
from scarecrow.model.schedule_positions import SchedulePositions

_IN_TRAINING: set[State] = set()


def _unlock_in_child() -> None:
    """Free the networks whose training threads a fork has left behind, as Ctrl-C would."""
    for state in list(_IN_TRAINING):
        if state._training_thread != threading.get_ident():
            state.__exit__()


os.register_at_fork(after_in_child=_unlock_in_child)


class RunRecord(NamedTuple):
    """What it takes to resume the latest run, beside the engine's own progress."""

    identity: dict[str, str]  # the settings and data that a resumed run must share
    seed: int
    columns: tuple[str, ...]  # of the history
    concluded: bool = False  # the best weights, or their average, have taken the last ones' place


class OptimizerState(NamedTuple):
    """What an optimizer keeps from step to step."""

    name: str
    updates: list[int]  # of each tensor
    planes: dict[str, Floats]  # by the names that the optimizer declares, each like `parameters`,
    # and SOAP's "preconditioners"


class State:
    """The inside of a `Sequential`, or of a plain list of layers that has been trained."""

    def __init__(
        self,
        layers: Iterable[Layer],
        seed: int | None = None,
        scale_inputs: str | None = None,
        scale_targets: str | None = None,
        *,
        from_list: bool = False,
    ) -> None:
        self.layers = as_layers(layers)
        self.from_list = from_list
        self.scaling_methods = {
            "inputs": scaling.as_method("scale_inputs", scale_inputs),
            "targets": scaling.as_method("scale_targets", scale_targets),
        }
        self.scalings: dict[str, scaling.Scaling] = {}
        # Those that are to be scaled, but have not been seen yet.
        self.unfitted_scalings = tuple(side for side, how in self.scaling_methods.items() if how)
        self.blueprint = Blueprint(self.layers)
        if scale_inputs:
            self._check_inputs_may_be_scaled()
        self.inputs, self.outputs = self.blueprint.inputs, self.blueprint.width
        last = self.layers[-1]
        self._last_activation = last.name if isinstance(last, ActivationLayer) else None
        self.engine = self.blueprint.build(checks.optional_seed(seed), self if from_list else None)

        self.has_batch_norm = self.blueprint.stored_count > self.blueprint.tensor_count
        self._folded: tuple[int, _core.Engine] | None = None  # with the revision that it is of

        self.record: RunRecord | None = None
        self.columns: tuple[str, ...] | None = None  # of the data frame that it was trained on
        self.split_seed: int | None = None
        self.split_groups_copies = True
        self.outer_velocity: Floats | None = None  # of a run on a cluster
        self.latest_objective: Objective | None = None
        # For `step` and `update`.
        self.schedules = SchedulePositions()
        self.spare_seed = checks.seed_or_fresh(None)  # for dropout, if the trainer has no seed
        self.stepping_trainer: object = None  # the latest, whose objective is cached below
        self.stepping_objective: Objective
        self._training = threading.Lock()
        self._training_thread: int | None = None

    @classmethod
    def of_list(cls, layers: Iterable[Layer], seed: int | None) -> State:
        """Return the state of a plain list: the same one as before, if the list is unchanged."""
        listed = as_layers(layers)
        homes = [layer._home for _, layer in walk(listed) if isinstance(layer, ParameterLayer)]
        owners = {home and home.list_state for home in homes}
        if len(owners) == 1 and isinstance(state := owners.pop(), State) and state.layers == listed:
            return state
        return cls(listed, seed, from_list=True)

    @property
    def ending(self) -> Ending:
        """All that an objective needs to know of the network."""
        return Ending(self._last_activation, self.outputs, bool(self.scaling_methods["targets"]))

    @property
    def output_activation(self) -> str | None:
        """The activation that limits the range of the outputs, if any."""
        for layer in reversed(self.layers):
            if not isinstance(layer, DropoutLayer | ScaleLayer):
                return layer.name if isinstance(layer, ActivationLayer) else None
        return None

    def objective(self, loss: object, metrics: Metrics | None) -> Objective:
        """Match a loss and metrics to this network."""
        objective, fitted = Objective(loss, metrics, self.ending), self.scalings.get("targets")
        if (
            objective.is_mixed
            and fitted
            and not np.allclose(objective.target_scaling(fitted), fitted)
        ):
            raise ValueError(
                f"The targets' scaling was not fitted for {objective.loss!r:.60}. Let "
                "trainer.train fit it, or pass that loss to fit_scaling."
            )
        return objective

    def scoring_objective(self, loss: object, metrics: Metrics | None) -> Objective:
        """Likewise, but by default with those that the network was last trained with."""
        if loss is None and (latest := self.latest_objective):
            if latest.loss is unsaved_function and metrics is None:
                unsaved_function()
            loss, metrics = latest.loss, latest.metrics if metrics is None else metrics
        return self.objective(loss, metrics)

    def forget_training(self) -> None:
        """Keep the run's best weights, and drop what only further training would need."""
        self.engine.end_run()
        self.engine.begin_run()
        self.engine.clear_optimizer()
        self.record = self.outer_velocity = None

    def predictor(self) -> _core.Engine:
        """Return the engine that predicts: one with any batch norm folded away."""
        if not self.has_batch_norm:
            return self.engine
        if (known := self._folded) is None or known[0] != self.engine.revision:
            revision, engine = self.engine.revision, Blueprint(folded(self.layers)).build(None)
            for side, (centre, spread) in self.scalings.items():
                engine.set_scaling(side == "targets", centre.tolist(), spread.tolist())
            known = self._folded = revision, engine
        return known[1]

    def read_kept(self, plane: str) -> Floats | None:
        """Return the "best" weights or their "average", with any running statistics after them."""
        return self.engine.read(plane, 0, self.blueprint.stored_count)

    def write_kept(self, plane: str, flat: object, name: str) -> None:
        """Take what `read_kept` returned."""
        weights = self.read_kept("weights")
        assert weights is not None
        self.engine.write(
            plane, 0, self.blueprint.stored_count, as_parameters(flat, weights.shape, name)
        )

    def read(self, plane: str) -> Floats | None:
        """Return a flat copy of "weights" or an optimizer's plane, if it exists."""
        return self.engine.read(plane, 0, self.blueprint.tensor_count)

    def write(self, plane: str, flat: Floats) -> None:
        """Replace a whole plane."""
        self.engine.write(plane, 0, self.blueprint.tensor_count, flat)

    def optimizer_state(self) -> OptimizerState | None:
        """Return a copy of the optimizer's state, or None before the first update."""
        name, updates, names = self.engine.optimizer()
        planes = {each: flat for each in names if (flat := self.read(each)) is not None}
        if (preconditioners := self.engine.preconditioners).size:
            planes["preconditioners"] = preconditioners
        return OptimizerState(name, updates, planes) if name else None

    def set_optimizer_state(self, state: OptimizerState) -> None:
        """Make the next update go on from this state."""
        self.engine.set_optimizer(state.name, state.updates)
        for name, flat in state.planes.items():
            if name == "preconditioners":
                self.engine.preconditioners = as_parameters(
                    flat, self.engine.preconditioners.shape, name
                )
            else:
                self.write(name, as_parameters(flat, (self.blueprint.parameter_count,), name))

    def inputs_of(self, x: object, name: str = "inputs", *, flat: bool = False) -> Matrix:
        """Return inputs in any form as a matrix for this network."""
        if self.columns:
            check_column_order(self.columns, column_names(x) or row_labels(x, self.inputs), name)
        return as_inputs(x, self.inputs, name, flat=flat)

    def predict(self, x: object, threads: int, bfloat16: bool = False) -> Floats:
        """Return the outputs for inputs in any form."""
        self.check_scaling_fitted()
        outputs = self.predictor().predict(self.inputs_of(x), threads, bfloat16)
        assert outputs is not None
        return outputs

    def _check_inputs_may_be_scaled(self) -> None:
        if any(isinstance(each, EmbeddingLayer) for each in self.blueprint.learners):
            raise ValueError(
                "scale_inputs would change the levels that an EmbeddingLayer looks up. Scale the "
                "other columns beforehand."
            )

    def set_scaling(self, side: str, centre: ArrayLike, spread: ArrayLike) -> None:
        """Scale the "inputs" or the "targets" from now on."""
        of_targets = checks.choice("A key of scaling", side, self.scaling_methods) == "targets"
        if not of_targets:
            self._check_inputs_may_be_scaled()
        fitted = scaling.checked(centre, spread, self.outputs if of_targets else self.inputs, side)
        self.engine.set_scaling(of_targets, fitted.centre.tolist(), fitted.spread.tolist())
        self.scalings[side] = fitted
        self.unfitted_scalings = tuple(each for each in self.unfitted_scalings if each != side)
        self.scaling_methods[side] = self.scaling_methods[side] or "standard"

    def fit_scaling(self, side: str, summary: scaling.ColumnSummary, objective: Objective) -> None:
        """Fit the scaling of the "inputs" or the "targets" to some rows."""
        method = self.scaling_methods[side]
        assert method
        activation = self.output_activation if side == "targets" else None
        fitted = scaling.fit(method, summary, activation)
        self.set_scaling(side, *(objective.target_scaling(fitted) if side == "targets" else fitted))

    def check_scaling_fitted(self) -> None:
        """Refuse to run the network before its scaling is known. One batch cannot fit that."""
        if sides := self.unfitted_scalings:
            raise ValueError(
                f"The network scales its {sides[0]}, but has seen none yet. Call "
                "net.fit_scaling(x, y) with typical data first, or train it with trainer.train. "
                "If its weights are another network's, set net.scaling = other.scaling too."
            )

    def __enter__(self) -> None:
        """Lock the network for one run."""
        if not self._training.acquire(blocking=False):
            raise RuntimeError("This network is already being trained. Train a net.copy() instead.")
        self._training_thread = threading.get_ident()
        _IN_TRAINING.add(self)

    def __exit__(self, *_: object) -> None:
        _IN_TRAINING.discard(self)
        self._training_thread = None
        self._training.release()

    def check_not_training(self) -> None:
        """Refuse to copy a network that another thread is training: the copy would be torn."""
        if self._training_thread not in (None, threading.get_ident()):
            raise RuntimeError(
                "Another thread is training this network. Save or copy it from a callback, such "
                "as sc.Checkpoint."
            )
