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
from functools import partial, reduce
from itertools import accumulate
from typing import Any, cast

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Floats, check_column_order, column_names
from scarecrow._base.errors import needing_extra
from scarecrow.data.weighting import ClassWeight
from scarecrow.model import scoring, snapshot
from scarecrow.model.model_file import Snapshot
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.objective import Objective
from scarecrow.model.state import State
from scarecrow.parallel import replicas as tasks
from scarecrow.training import data
from scarecrow.training.history import History
from scarecrow.training.parts import RunInParts
from scarecrow.training.run import Callback, as_callbacks
from scarecrow.training.settings import Settings
from scarecrow.training.survey import Survey, Weigher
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
    replicas = checks.integer(
        "replicas", len(client.nthreads()) if replicas is None else replicas, 1
    )
    if interval is not None:
        checks.integer("interval", interval, 1)
    momentum = (
        min(1 - 1 / replicas, 0.8)
        if momentum is None
        else checks.real("momentum", momentum, at_least=0, below=1)
    )
    progress = checks.optional_flag("progress", progress)
    listed, state = as_callbacks(callbacks), state_of(net)
    with state, warnings.catch_warnings():
        # The weights do go in each round's graph, from which Dask can always recover them.
        warnings.filterwarnings("ignore", "Sending large graph")
        shards = _Shards(
            client, state, trainer, (x, y, sample_weight), validation, class_weight, replicas
        )
        run = _DistributedRun(
            trainer, state, shards, interval, momentum, checks.flag("resume", resume)
        )
        history = run.execute(net, listed, progress)
    if history.error:
        raise history.error
    return history


def _partitions(arrays: Sequence[Any], role: str) -> list[tuple[Any, ...]]:
    """Return the arrays' rows in parts, each of which Dask has yet to compute."""
    import dask

    arrays = [each for each in arrays if each is not None]
    if role and not any(map(dask.is_dask_collection, arrays)):
        return [tuple(arrays)]
    if not all(hasattr(each, "to_delayed") for each in arrays):
        raise ValueError(
            f"The {role}inputs, targets and weights must all be Dask arrays or frames."
        )
    lengths = arrays[0].chunks[0] if hasattr(type(arrays[0]), "chunks") else (math.nan,)
    parts = []
    for each in arrays:
        if hasattr(type(each), "chunks"):
            is_known = (
                sum(lengths) == len(each) if not math.isnan(sum(lengths) + each.shape[0]) else False
            )
            each = each.rechunk(
                dict.fromkeys(range(1, each.ndim), -1) | ({0: lengths} if is_known else {})
            )
        # Optimising would merge the files of a frame by how many of their columns it uses.
        delayed = each.to_delayed(optimize_graph=False)
        parts.append(delayed.ravel().tolist() if isinstance(delayed, np.ndarray) else delayed)
    if len(counts := [*dict.fromkeys(map(len, parts))]) > 1:
        raise ValueError(
            f"The {role}inputs have {counts[0]:,} partitions, but the targets or weights have "
            f"{counts[1]:,}."
        )
    return [*zip(*parts, strict=True)]


