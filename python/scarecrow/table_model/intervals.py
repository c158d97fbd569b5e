"""Conformal prediction intervals, scaled by a model of the errors (Lei and others, 2018)."""

from typing import Any, NamedTuple, Self

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Floats
from scarecrow.model.model_file import Snapshot
from scarecrow.model.network import Sequential
from scarecrow.tabular.encoders import soft_clipped

_MIN_SIZE = 0.1  # of the mean error, so that no interval shrinks to a point
_NETWORK = "intervals.network."


class Intervals(NamedTuple):
    """What the out-of-fold errors were.

    Attributes:
        network: From the blend and the networks' matrix to the logarithm of the error's size.
        scores: [count, targets]: evenly spaced order statistics of the errors over their `sizes`.
        floors: For each target, 0 if it was never negative, and otherwise -infinity.
    """

    network: Sequential
    scores: Doubles
    floors: Doubles

    def bounds(self, level: float) -> Doubles:
        """Return the scores [targets, 2] between which that share of new rows' will be."""
        count = len(self.scores)
        outside = int((count + 1) * (1 - checks.real("level", level, above=0, below=1)) / 2 + 1e-9)
        if not outside:
            highest = np.floor(1000 * (count - 1) / (count + 1)) / 1000
            raise ValueError(
                f"The model's {count:,} residuals allow a level of at most {highest}, not {level}."
            )
        return np.stack([self.scores[outside - 1], self.scores[-outside]], axis=1)

    def described(self) -> Snapshot:
        """Return its part of a model's file."""
        description, tensors = self.network.to_snapshot()
        return Snapshot(
            {"network": description, "nonnegative": (self.floors == 0).tolist()},
            {_NETWORK + name: each for name, each in tensors.items()}
            | {"intervals.scores": self.scores},
        )

    @classmethod
    def restored(cls, described: Any, tensors: dict[str, Any], inputs: int, targets: int) -> Self:
        """Return the intervals that `described` was called on."""
        own = {
            name.removeprefix(_NETWORK): each
            for name, each in tensors.items()
            if name.startswith(_NETWORK)
        }
        network = Sequential.from_snapshot(Snapshot(described["network"], own))
        scores = tensors["intervals.scores"].astype(np.float64)
        floors = np.where(described["nonnegative"], 0, -np.inf)
        shapes = (
            network.input_count - inputs,
            network.output_count,
            *scores.shape[1:],
            *floors.shape,
        )
        if shapes != (targets,) * 4 or not np.isfinite(scores).all():
            raise ValueError("Its 'intervals' do not fit its columns and targets.")
        return cls(network, scores, floors)


def size_inputs(blend: Doubles, x: Floats) -> Floats:
    """Return what the network of sizes takes."""
    return np.hstack([soft_clipped(blend).astype(np.float32), x])


def sizes(logarithms: Any) -> Doubles:
    """Return the errors' sizes for that network's outputs."""
    return np.asarray(np.maximum(np.exp(logarithms, dtype=np.float64), _MIN_SIZE))
