"""The data of `train_distributed`, from Dask's partitions to each replica's rows."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import check_column_order, column_names
from scarecrow.data.weighting import ClassWeight
from scarecrow.model.chunks import are_chunks
from scarecrow.model.state import State
from scarecrow.parallel import replicas as tasks
from scarecrow.training import data
from scarecrow.training.survey import Survey, Weigher
from scarecrow.training.trainer import Trainer


def _delayed(value: object) -> Any:
    from dask import delayed

    return delayed(value, traverse=False)  # or Dask would take a named tuple apart


def _is_array(collection: Any) -> bool:
    return hasattr(type(collection), "chunks")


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
    lengths = arrays[0].chunks[0] if _is_array(arrays[0]) else (math.nan,)
    parts = []
    for each in arrays:
        if _is_array(each):
            # Whole rows, cut where the inputs are. A length that Dask does not know is NaN.
            rows = {0: lengths} if sum(lengths) == each.shape[0] else {}
            each = each.rechunk(dict.fromkeys(range(1, each.ndim), -1) | rows)
        # Optimising would merge the files of a frame by how many of their columns it uses.
        delayed = each.to_delayed(optimize_graph=False)
        parts.append(delayed.ravel().tolist() if isinstance(delayed, np.ndarray) else delayed)
    if len(counts := [*dict.fromkeys(map(len, parts))]) > 1:
        raise ValueError(
            f"The {role}inputs have {counts[0]:,} partitions, but the targets or weights have "
            f"{counts[1]:,}."
        )
    return [*zip(*parts, strict=True)]


class Shards:
    """The data on the cluster: checked, surveyed, and dealt to the replicas.

    Attributes:
        training: A future of each replica's rows.
        validation: A future of each validation partition.
    """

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
        self.client, self.columns = client, column_names(arrays[0])
        self._model = _delayed(tasks.Model.of(state, trainer))
        objective, by_class = trainer._objective(state), class_weight is not None
        if by_class:
            data.check_class_weight(objective)
        self.fraction = data.validation_fraction(validation)
        self.split_seed = data.split_seed(state, trainer.seed)

        training, held = self._divide(arrays, validation)
        futures, count = client.compute(training + held), len(training)
        survey = _delayed(tasks.survey_partition)
        pending = [survey(self._model, each, by_class, bool(self.fraction)) for each in futures]
        surveys = client.gather(client.compute(pending))
        filled = [at for at in range(count) if surveys[at]]
        if not filled:
            raise ValueError("The partitions have no rows.")
        self.survey: Survey = reduce(Survey.joined, (surveys[at] for at in filled))
        self.survey.check(state, objective)
        checks.integer("replicas, which each need a row,", replicas, 1, self.survey.rows)

        self.weigher = Weigher.of(self.survey, class_weight)
        self.training = self._deal([(futures[at], surveys[at].rows) for at in filled], replicas)
        self.validation = futures[count:]
        self.identity = {
            "training data": f"{self.survey.identity} in {len(filled):,} partitions",
            "validation data": f"{sum(each.rows for each in surveys[count:] if each):,} rows",
            "class_weight": str(self.weigher.by_class),
        }

    def _read(self, arrays: Sequence[Any], role: str) -> list[Any]:
        check, parts = _delayed(tasks.check_partition), enumerate(_partitions(arrays, role))
        return [check(self._model, f"{role}partition {at}", *each) for at, each in parts]

    def _divide(self, arrays: Sequence[Any], validation: Any) -> tuple[list[Any], list[Any]]:
        """Return the tasks that give the training partitions, and the validation partitions."""
        parts = self._read(arrays, "")
        if self.fraction is None:
            if are_chunks(validation):
                raise ValueError(
                    "On a cluster, validation must be (x, y) or a fraction, not chunks."
                )
            check_column_order(self.columns, column_names(validation[0]), "validation inputs")
            return parts, self._read(validation, "validation ")
        if not self.fraction:
            return parts, []
        split, how = _delayed(tasks.split_partition), (self.fraction, self.split_seed)
        return [split(each, *how, False) for each in parts], [
            split(each, *how, True) for each in parts
        ]

    def _deal(self, parts: list[tuple[Any, int]], replicas: int) -> list[Any]:
        """Deal the rows of (partition, size) pairs round-robin. Return each replica's future."""
        deal, stack, weigher = map(_delayed, (tasks.deal, tasks.make_shard, self.weigher))
        starts = [*accumulate((size for _, size in parts), initial=0)]
        shards = []
        for replica, place in enumerate(self.places(replicas)):
            shares = [
                deal(part, (replica - start) % replicas, replicas)
                for (part, _), start in zip(parts, starts, strict=False)
            ]
            shards.append(self.client.compute(stack(self._model, weigher, *shares), **place))
        return shards

    def places(self, replicas: int) -> list[dict[str, Any]]:
        """Return a preference for each replica's tasks: a worker of its own, while that lives."""
        workers = sorted(self.client.nthreads()) or [None]
        return [
            {"workers": workers[each % len(workers)], "allow_other_workers": workers != [None]}
            for each in range(replicas)
        ]
