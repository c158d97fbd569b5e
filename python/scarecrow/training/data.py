"""A run's data: checked, split and weighted, without touching the network."""

import numbers
import zlib
from typing import NamedTuple

import numpy as np

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import (
    Matrix,
    Rows,
    as_weights,
    check_column_order,
    check_some_rows,
    column_names,
)
from scarecrow._base.sparse import SparseRows
from scarecrow.data import splitting, weighting
from scarecrow.data.duplicates import copies_in
from scarecrow.model import scaling
from scarecrow.model.objective import Objective
from scarecrow.model.state import State

_FINGERPRINT_CELLS = 2**16


class Subset(NamedTuple):
    """Some rows of some matrices: those listed, or all."""

    inputs: Matrix
    targets: Matrix
    weights: Matrix | None = None
    rows: Rows | None = None
    columns: tuple[str, ...] | None = None  # the inputs' names, if they had any

    @property
    def size(self) -> int:
        """How many rows take part."""
        return len(self.inputs if self.rows is None else self.rows)

    def weighted_rows(self) -> Rows | None:
        """Return the rows that take part with a weight above zero, or None for all the data's."""
        if self.weights is None or self.weights.all():
            return self.rows
        rows = np.arange(self.size) if self.rows is None else self.rows
        return np.compress(self.weights[rows, 0] > 0, rows)

    def fingerprint(self) -> str:
        """Return text that tells this subset from most others, from a sample if it is large."""
        sparse = self.inputs.csr if isinstance(self.inputs, SparseRows) else None
        width = self.inputs.shape[1] if sparse is None else sparse.nnz // len(self.inputs) + 1
        step = -(-self.size * width // _FINGERPRINT_CELLS)
        sample = slice(None, None, step) if self.rows is None else self.rows[::step]
        checksum = 0
        parts = [each[sample] for each in self[:3] if each is not None]
        if sparse is not None:
            parts[:1] = parts[0].csr.data, parts[0].csr.indices
        for part in parts:
            checksum = zlib.crc32(part.astype("<f4").tobytes(), checksum)
        return f"{checks.plural(self.size, 'row')} with checksum {checksum:08x}"


def checked(
    state: State, objective: Objective, x: object, y: object, weight: object = None, role: str = ""
) -> Subset:
    """Return the user's arrays as matrices that fit the network. `role` starts their names."""
    objective.check_unweighted(weight)
    inputs = state.inputs_of(x, f"{role}inputs", flat=state.from_list)
    check_some_rows(inputs, f"{role}inputs")
    targets = objective.targets(y, len(inputs), f"{role}targets")
    weights = (
        None if weight is None else as_weights(weight, len(inputs), name=f"{role}sample_weight")
    )
    return Subset(inputs, targets, weights, columns=column_names(x))


def check_precision(state: State, objective: Objective, data: Subset) -> None:
    """Refuse columns that float32 would erase, and targets that cannot be scaled."""
    if not state.scaling_methods["inputs"]:
        remedy = 'Give the network scale_inputs="standard", or subtract the mean first.'
        scaling.check_survives_float32(data.inputs, "inputs", remedy)
    if "targets" in state.unfitted_scalings:
        scaling.check_targets(data.targets, state.output_activation)
    elif not (state.scaling_methods["targets"] or objective.classifies or objective.function):
        scaling.check_targets(data.targets, None)


def divide(
    state: State, objective: Objective, data: Subset, validation: object, seed: int
) -> tuple[Subset, Subset | None]:
    """Return the training rows and the validation rows, as `validation` asks."""
    if validation is None:
        return data, None
    if isinstance(validation, tuple | list) and len(validation) in (2, 3):
        x, y, *weight = validation
        check_column_order(data.columns, column_names(x), "validation inputs")
        return data, checked(state, objective, x, y, weight[0] if weight else None, "validation ")
    if not isinstance(validation, numbers.Real):
        raise ValueError("validation must be a fraction, (x, y), or (x, y, sample_weight).")
    fraction = checks.real("validation", validation, at_least=0, below=1)
    if fraction == 0:
        return data, None
    copies = copies_in(data.inputs, data.targets) if state.split_groups_copies else None
    held = splitting.hold_out(data.size, fraction, seed, splitting.strata(data.targets), copies)
    return data._replace(rows=np.flatnonzero(~held)), data._replace(rows=np.flatnonzero(held))


class Split:
    """A run's training and validation rows, ready for the engine. Many runs may share one."""

    def __init__(self, objective: Objective, training: Subset, validation: Subset | None) -> None:
        def native(subset: Subset) -> _core.Subset:
            inputs, targets, weights, rows, _ = subset
            return _core.Subset(
                (inputs, targets if objective.reads_targets else None, weights, rows)
            )

        self.training, self.validation = training, validation
        self.native = native(training), native(validation) if validation else None
        self.identity = {
            "training data": training.fingerprint(),
            "validation data": validation.fingerprint() if validation else "None",
        }


def check_two_classes(split: Split, monitor: str, outputs: int) -> None:
    """Refuse to follow a score that would be undefined at every epoch."""
    subset = split.validation if monitor.startswith("val_") else split.training
    assert subset
    targets = subset.targets if subset.rows is None else subset.targets[subset.rows]
    sides = targets if targets.shape[1] < outputs else targets > 0.5
    if (sides == sides[0]).all():
        raise ValueError(
            f"Cannot monitor {monitor!r}: the rows that it is measured on have only one class."
        )


def weigh(
    objective: Objective,
    training: Subset,
    validation: Subset | None,
    class_weight: weighting.ClassWeight | None,
) -> Split:
    """Return the subsets with sample and class weights multiplied, and scaled to mean 1."""
    objective.check_unweighted(class_weight)
    by_class = None
    if class_weight is not None:
        outputs = objective.outputs
        for_classes = objective.classifies or "accuracy" in objective.metrics
        if not for_classes or (objective.multi_label and outputs > 1):
            raise ValueError("class_weight needs one class a row. Use sample_weight instead.")
        labels = weighting.class_labels(training.targets, outputs)
        labels = labels if (rows := training.weighted_rows()) is None else labels[rows]
        by_class = weighting.class_weights(class_weight, labels, max(outputs, 2))

    def weighted(subset: Subset, name: str) -> Subset:
        weights = subset.weights
        if weights is None and by_class is None:
            return subset
        if by_class is not None:
            factors = by_class[weighting.class_labels(subset.targets, objective.outputs), None]
            weights = factors if weights is None else factors * weights
        return subset._replace(weights=weighting.normalise(weights, subset.rows, name))

    held = weighted(validation, "validation rows") if validation else None
    return Split(objective, weighted(training, "training rows"), held)
