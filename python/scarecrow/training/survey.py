"""What a first pass learns of data that is never whole in memory."""

import zlib
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles, Floats, Rows
from scarecrow.data import weighting
from scarecrow.data.duplicates import row_hashes
from scarecrow.model.chunks import one_pass_error
from scarecrow.model.objective import Objective
from scarecrow.model.scaling import ColumnSummary
from scarecrow.model.state import State
from scarecrow.model.subsets import Subset
from scarecrow.training import data

# A split by content is refused below so many distinct rows, if each repeats so often on average.
_MANY_DISTINCT, _MANY_REPEATS = 1000, 10


class Survey(NamedTuple):
    """Statistics of the training rows, which can be joined chunk by chunk.

    Attributes:
        summaries: Of the "inputs" and the "targets" of those with a weight above zero.
        counts: How many such rows each class has, if classes are to be weighted.
        weights: The sum of the rows' weights, likewise by class.
        is_float32: Whether the inputs came in float32, and whether the targets did.
        distinct: The lowest of their distinct hashes, if a fraction is held out.
    """

    rows: int
    summaries: dict[str, ColumnSummary]
    counts: Rows
    weights: Doubles
    is_float32: tuple[bool, bool]
    distinct: NDArray[np.uint64]

    @classmethod
    def of(cls, subset: Subset, objective: Objective, by_class: bool, is_split: bool) -> Self:
        """Return the survey of one chunk."""
        rows = subset.weighted_rows()
        weights = np.ones(subset.size) if subset.weights is None else subset.weights[:, 0]
        sides = ("inputs", "targets") if rows is None or len(rows) else ()
        summaries = {side: ColumnSummary.of(getattr(subset, side), rows) for side in sides}
        counts, sums = np.zeros(1, np.int64), weights.sum(dtype=np.float64, keepdims=True)
        if by_class:
            counts = data.class_counts(objective, subset)
            labels = weighting.class_labels(subset.targets, objective.outputs)
            sums = np.bincount(labels, weights, len(counts))
        is_float32 = subset.inputs.dtype == np.float32, subset.targets.dtype == np.float32
        hashes = row_hashes(subset.inputs, subset.targets) if is_split else np.zeros(0, np.uint64)
        return cls(
            subset.size, summaries, counts, sums, is_float32, np.unique(hashes)[:_MANY_DISTINCT]
        )

    def joined(self, other: "Survey") -> "Survey":
        """Return the survey of both one's rows and the other's."""
        summaries = self.summaries or other.summaries
        if self.summaries and other.summaries:
            if len({len(each.summaries["targets"].mean) for each in (self, other)}) > 1:
                raise ValueError(
                    "Some chunks have class indices as targets, and others a column for each class."
                )
            summaries = {
                side: each.joined(other.summaries[side]) for side, each in summaries.items()
            }
        inputs, targets = map(min, self.is_float32, other.is_float32)
        return Survey(
            self.rows + other.rows,
            summaries,
            self.counts + other.counts,
            self.weights + other.weights,
            (inputs, targets),
            np.union1d(self.distinct, other.distinct)[:_MANY_DISTINCT],
        )

    def check(self, state: State, objective: Objective) -> None:
        """Refuse what would be refused of the same rows in memory."""
        if not self.summaries:
            raise ValueError("The weights of the training rows are all zero.")
        if 0 < len(self.distinct) < min(_MANY_DISTINCT, self.rows / _MANY_REPEATS):
            raise ValueError(
                f"The data repeats a few rows, about {len(self.distinct):,}, so a fraction for "
                "validation would keep some of them from training. Pass validation data instead."
            )
        inputs, targets = (
            np.array([each.minimum, each.maximum], np.float32 if is_float32 else np.float64)
            for each, is_float32 in zip(self.summaries.values(), self.is_float32, strict=True)
        )
        data.check_precision(state, objective, Subset(inputs, targets))

    @property
    def identity(self) -> str:
        """Text that tells these rows from most others, in whatever order they come."""
        ends = [np.r_[each.minimum, each.maximum] for each in self.summaries.values()]
        return f"{self.rows:,} rows with checksum {zlib.crc32(np.concatenate(ends).tobytes()):08x}"


class Weigher(NamedTuple):
    """Gives any rows the weights that they would have among all the training rows."""

    by_class: Doubles | None = None
    mean: float | None = None  # None if unknown

    @classmethod
    def of(cls, survey: Survey, class_weight: weighting.ClassWeight | None) -> Self:
        """Return the weigher of the surveyed rows."""
        by_class = (
            None if class_weight is None else weighting.class_weights(class_weight, survey.counts)
        )
        if not (total := (survey.weights * (1 if by_class is None else by_class)).sum()):
            raise ValueError("The weights of the training rows are all zero.")
        return cls(by_class, float(total / survey.rows))

    def __call__(self, subset: Subset, objective: Objective) -> Subset:
        weights: Floats | None = data.row_weights(objective, subset, self.by_class)
        if weights is None and self.mean in (None, 1):
            return subset
        if self.mean is None:
            raise one_pass_error("scaling the weights to mean 1")
        weights = np.ones((len(subset.inputs), 1), np.float32) if weights is None else weights
        return subset._replace(weights=weighting.divided(weights, self.mean))
