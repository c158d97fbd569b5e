"""Saving a network while it trains."""

from dataclasses import dataclass

from scarecrow._base import checks
from scarecrow._base.atomic import Path
from scarecrow.model.network import Sequential
from scarecrow.training.history import History


@dataclass(frozen=True)
class Checkpoint:
    """A callback that saves the network to `path` after each `every` epochs.

    To go on after a crash, `sc.load(path)` and train as before with `resume=True`.
    """

    path: Path
    every: int = 1

    def __post_init__(self) -> None:
        checks.integer("every", self.every, 1)

    def __call__(self, net: Sequential, history: History) -> None:
        if not isinstance(net, Sequential):
            raise TypeError("A plain list cannot be saved. Train sc.Sequential(layers) instead.")
        if history.epochs % self.every == 0:
            net.save(self.path)
