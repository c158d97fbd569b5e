"""A perceptron's weights: in a network, and as plain arrays once a user asks for them."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scarecrow.layers.dense import DenseLayer
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.perceptrons import perceptron_layers
from scarecrow.model.state import OptimizerState

SIDES = ("coefs_", "intercepts_")


class Parameters:
    """Keeps a network in step with `coefs_` and `intercepts_`, which a user may edit in place.

    Copying them at every call would cost far more than predicting a row. So they are copied only
    while someone else holds them, and once more after that.

    Attributes:
        dtype: Of the arrays.
    """

    def __init__(self, optimizer: OptimizerState | None = None) -> None:
        self.dtype: np.dtype[Any] = np.dtype(np.float64)
        self._arrays: list[Any] | None = [None, None]  # None while only the network has them
        self._may_differ = True
        self._net: Sequential | None = None
        self._architecture: tuple[object, ...] = ()
        self._optimizer = optimizer  # until there is a network to hold it

    def lend(self) -> list[Any]:
        """Return `[coefs, intercepts]`, to be read, edited or replaced."""
        if self._arrays is None:
            self._arrays = [
                [np.array(getattr(layer, name), self.dtype) for layer in self.dense_layers()]
                for name in ("weights", "bias")
            ]
        self._may_differ = True
        return self._arrays

    def dense_layers(self) -> list[DenseLayer]:
        """Return those of the latest `network`."""
        assert self._net
        return [layer for layer in self._net.layers if isinstance(layer, DenseLayer)]

    def network(self, activation: str, dropout: float) -> Sequential:
        """Return the network up to its last dense layer, with the present weights."""
        if self._net and not self._may_differ and self._architecture[:2] == (activation, dropout):
            return self._net
        self._update_network(activation, dropout)
        self._may_differ = _is_shared(self.lend())
        assert self._net
        return self._net

    def _update_network(self, activation: str, dropout: float) -> None:
        coefs, intercepts = self.lend()
        self.dtype = np.asarray(coefs[0]).dtype
        architecture = activation, dropout, *map(np.shape, coefs)
        if architecture == self._architecture:
            for layer, weights, bias in zip(self.dense_layers(), coefs, intercepts, strict=True):
                layer.weights, layer.bias = weights, bias
            return
        net = Sequential(perceptron_layers(coefs, intercepts, activation, dropout))
        fits = not self._net or architecture[2:] == self._architecture[2:]
        if fits and (optimizer := self.optimizer):
            state_of(net).set_optimizer_state(optimizer)
        self._net, self._architecture, self._optimizer = net, architecture, None

    def follow_network(self, dtype: np.dtype[Any]) -> None:
        """Let go of the arrays, since the network is about to be trained."""
        self._arrays, self._may_differ, self.dtype = None, False, dtype

    @property
    def optimizer(self) -> OptimizerState | None:
        """A copy of the optimizer's state, if there has been an update."""
        return state_of(self._net).optimizer_state() if self._net else self._optimizer


@dataclass
class Side(Sequence[Any]):
    """Stands for `coefs_` or `intercepts_` in a model's `vars`, where tools look for attributes."""

    parameters: Parameters
    side: int

    def __getitem__(self, layer: Any) -> Any:
        return self.parameters.lend()[self.side][layer]

    def __len__(self) -> int:
        return len(self.parameters.lend()[self.side])


def _is_shared(lists: list[Any]) -> bool:
    """Return whether anyone else can reach some lists of arrays. A view refers to its base."""

    def references(items: Iterable[object]) -> int:
        return max(map(sys.getrefcount, items))

    if max(references(lists), *map(references, lists)) > references([object()]):
        return True
    return not all(
        type(each) is np.ndarray and each.base is None for side in lists for each in side
    )
