"""Several networks whose predictions are averaged."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from scarecrow._base import atomic, checks
from scarecrow._base.arrays import Doubles, Floats
from scarecrow._base.versions import Versioned
from scarecrow.model import model_file, scoring
from scarecrow.model.losses import Loss, LossFunction
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.objective import Metrics
from scarecrow.model.subsets import checked
from scarecrow.model.summary import Summary, summarise_all


class Ensemble(Versioned):
    """Networks whose predictions are averaged. Train them first, for example with `train_many`.

    Example:
        >>> import scarecrow as sc
        >>> pair = sc.Ensemble(sc.Sequential([sc.DenseLayer.uniform(w, 1, 1)]) for w in (1, 2))
        >>> pair.predict([1]).item(), pair.spread([1]).item()
        (3.0, 1.0)
    """

    def __init__(self, networks: Iterable[Sequential]) -> None:
        self._networks = tuple(checks.as_list("networks", networks))
        if not self._networks:
            raise ValueError("An ensemble needs at least one network.")
        for number, net in enumerate(self._networks):
            if not isinstance(net, Sequential):
                raise TypeError(f"Item {number} of the list is {net!r:.60}, not a Sequential.")
            if _signature(net) != _signature(self._networks[0]):
                raise ValueError(
                    f"Network {number} has {_signature(net)}, but network 0 has "
                    f"{_signature(self._networks[0])}, so their predictions cannot be averaged."
                )

    @property
    def networks(self) -> tuple[Sequential, ...]:
        """The members."""
        return self._networks

    def predict(
        self, x: ArrayLike, *, threads: int | None = None, precision: str = "float32"
    ) -> Floats:
        """Return the mean of the networks' predictions, [rows, outputs]."""
        return self._moments(x, threads, precision)[0].astype(np.float32)

    def spread(self, x: ArrayLike, *, threads: int | None = None) -> Floats:
        """Return the standard deviation of the networks' predictions, [rows, outputs].

        It shows where they disagree. It leaves out the noise in the targets, so it is not an error
        bar for a new measurement.
        """
        return np.sqrt(self._moments(x, threads)[1]).astype(np.float32)

    def _moments(
        self, x: ArrayLike, threads: int | None, precision: str = "float32"
    ) -> tuple[Doubles, Doubles]:
        """Return the mean and the variance, by Welford's method, in constant memory."""
        first = self._networks[0]
        # Each member may have been trained on other names.
        for state in {state_of(net).columns: state_of(net) for net in self._networks}.values():
            inputs = state.inputs_of(x)
        mean, variation = np.zeros((2, len(inputs), first.output_count))
        for count, net in enumerate(self._networks, 1):
            offset = net.predict(inputs, threads=threads, precision=precision) - mean
            mean += offset / count
            variation += offset**2 * (1 - 1 / count)
        return mean, variation / len(self._networks)

    def evaluate(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        loss: str | Loss | LossFunction | None = None,
        metrics: Metrics | None = None,
        sample_weight: ArrayLike | None = None,
        threads: int | None = None,
    ) -> dict[str, float]:
        """Score the mean prediction, as `Sequential.evaluate` would with the first network's
        defaults and in its units.
        """
        state = state_of(self._networks[0])
        objective = state.scoring_objective(loss, metrics)
        data, outputs = checked(state, objective, x, y, sample_weight), self._moments(x, threads)[0]
        return scoring.evaluate(state, objective, data, checks.thread_count(threads), outputs)

    def summary(self) -> Summary:
        """Return each distinct architecture's table, with how many networks have it."""
        return summarise_all(net.summary() for net in self._networks)

    def copy(self) -> Self:
        """Return an ensemble of copies."""
        return type(self)(net.copy() for net in self._networks)

    def save(self, path: atomic.Path) -> None:
        """Write all the networks to one safetensors file, for `sc.load`."""
        networks, tensors = capture_networks(self._networks)
        model_file.write(
            path, model_file.Snapshot({"type": "Ensemble", "networks": networks}, tensors)
        )

    @classmethod
    def from_snapshot(cls, saved: model_file.Snapshot) -> Self:
        return cls(restore_networks(saved))

    def __len__(self) -> int:
        return len(self._networks)

    def _repr_html_(self) -> str:
        return self.summary().html

    def __repr__(self) -> str:
        return (
            f"<Ensemble of {checks.plural(len(self), 'network')}: {_signature(self._networks[0])}>"
        )


def capture_networks(networks: Iterable[Sequential]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the "networks" of a file's description, and their tensors."""
    members = [net.to_snapshot() for net in networks]
    tensors = {
        f"networks.{number}.{name}": tensor
        for number, member in enumerate(members)
        for name, tensor in member.tensors.items()
    }
    return [member.description for member in members], tensors


def restore_networks(saved: model_file.Snapshot) -> list[Sequential]:
    """Return the networks of a file that has several."""
    descriptions = saved.description["networks"]
    tensors: list[dict[str, Any]] = [{} for _ in descriptions]
    for name, tensor in saved.tensors.items():
        if name.startswith("networks."):
            _, number, rest = name.split(".", 2)
            tensors[int(number)][rest] = tensor
    return list(map(Sequential.from_snapshot, map(model_file.Snapshot, descriptions, tensors)))


def _signature(net: Sequential) -> str:
    outputs = checks.plural(net.output_count, f"{net.output_kind} output")
    return f"{checks.plural(net.input_count, 'input')} and {outputs}"
