"""One network on a Dask cluster, by local SGD with an outer momentum.

Replicas take many steps on their own rows, and the mean of their changes then drives a step of
Nesterov's momentum, as in DiLoCo (Douillard and others, 2023). The client holds the network between
rounds, so no worker has anything that Dask could not make again.
"""

import math
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Floats
from scarecrow._base.errors import needing_extra
from scarecrow.data.weighting import ClassWeight
from scarecrow.model import scoring
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.objective import Objective
from scarecrow.model.state import State
from scarecrow.parallel import replicas as tasks
from scarecrow.parallel.shards import Shards
from scarecrow.training.history import History
from scarecrow.training.parts import RunInParts
from scarecrow.training.run import Callback, as_callbacks
from scarecrow.training.survey import Weigher
from scarecrow.training.trainer import Trainer

# The model of costs in docs/large-data.md. They are constants, so that no result depends on timing.
ROUND_SECONDS, REPLICA_SECONDS, PARAMETER_SECONDS = 0.012, 0.003, 3.5e-8
MULTIPLY_ADD_SECONDS = 1.6e-11
_EXCHANGE_SHARE = 0.1


def exchange_seconds(parameters: int, replicas: int) -> float:
    """Return about how long the end of a round takes."""
    return ROUND_SECONDS + replicas * (REPLICA_SECONDS + PARAMETER_SECONDS * parameters)


def train_distributed(
    net: Sequential,
    trainer: Trainer,
    x: Any,
    y: Any,
    *,
    validation: float | tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight | None = None,
    replicas: int | None = None,
    interval: int | None = None,
    momentum: float | None = None,
    callbacks: Callback | Iterable[Callback] | None = None,
    resume: bool = False,
    progress: bool | None = None,
) -> History:
    """Train a network in place on the current Dask cluster, and return each epoch's scores.

    The result depends on the seed, the partitions and the settings here, but not on which worker
    runs what, or on whether one dies. The other arguments are those of `Trainer.train`.

    Args:
        x: A Dask array or data frame. `y` and `sample_weight` have the same partitions.
        validation: `(x, y)` or `(x, y, sample_weight)`, in Dask or in memory, or a fraction.
        replicas: How many copies of the network train at once. By default, one for each worker.
        interval: The steps that each takes between exchanges. By default, enough for those to take
            a tenth of the time. Every epoch ends with one.
        momentum: That of the outer step. By default `1 - 1 / replicas`, and at most 0.8.
    """
    with needing_extra("train_distributed", "cluster"):
        import distributed
    if not isinstance(net, Sequential) or not isinstance(trainer, Trainer):
        raise TypeError("train_distributed takes a Sequential, and then a trainer.")
    try:
        client = distributed.get_client()
    except ValueError:
        raise ValueError(
            "train_distributed needs a cluster. Make a distributed.Client first."
        ) from None
    if replicas is None:
        client.wait_for_workers(1)
        replicas = len(client.nthreads())
    replicas = checks.integer("replicas", replicas, 1)
    if interval is not None:
        checks.integer("interval", interval, 1)
    if momentum is None:
        momentum = min(1 - 1 / replicas, 0.8)
    momentum = checks.real("momentum", momentum, at_least=0, below=1)
    progress = checks.optional_flag("progress", progress)
    listed, state = as_callbacks(callbacks), state_of(net)
    with state, warnings.catch_warnings():
        # The weights do go in each round's graph, from which Dask can always recover them.
        warnings.filterwarnings("ignore", "Sending large graph")
        shards = Shards(
            client, state, trainer, (x, y, sample_weight), validation, class_weight, replicas
        )
        run = _DistributedRun(
            trainer, state, shards, interval, momentum, checks.flag("resume", resume)
        )
        history = run.execute(net, listed, progress)
    if history.error:
        raise history.error
    return history


class _DistributedRun(RunInParts):
    def __init__(
        self,
        trainer: Trainer,
        state: State,
        shards: Shards,
        interval: int | None,
        momentum: float,
        resume: bool,
    ) -> None:
        self._shards, self._momentum, replicas = shards, momentum, len(shards.training)
        identity = shards.identity | {
            "replicas": str(replicas),
            "interval": str(interval),
            "outer momentum": str(momentum),
        }
        rows, validates = math.ceil(shards.survey.rows / replicas), bool(shards.validation)
        objective = trainer._objective(state)
        super().__init__(trainer, state, objective, rows, validates, identity, resume)
        parameters, steps = state.blueprint.parameter_count, self.length.steps_per_epoch
        step_seconds = 3 * self.batch_rows * parameters * MULTIPLY_ADD_SECONDS
        rounds = _EXCHANGE_SHARE * steps * step_seconds / exchange_seconds(parameters, replicas)
        self._interval = interval or math.ceil(steps / max(int(rounds), 1))
        self._places = shards.places(replicas)

    def execute(self, net: object, callbacks: Sequence[Callback], progress: bool | None) -> History:
        if self._shards.fraction and self._epochs:
            self.state.split_seed = self._shards.split_seed
        return self._run(net, self._shards.survey, self._shards.columns, callbacks, progress)

    def _train_epoch(self, on_progress: Callable[[], None]) -> int | None:
        client, part = self._shards.client, self._part_trainer()
        while (first := self._steps_into_epoch()) < self.length.steps_per_epoch:
            steps = min(self._interval, self.length.steps_per_epoch - first)
            task = partial(tasks.train_round, tasks.Model.of(self.state, self.trainer), part)
            placed = enumerate(zip(self._shards.training, self._places, strict=True))
            futures = [
                client.submit(task, shard, replica, first, steps, pure=False, **place)
                for replica, (shard, place) in placed
            ]
            updates = client.gather(futures)
            if None in updates or not self._apply(updates, steps):
                return None
            on_progress()
        return self._shards.survey.rows

    def _apply(self, updates: list[tasks.Update], steps: int) -> bool:
        """Take the outer step. Return False, and change nothing, if it would not be finite."""
        state, count = self.state, self.state.blueprint.parameter_count
        means = {
            name: sum((each.planes[name] for each in updates), np.zeros(1)) / len(updates)
            for name in updates[0].planes
        }
        change = means["weights"][:count] - cast(Floats, state.read("weights"))
        previous = state.outer_velocity
        velocity = change if previous is None else change + self._momentum * previous
        # Running statistics are only averaged, and what no replica has changed stays as it is.
        for plane in means.values():
            plane[:count] += self._momentum * np.where(change == 0, 0, velocity)
        if not all(abs(each).max() < checks.FLOAT32_MAX for each in (velocity, *means.values())):
            return False
        progress = state.engine.progress
        progress.step += steps
        progress.lifetime_steps += steps
        for name, *sums in zip(tasks.SUMS, *(each.sums for each in updates), strict=True):
            setattr(progress, name, getattr(progress, name) + sum(sums))
        with _uninterrupted():
            if optimizer := updates[0].optimizer:
                state.set_optimizer_state(optimizer)
            for name, plane in means.items():
                state.write_kept(name, plane, name)
            state.outer_velocity, state.engine.progress = velocity.astype(np.float32), progress
        return True

    def _chunk_scores(
        self, objective: Objective, of_validation: bool
    ) -> Iterable[scoring.ChunkScores]:
        shards, model = self._shards, tasks.Model.of(self.state, self.trainer, for_training=False)
        # The training shards already carry their classes' weights.
        task = partial(tasks.score_part, model, shards.weigher if of_validation else Weigher())
        parts = shards.validation if of_validation else shards.training
        return filter(None, shards.client.gather(shards.client.map(task, parts, pure=False)))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the network is whole again."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)
