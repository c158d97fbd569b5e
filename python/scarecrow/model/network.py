"""The network: a list of layers that predicts, is scored, and is saved."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self, overload

from numpy.typing import ArrayLike

from scarecrow._base import atomic, checks, devices
from scarecrow._base.arrays import Floats, as_parameters, check_some_rows, column_names, read_only
from scarecrow._base.versions import Versioned
from scarecrow.layers.base import Layer
from scarecrow.model import model_file, scaling, scoring, snapshot, tracing
from scarecrow.model.chunks import ChunkReader, Chunks, as_chunks
from scarecrow.model.losses import Loss, LossFunction
from scarecrow.model.model_file import Snapshot
from scarecrow.model.objective import Metrics, Objective
from scarecrow.model.scaling import Scaling, check_targets
from scarecrow.model.state import State
from scarecrow.model.subsets import checked
from scarecrow.model.summary import Summary, summarise


class Sequential(Versioned):
    """A network whose layers run one after another.

    Args:
        layers: The network takes over their weights, so a layer that has any can be in only one.
        seed: Draws the weights of the layers that have none yet. None for fresh randomness.
        scale_inputs: "standard" (mean 0, variance 1) or "minmax" (0 to 1). It is fitted per column
            on the first run's training rows, and is part of the network from then on.
        scale_targets: Likewise, but within the reach of any last activation. Predictions and
            metrics stay in the targets' own units.

    Example:
        >>> import scarecrow as sc
        >>> net = sc.Sequential([sc.DenseLayer(4, 10), sc.SigmoidLayer(), sc.DenseLayer(10, 3)])
        >>> net.predict([5.1, 3.5, 1.4, 0.2]).shape
        (1, 3)
    """

    __slots__ = ("__weakref__", "_state")

    def __init__(
        self,
        layers: Iterable[Layer],
        *,
        seed: int | None = None,
        scale_inputs: str | None = None,
        scale_targets: str | None = None,
    ) -> None:
        self._state = State(layers, seed, scale_inputs, scale_targets)

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers, in order."""
        return self._state.layers

    @property
    def input_count(self) -> int:
        """How many values a row of inputs has."""
        return self._state.inputs

    @property
    def output_count(self) -> int:
        """How many values a row of outputs has."""
        return self._state.outputs

    @property
    def parameter_count(self) -> int:
        """How many weights and biases there are."""
        return self._state.blueprint.parameter_count

    @property
    def parameters(self) -> Floats:
        """A read-only snapshot of each layer's weights, row by row, and then its bias, as one
        vector. Assign a vector to change them."""
        flat = self._state.read("weights")
        assert flat is not None
        return read_only(flat)

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        flat = as_parameters(values, (self.parameter_count,), "parameters")
        self._state.write("weights", flat)

    @property
    def scaling(self) -> Mapping[str, Scaling]:
        """The fitted `(centre, spread)` of the "inputs" and of the "targets", where there is one.
        The layers see `(value - centre) / spread`. Assign a dict to set either."""
        return MappingProxyType(self._state.scalings)

    @scaling.setter
    def scaling(self, fitted: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> None:
        for side, (centre, spread) in fitted.items():
            self._state.set_scaling(side, centre, spread)

    @property
    def input_names(self) -> tuple[str, ...] | None:
        """The column names of the data frame that the network was trained on, or None."""
        return self._state.columns

    @input_names.setter
    def input_names(self, names: Iterable[str]) -> None:
        columns = tuple(map(str, names))
        if len(columns) != self.input_count:
            raise ValueError(
                f"The network has {self.input_count} inputs, but got {len(columns)} names."
            )
        self._state.columns = columns

    @property
    def output_kind(self) -> str:
        """What the outputs are: "softmax" or "sigmoid" probabilities; "logit" or "log-rate", for a
        linear last layer trained with a cross-entropy or Poisson loss; or "numeric"."""
        last, objective = self._state.ending.activation, self._state.latest_objective
        if last is None and objective and objective.link:
            return "log-rate" if objective.link == "exponential" else "logit"
        return last if last in ("softmax", "sigmoid") else "numeric"

    @property
    def is_fitted(self) -> bool:
        """Whether the network has taken a training step, or has fitted its scaling."""
        return bool(self._state.engine.progress.lifetime_steps or self._state.scalings)

    def predict(
        self,
        x: ArrayLike,
        *,
        threads: int | None = None,
        device: str = "cpu",
        precision: str = "float32",
    ) -> Floats:
        """Return the outputs [rows, outputs] for inputs [rows, inputs].

        A 1-D `x` is one row, or a column if the network has one input. A row gets the same bits
        alone and anywhere in a batch. `device` is "cpu" or "cuda". For `precision`, see `Trainer`.
        """
        bfloat16 = precision != "float32" and checks.allows_bfloat16(precision)
        if self._state.unfitted_scalings:  # tested here, since a call would slow a single row
            self._state.check_scaling_fitted()
        engine = self._state.predictor() if self._state.has_batch_norm else self._state.engine
        if device != "cpu" and (gpu := devices.resolve(device)):
            return gpu.predict(engine, self._state.inputs_of(x), bfloat16)
        count = 0 if threads is None else checks.thread_count(threads)
        outputs = engine.predict(x, count, bfloat16)
        return self._state.predict(x, count, bfloat16) if outputs is None else outputs

    def evaluate(
        self,
        x: ArrayLike | Chunks,
        y: ArrayLike | None = None,
        *,
        loss: str | Loss | LossFunction | None = None,
        metrics: Metrics | None = None,
        sample_weight: ArrayLike | None = None,
        threads: int | None = None,
    ) -> dict[str, float]:
        """Return the loss and the metrics on some data, such as {"loss": 0.1, "accuracy": 0.96}.

        Both default to those that the network was last trained with, and before that to those that
        go with its last layer. `sample_weight` weighs the loss, not the metrics. A file or a
        pickle holds no loss function, so pass that again, or name `metrics` to get only those.
        Without `y`, `x` is chunks, as for `Trainer.train`.
        """
        state, count = self._state, checks.thread_count(threads)
        objective = state.scoring_objective(loss, metrics)
        if y is not None:
            return scoring.evaluate(
                state, objective, checked(state, objective, x, y, sample_weight), count
            )
        chunks = ChunkReader(as_chunks(x, y, sample_weight), state, objective)
        return scoring.joined_scores(
            state,
            objective,
            (scoring.score_chunk(state, objective, each, count) for each in chunks),
        )

    def forward(
        self,
        x: ArrayLike,
        *,
        training: bool = False,
        seed: int | None = None,
        threads: int | None = None,
    ) -> tracing.Trace:
        """Return every layer's outputs, for a look inside or for `backward`.

        With `training=True` dropout applies, drawn from `seed` and the number of updates so far.
        """
        dropout_seed = tracing.dropout_seed(training, seed)
        return tracing.forward(self._state, x, dropout_seed, checks.thread_count(threads))

    def backward(
        self, trace: tracing.Trace, output_gradient: ArrayLike, *, threads: int | None = None
    ) -> tracing.Gradients:
        """Return a loss's gradients, given the one with respect to a trace's `output`.

        Nothing is averaged: for a mean loss, divide `output_gradient` by the number of rows.
        """
        return tracing.backward(self._state, trace, output_gradient, checks.thread_count(threads))

    def jacobian(self, x: ArrayLike, *, threads: int | None = None) -> Floats:
        """Return the derivatives [rows, outputs, inputs] of `predict`, in the data's own units."""
        self._state.check_scaling_fitted()
        inputs = check_some_rows(self._state.inputs_of(x), "inputs")
        return self._state.predictor().jacobian(inputs, checks.thread_count(threads))

    def freeze(self, until: int | None = None) -> None:
        """Freeze `layers[:until]`, or by default all. A layer's `frozen = False` undoes it."""
        count = len(self.layers)
        for layer in self.layers[
            : None if until is None else checks.integer("until", until, -count, count)
        ]:
            layer.frozen = True

    @overload
    def __getitem__(self, key: int) -> Layer: ...
    @overload
    def __getitem__(self, key: slice) -> "Sequential": ...
    def __getitem__(self, key: int | slice) -> "Layer | Sequential":
        """Return a layer, or for a slice a new network with copies of those layers.

        One that starts with the first layer keeps the inputs' scaling, and one that ends with the
        last the targets'.
        """
        if not isinstance(key, slice):
            return self.layers[key]
        state, places = self._state, range(len(self.layers))[key]
        if places.step != 1:
            raise ValueError("A slice of a network takes consecutive layers, with no step.")
        kept = {"inputs": places.start == 0, "targets": places.stop == len(self.layers)}
        methods: dict[str, Any] = {
            f"scale_{side}": state.scaling_methods[side] for side in kept if kept[side]
        }
        part = Sequential((layer.copy() for layer in self.layers[key]), **methods)
        part.scaling = {side: each for side, each in state.scalings.items() if kept[side]}
        part._state.columns = state.columns if kept["inputs"] else None
        return part

    def fit_scaling(
        self, x: ArrayLike, y: ArrayLike | None = None, *, loss: str | Loss = "mse"
    ) -> None:
        """Fit the built-in scaling to some data now, in place of any earlier fit.

        `train` does this by itself on the first run; a loop of `trainer.step` needs it done first.
        `loss` matters only if it is a `GaussianLoss` or a `CombinedLoss`.
        """
        state = self._state
        objective = Objective(loss, (), state.ending)
        tables = {"inputs": check_some_rows(state.inputs_of(x), "inputs")}
        if state.scaling_methods["targets"]:
            tables["targets"] = objective.targets(y, len(tables["inputs"]))
            check_targets(tables["targets"], state.output_activation)
        state.columns = column_names(x) or state.columns
        for side, table in tables.items():
            if state.scaling_methods[side]:
                state.fit_scaling(side, scaling.ColumnSummary.of(table), objective)

    def summary(self) -> Summary:
        """Return a table of the layers, with their shapes and parameter counts."""
        return summarise(self._state)

    def forget_training(self) -> None:
        """Drop the optimizer's state and any unfinished run, which makes a saved file smaller.

        If that run has early stopping, the network keeps its best weights.
        """
        self._state.forget_training()

    def copy(self) -> Self:
        """Return an independent network with the same weights, scaling and training state."""
        twin = self.from_snapshot(self.to_snapshot())
        twin._state.latest_objective = self._state.latest_objective
        return twin

    def save(self, path: atomic.Path) -> None:
        """Write the network and its training state to one safetensors file, for `sc.load`.

        If saving fails, a file that was at `path` is left whole.
        """
        model_file.write(path, self.to_snapshot())

    def to_snapshot(self) -> Snapshot:
        return snapshot.capture(self._state)

    @classmethod
    def from_snapshot(cls, saved: Snapshot) -> Self:
        network = cls.__new__(cls)
        network._state = snapshot.restore(saved)
        return network

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def _to_pickle(self) -> dict[str, Any]:
        return self.to_snapshot()._asdict()

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        self._state = snapshot.restore(Snapshot(**state))

    def _repr_html_(self) -> str:
        return self.summary().html

    def __repr__(self) -> str:
        methods = self._state.scaling_methods.items()
        scaling = "".join(f", scale_{side}={method!r}" for side, method in methods if method)
        return f"Sequential({list(self.layers)}{scaling})"


def state_of(net: Sequential) -> State:
    """Return a network's engine and training state, for the code that trains it."""
    return net._state
