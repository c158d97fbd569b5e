"""One copy of the data, for many runs."""

from typing import Any

from numpy.typing import ArrayLike

from scarecrow._base.arrays import (
    as_dense_or_sparse,
    as_matrix,
    as_numbers,
    check_column_order,
    column_names,
)
from scarecrow.data.weighting import ClassWeight
from scarecrow.model import subsets
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.objective import Objective
from scarecrow.training import data
from scarecrow.training.trainer import Trainer


class SharedData:
    """The arrays of one call. Whatever its jobs have in common is checked and converted once."""

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        class_weight: ClassWeight | None,
    ) -> None:
        inputs = as_dense_or_sparse(x, "inputs")
        self.x = as_matrix(inputs[:, None] if inputs.ndim == 1 else inputs, "inputs")
        self.y = as_numbers(y, "targets")
        self.sample_weight = (
            None if sample_weight is None else as_numbers(sample_weight, "sample_weight")
        )
        self.class_weight = class_weight
        self.columns = column_names(x)
        self._checked: dict[object, tuple[Objective, subsets.Subset]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            SharedData,
            (self.x, self.y, self.sample_weight, self.class_weight),
            {"columns": self.columns},
        )

    def checked(self, net: Sequential, trainer: Trainer) -> tuple[Objective, subsets.Subset]:
        """Return a job's objective, and all the rows, checked against it."""
        state, loss = state_of(net), trainer.loss
        key = (
            id(loss) if callable(loss) else loss,
            trainer.metrics,
            state.ending,
            state.inputs,
            state.scaling_methods["inputs"],
            state.unfitted_scalings,
            state.output_activation,
        )
        check_column_order(state.columns, self.columns, "inputs")
        if key not in self._checked:
            objective = trainer._objective(state)
            all_rows = subsets.checked(state, objective, self.x, self.y, self.sample_weight)
            data.check_precision(state, objective, all_rows)
            self._checked[key] = objective, all_rows._replace(columns=self.columns)
        return self._checked[key]
