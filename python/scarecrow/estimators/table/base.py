"""What fitting, saving and predicting share in a table model."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows
from scarecrow._base.sparse import SparseRows
from scarecrow._base.system import threads_of
from scarecrow._base.versions import Versioned
from scarecrow.data.repeated_folds import Partition, trains_on_every_row
from scarecrow.estimators.options import RandomState
from scarecrow.estimators.table.scorers import Scorer
from scarecrow.estimators.table.selection import Task
from scarecrow.parallel.executor import Executor
from scarecrow.table_model.fitted import Fitted
from scarecrow.tabular.schema import Columns, Schema
from scarecrow.training.shared_data import SharedData


class Given(NamedTuple):
    """The arguments of `fit`."""

    X: Any
    y: ArrayLike
    sample_weight: ArrayLike | None
    groups: ArrayLike | None
    exposure: ArrayLike | str | None = None


class TrainingSet(NamedTuple):
    """A table that is ready to learn from.

    Attributes:
        x: The `columns`, as the fitted `schema` encodes them.
        y: The targets, as they were given, but for a unit of exposure.
        weights: Those given, times the exposures.
        folds: The first recipe's.
        filled: Which of the given rows these are. The others were wholly empty.
    """

    columns: Columns
    schema: Schema
    x: Floats
    y: NDArray[Any]
    weights: Doubles
    folds: Partition
    filled: NDArray[np.bool_]
    exposures: Doubles
    groups: ArrayLike | None = None

    def by_given_row(self, values: Doubles, rows: Rows) -> Doubles:
        """Return the values of some rows in their places among the given ones, NaN elsewhere."""
        if len(rows) == len(self.filled):
            return values
        placed = np.full((len(self.filled), values.shape[1]), np.nan)
        placed[np.flatnonzero(self.filled)[rows]] = values
        return placed

    @property
    def is_forward(self) -> bool:
        """Whether the folds never learn from some rows, as those that go forward in time do not."""
        return not trains_on_every_row(self.folds, self.weights)


@dataclass(eq=False, repr=False, kw_only=True)
class TableBase(Fitted, Versioned, TransformerMixin, BaseEstimator):
    """The settings, and what a kind of target must supply."""

    effort: str = "medium"
    time_limit: float | None = None
    column_types: Mapping[str | int, str] | None = None
    cv: Any = 5
    metric: str | Scorer | None = None
    random_state: RandomState = None
    n_jobs: int | None = None
    device: str = "cpu"
    progress: bool | None = None

    def _per_unit(self, y: NDArray[Any], exposures: Doubles, columns: Columns) -> NDArray[Any]:
        """Return the targets that are to be learned, for a unit of exposure."""
        return y

    @abstractmethod
    def _learn_targets(self, y: NDArray[Any], weights: Doubles) -> tuple[Matrix, Rows]:
        """Return the targets as the networks take them, and a class a row to stratify folds by."""

    def _dropped_rows(
        self, y: NDArray[Any], exposures: Doubles, weights: Doubles, columns: Columns, x: Floats
    ) -> Rows:
        """Return the rows whose targets are not to be learned, or refuse them."""
        return np.zeros(0, np.int64)

    def _detrended(self, targets: Matrix, data: TrainingSet) -> Matrix:
        """Return what `_learn_targets` did, less any trend that the model adds back itself."""
        return targets

    @abstractmethod
    def _task(self, targets: Matrix, data: TrainingSet) -> Task:
        """Return what the networks are to learn."""

    @abstractmethod
    def _whitened(self, deviations: Doubles, blend: Doubles) -> Doubles:
        """Return deviations from a blend in units whose squares are what they add to the loss."""

    @abstractmethod
    def _conclude(
        self, blend: Doubles, held: Rows, targets: Matrix, data: TrainingSet, is_late: bool
    ) -> None:
        """Set the attributes that come from the blend's predictions for the rows held out.

        `is_late` says that the time limit has passed.
        """

    def _fit_intervals(
        self, blend: Doubles, held: Rows, data: TrainingSet, is_late: bool = False
    ) -> None:
        """Learn prediction intervals from the blend for the rows held out. Classes have none."""

    def _excess_loss(self, outputs: Doubles, blend: Doubles) -> float:
        """Return about how much higher the loss is with these outputs in the blend's place."""
        return float((self._whitened(outputs - blend, blend) ** 2).sum(axis=1).mean())

    def _executor(self, data: SharedData) -> Executor:
        """Under a time limit, threads take the place of worker processes on this same machine.

        Those take seconds to start and cannot be interrupted, and have no more cores to offer.
        """
        # The features of a text column are sparse, which the CUDA engine refuses.
        device = "cpu" if isinstance(data.x, SparseRows) else self.device
        local = [joblib.parallel.BACKENDS.get(name) for name in ("loky", "multiprocessing")]
        is_slow = self.time_limit and type(joblib.parallel.get_active_backend()[0]) in local
        with joblib.parallel_config("sequential") if is_slow else nullcontext():
            return Executor(data, threads_of(self.n_jobs), device, False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")
