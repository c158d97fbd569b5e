"""What every trainer does: a whole run, one step, or one update."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from scarecrow._base import checks, devices
from scarecrow._base.arrays import as_parameters, as_weights
from scarecrow.data.weighting import ClassWeight
from scarecrow.layers.base import Layer
from scarecrow.model import subsets, tracing
from scarecrow.model.chunks import Chunks, are_chunks, as_chunks
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.schedule_positions import Position
from scarecrow.model.state import State
from scarecrow.training import data, schedules
from scarecrow.training.history import History
from scarecrow.training.monitors import ReduceOnPlateau
from scarecrow.training.run import Callback, Run, as_callbacks, divergence
from scarecrow.training.settings import Settings
from scarecrow.training.streaming import StreamingRun


class Trainer(Settings):
    """Immutable settings for training. What training learns is kept in the network.

    Args:
        epochs: How many times `train` goes through the data. `step` and `update` need none.
        rate: The learning rate.
        batch_size: Rows a step, or "all". The default is 32.
        loss: "mse", "sum_squared", "mae", "huber", "quantile", "poisson", "tweedie", "gaussian",
            "cross_entropy", "binary_cross_entropy", "focal", an object such as `HuberLoss(2.0)`, or
            a function `(outputs, targets)` that returns a batch's mean loss and its gradient. By
            default it follows the last layer: cross-entropy for softmax, binary cross-entropy for
            sigmoid, Poisson for exponential, and otherwise "mse".
        metrics: Any of "accuracy", "mae", "rmse", "r2", "roc_auc", "average_precision" and "f1",
            or functions `(outputs, targets)` of all the rows that return a number. The default is
            accuracy for the cross-entropies, and otherwise RMSE.
        schedule: One such as `CosineDecay()`, or a function from the step, counted from 0, to a
            factor for the rate.
        fade: Likewise, but its factor, from 0 to 1, multiplies the dropout probabilities, the
            penalties and the weight decay. It works only with `train`.
        early_stopping: An `EarlyStopping`, or just its patience.
        shuffle: Whether the rows take a new order every epoch.
        l1: Adds `l1 * sign(w)` to the gradient of every weight and bias.
        l2: Adds `l2 * w`, as PyTorch's `weight_decay` does. The reported loss has neither.
        clip_norm: Scales a gradient down to this norm, before the penalties are added.
        ema: The decay, such as 0.99, of an average of the weights that follows each step.
            Validation, early stopping and the finished network use it. It works only with `train`.
        precision: "bfloat16" allows the wider dense layers to round the operands of their products
            to that, on a GPU or a processor that gains from it. Sums and weights stay float32.
        seed: Drives shuffling, dropout and the validation split. None for fresh randomness.
    """

    def train(
        self,
        net: Sequential | Sequence[Layer],
        x: ArrayLike | Chunks,
        y: ArrayLike | None = None,
        *,
        validation: float | tuple[ArrayLike, ...] | Chunks | None = None,
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight | None = None,
        callbacks: Callback | Iterable[Callback] | None = None,
        resume: bool = False,
        buffer: int | None = None,
        threads: int | None = None,
        device: str = "cpu",
        progress: bool | None = None,
    ) -> History:
        """Train a network in place, and return each epoch's scores.

        Args:
            net: A `Sequential`, or a plain list of layers. For a list, `x` may be flat.
            x: Inputs [rows, inputs]. Arrays of float32 or float64, memory maps included, are read
                where they are. Or, without `y`, chunks of the data, each `(x, y)` or
                `(x, y, sample_weight)`: a list, a loader, or a function that yields them.
            y: Targets [rows, outputs], or for cross-entropy one class index a row.
            validation: `(x, y)`, `(x, y, sample_weight)`, chunks, or the fraction of rows to hold
                out.
            sample_weight: A weight for each row's loss.
            class_weight: A dict or list of weights by class, or "balanced". A row's weight is the
                product of the two, scaled to mean 1.
            callbacks: Functions `(net, history)`, called after each epoch. Returning True stops.
            resume: Finish the network's interrupted run, with the same bits as if it had not
                stopped. If it has had no run, start one.
            buffer: How many rows of chunks are shuffled together. By default, 64 MB of them.
            threads: The most threads to use. The result does not depend on it.
            device: "cpu" or "cuda". Afterwards the network can be used on either.
            progress: Whether to show a bar. By default, on a terminal or in a notebook.

        Raises:
            ValueError: If anything is wrong with the data. No weight has changed then.
            DivergenceError: If the loss or the weights stop being finite.
        """
        state = self._state_of(net)
        listed, progress = as_callbacks(callbacks), checks.optional_flag("progress", progress)
        options: dict[str, Any] = {
            "resume": checks.flag("resume", resume),
            "threads": checks.thread_count(threads),
            "device": devices.resolve(device),
        }
        streams = y is None or are_chunks(validation)
        if buffer is not None and not streams:
            raise ValueError(
                "buffer is for chunks. Rows in memory are all shuffled together, so leave it out."
            )
        run: Run | StreamingRun
        with state:
            split_seed = data.split_seed(state, self.seed)
            if streams:
                chunks = as_chunks(x, y, sample_weight)
                run = StreamingRun(
                    self, state, chunks, validation, class_weight, split_seed, buffer, **options
                )
            else:
                objective = self._objective(state)
                everything = subsets.checked(state, objective, x, y, sample_weight)
                data.check_precision(state, objective, everything)
                training, held = data.divide(state, objective, everything, validation, split_seed)
                split = data.weigh(objective, training, held, class_weight)
                run = Run(
                    self, state, objective, split, factor_cache=schedules.FactorCache(), **options
                )
            if data.validation_fraction(validation) and self.epochs:
                state.split_seed = split_seed
            history = run.execute(net, listed, progress)
        if history.error:
            raise history.error
        return history

    def step(
        self,
        net: Sequential | Sequence[Layer],
        x: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        threads: int | None = None,
    ) -> float:
        """Take one step on one batch, and return its loss before the update.

        `sample_weight` is [rows] or [rows, outputs], and is used as it is, without scaling to mean
        1. An output of weight zero learns nothing from that row.
        """
        state = self._state_of(net)
        if state.stepping_trainer is not self:
            measured = self._objective(state)
            state.check_scaling_fitted()
            state.latest_objective = measured
            state.stepping_objective = state.objective(measured.loss, ())
            state.stepping_trainer = self
        objective = state.stepping_objective
        count = 0 if threads is None else checks.thread_count(threads)
        seed = state.spare_seed if self.seed is None else self.seed
        factor, position = self._scheduled(state)
        loss = None
        if not (objective.function or objective.is_mixed):
            # The engine returns None unless it can read the arrays as they are.
            loss = state.engine.step(
                objective.native,
                self._config,
                factor,
                seed,
                x,
                y,
                sample_weight,
                count,
                self._bfloat16,
            )
        if loss is None:
            loss = self._checked_step(state, x, y, sample_weight, factor, seed, count)
        if loss != loss:
            raise divergence(self, state, "in this step")
        if position:
            position.steps += 1
        return loss

    def _checked_step(
        self,
        state: State,
        x: object,
        y: object,
        weight: object,
        factor: float,
        seed: int,
        threads: int,
    ) -> float:
        """Convert a batch in any form, and take its step. Return the loss: NaN if it diverged."""
        objective, engine, bfloat16 = state.stepping_objective, state.engine, self._bfloat16
        objective.check_unweighted(weight)
        inputs, targets, _, _, columns = subsets.checked(state, objective, x, y)
        state.columns = columns or state.columns
        update = self._config, factor, seed
        if objective.function:
            outputs = engine.preview(inputs, seed, threads, bfloat16)
            value, gradient = objective.call_function(outputs, targets)
            if math.isfinite(value) and engine.step_along(
                *update, inputs, gradient, threads, bfloat16
            ):
                return value
            return math.nan
        weights = None if weight is None else as_weights(weight, len(inputs), state.outputs)
        loss = engine.step(objective.native, *update, inputs, targets, weights, threads, bfloat16)
        assert loss is not None
        return loss

    def update(
        self,
        net: Sequential,
        gradients: tracing.Gradients | ArrayLike,
        *,
        threads: int | None = None,
    ) -> None:
        """Apply the optimizer to `net.backward`'s result, or to a vector like `net.parameters`."""
        state = self._state_of(net)
        given = gradients.parameters if isinstance(gradients, tracing.Gradients) else gradients
        flat = as_parameters(given, (state.blueprint.parameter_count,), "gradients")
        factor, position = self._scheduled(state)
        if not state.engine.update(self._config, factor, flat, checks.thread_count(threads)):
            raise divergence(self, state, "in this update")
        if position:
            position.steps += 1

    def _state_of(self, net: Sequential | Sequence[Layer]) -> State:
        if isinstance(net, Sequential):
            return state_of(net)
        if not isinstance(net, list | tuple):
            raise TypeError(f"net must be a Sequential or a list of layers, not {net!r:.60}.")
        return State.of_list(net, self.seed)

    def _scheduled(self, state: State) -> tuple[float, Position | None]:
        """Return the schedule's factor for the next step of the caller's loop, and its counter."""
        if self.fade is not None or self.ema:
            raise ValueError(f"{'ema' if self.ema else 'fade'} works only with train.")
        if self.schedule is None:
            return 1.0, None
        if isinstance(self.schedule, ReduceOnPlateau):
            raise ValueError("ReduceOnPlateau follows epochs, so it works only with train.")
        position = state.schedules.of(self, self._identity_text)
        step = position.steps
        return float(schedules.factors(self.schedule, step, step + 1, None)[0]), position
