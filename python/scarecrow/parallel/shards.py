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
from scarecrow.model.state import State
from scarecrow.parallel import replicas as tasks
from scarecrow.training import data
from scarecrow.training.survey import Survey, Weigher
from scarecrow.training.trainer import Trainer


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


class Shards:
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
            delayed(tasks.Model.of(state, trainer), traverse=False),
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
        self.split_seed = data.split_seed(state, trainer.seed)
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
