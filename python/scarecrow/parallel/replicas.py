"""What the workers of a Dask cluster do for `train_distributed`. Each task is a pure function."""

from typing import Any, NamedTuple

import numpy as np

from scarecrow._base.arrays import Floats
from scarecrow.model import scoring, snapshot
from scarecrow.model.model_file import Snapshot
from scarecrow.model.objective import Objective
from scarecrow.model.state import OptimizerState, State
from scarecrow.model.subsets import Subset, checked
from scarecrow.training import data
from scarecrow.training.blocks import stacked, taken
from scarecrow.training.parts import PartTrainer
from scarecrow.training.settings import Settings
from scarecrow.training.streaming import held_out
from scarecrow.training.survey import Survey, Weigher

SUMS = ("loss_sum", "correct_sum", "absolute_error_sum", "squared_error_sum")
PLANES = ("weights", "average")


def _threads() -> int:
    from distributed import get_worker

    return int(get_worker().state.nthreads)


def _aligned(part: Subset) -> Subset:
    """Dask may leave an array that it has moved at any address, where the engine cannot read it."""
    fields: list[Any] = [
        np.require(each, requirements="A") if isinstance(each, np.ndarray) else each
        for each in part
    ]
    return Subset(*fields)


class Model(NamedTuple):
    """A network and its trainer, as they travel."""

    saved: Snapshot
    trainer: Settings

    @classmethod
    def of(cls, state: State, trainer: Settings, for_training: bool = True) -> "Model":
        """Return the network, without what only the client needs."""
        description, tensors = snapshot.capture(state)
        unused = ("run.best", "run.outer") + (() if for_training else ("optimizer.", "run.average"))
        kept = {name: each for name, each in tensors.items() if not name.startswith(unused)}
        return cls(Snapshot(description, kept), trainer)

    def restored(self) -> tuple[State, Objective]:
        """Return the network's state, and the trainer's objective for it."""
        return (state := snapshot.restore(self.saved)), self.trainer._objective(state)


def check_partition(model: Model, name: str, x: Any, y: Any, weights: Any = None) -> Subset | None:
    """Return a partition's rows as matrices that fit the network, or None if it has none."""
    try:
        is_empty = np.shape(x)[0] == len(y) == 0
        return None if is_empty else checked(*model.restored(), x, y, weights)
    except ValueError as error:
        raise ValueError(f"In {name}, counted from 0: {error}") from error


def split_partition(part: Subset | None, fraction: float, seed: int, held: bool) -> Subset | None:
    """Return its validation rows, or else the others."""
    found = part and held_out(part, fraction, seed, held)
    return found if found and found.size else None


def survey_partition(
    model: Model, part: Subset | None, by_class: bool, is_split: bool
) -> Survey | None:
    """Return what the client needs to know of it."""
    return part and Survey.of(_aligned(part), model.restored()[1], by_class, is_split)


def deal(part: Subset, first: int, replicas: int) -> Subset:
    """Return one replica's share: every so many rows, so that sorted data is spread evenly."""
    return taken(part, np.arange(first, part.size, replicas))


def make_shard(model: Model, weigher: Weigher, *shares: Subset) -> Subset:
    """Return all of one replica's rows."""
    return weigher(stacked(shares), model.restored()[1])


class Update(NamedTuple):
    """What a replica has after a round.

    Attributes:
        planes: Those of `PLANES` that it has.
        sums: What its rows added to `SUMS`.
        optimizer: Only the first replica's is sent back.
    """

    planes: dict[str, Floats]
    sums: list[float]
    optimizer: OptimizerState | None


def train_round(
    model: Model, part: PartTrainer, shard: Subset, replica: int, first_step: int, steps: int
) -> Update | None:
    """Take some of an epoch's steps on a replica's rows. Return None if they diverged."""
    state, _ = model.restored()
    before = state.engine.progress
    random = np.random.default_rng([part.seed, before.lifetime_epochs, replica])
    order = random.permutation(shard.size) if part.trainer.shuffle else np.arange(shard.size)
    rows = order[first_step * part.batch_rows :][: steps * part.batch_rows]
    # Each replica draws its own dropout.
    own = part._replace(seed=(part.seed + replica) % 2**64)
    if len(rows) and not own.train(state, _aligned(shard)._replace(rows=rows), threads=_threads()):
        return None
    return Update(
        {name: flat for name in PLANES if (flat := state.read_kept(name)) is not None},
        [getattr(state.engine.progress, name) - getattr(before, name) for name in SUMS],
        None if replica else state.optimizer_state(),
    )


def score_part(model: Model, weigher: Weigher, part: Subset | None) -> scoring.ChunkScores | None:
    """Return its share of the scores."""
    if part is None:
        return None
    state, objective = model.restored()
    weighted = _aligned(part)._replace(weights=data.row_weights(objective, part, weigher.by_class))
    return scoring.score_chunk(state, objective, weighted, _threads())