class _Shards:
    """The data on the cluster: checked, surveyed, and dealt to the replicas."""

    def __init__(
        self,
        client: Any,
        state: State,
        trainer: Trainer,
        arrays: tuple[Any, ...],
        validation: Any,
        class_weight: ClassWeight | None,
        replicas: int,
    ) -> None:
        from dask import delayed

        self.client, self.columns = client, column_names(arrays[0])
        objective, model = (
            trainer._objective(state),
            delayed(_model(state, trainer), traverse=False),
        )
        if class_weight is not None:
            data.check_class_weight(objective)

        def read(given: Sequence[Any], role: str) -> list[Any]:
            parts = enumerate(_partitions(given, role))
            return [
                delayed(tasks.check_partition)(model, f"{role}partition {at}", *each)
                for at, each in parts
            ]

        training, held, self.fraction = read(arrays, ""), [], data.validation_fraction(validation)
        self.split_seed = checks.seed_or_fresh(
            trainer.seed if state.split_seed is None else state.split_seed
        )
        if self.fraction is None:
            check_column_order(self.columns, column_names(validation[0]), "validation inputs")
            held = read(validation, "validation ")
        elif self.fraction:
            training, held = (
                [
                    delayed(tasks.split_partition)(each, self.fraction, self.split_seed, side)
                    for each in training
                ]
                for side in (False, True)
            )
        futures = client.compute(training + held)
        training, self.validation = futures[: len(training)], futures[len(training) :]
        by_class = class_weight is not None
        surveys = client.gather(
            client.compute(
                [
                    delayed(tasks.survey_partition)(model, each, by_class, bool(self.fraction))
                    for each in futures
                ]
            )
        )
        if not (
            found := [(part, each) for part, each in zip(training, surveys, strict=False) if each]
        ):
            raise ValueError("The partitions have no rows.")
        self.survey: Survey = reduce(Survey.joined, (each for _, each in found))
        self.survey.check(state, objective)
        checks.integer("replicas, which each need a row,", replicas, 1, self.survey.rows)
        self.weigher = Weigher.of(self.survey, class_weight)
        starts = [*accumulate((each.rows for _, each in found), initial=0)]
        held_rows = sum(each.rows for each in surveys[len(training) :] if each)
        self.identity = {
            "training data": f"{self.survey.identity} in {len(found):,} partitions",
            "validation data": f"{held_rows:,} rows",
            "class_weight": str(self.weigher.by_class),
        }
        weigher, self.training = delayed(self.weigher, traverse=False), []
        for replica, place in enumerate(self.places(replicas)):
            shares = [
                delayed(tasks.deal)(part, (replica - start) % replicas, replicas)
                for (part, _), start in zip(found, starts, strict=False)
            ]
            self.training.append(
                client.compute(delayed(tasks.make_shard)(model, weigher, *shares), **place)
            )

    def places(self, replicas: int) -> list[dict[str, Any]]:
        """Return a preference for each replica's tasks: a worker of its own, while that lives."""
        workers = sorted(self.client.nthreads()) or [None]
        return [
            {"workers": workers[each % len(workers)], "allow_other_workers": workers != [None]}
            for each in range(replicas)
        ]


def _model(state: State, trainer: Settings, for_training: bool = True) -> tasks.Model:
    """Return the network, without what only the client needs."""
    description, tensors = snapshot.capture(state)
    unused = ("run.best", "run.outer") + (() if for_training else ("optimizer.", "run.average"))
    kept = {name: each for name, each in tensors.items() if not name.startswith(unused)}
    return tasks.Model(Snapshot(description, kept), trainer)


class _DistributedRun(RunInParts):
    def __init__(
        self,
        trainer: Trainer,
        state: State,
        shards: _Shards,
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
        rows = math.ceil(shards.survey.rows / replicas)
        super().__init__(
            trainer,
            state,
            trainer._objective(state),
            rows,
            bool(shards.validation),
            identity,
            resume,
        )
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
            task = partial(tasks.train_round, _model(self.state, self.trainer), part)
            updates = client.gather(
                [
                    client.submit(task, shard, replica, first, steps, pure=False, **place)
                    for replica, (shard, place) in enumerate(
                        zip(self._shards.training, self._places, strict=True)
                    )
                ]
            )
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
        velocity = (
            change
            if state.outer_velocity is None
            else change + self._momentum * state.outer_velocity
        )
        # Running statistics are only averaged, and what no replica has changed stays as it is.
        for plane in means.values():
            plane[:count] += self._momentum * np.where(change == 0, 0, velocity)
        if not all(abs(each).max() < checks.FLOAT32_MAX for each in (velocity, *means.values())):
            return False
        progress = state.engine.progress
        progress.step, progress.lifetime_steps = (
            progress.step + steps,
            progress.lifetime_steps + steps,
        )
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
        shards, model = self._shards, _model(self.state, self.trainer, for_training=False)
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
