"""A run's data: checked, split and weighted, without touching the network."""

import numbers
from collections.abc import Sequence
from typing import cast

import numpy as np

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import (
    Doubles,
    Matrix,
    Rows,
    check_column_order,
    column_names,
)
from scarecrow.data import splitting, weighting
from scarecrow.data.duplicates import copies_in
from scarecrow.model import scaling
from scarecrow.model.chunks import are_chunks
from scarecrow.model.objective import Objective
from scarecrow.model.state import State
from scarecrow.model.subsets import Subset, checked


def check_precision(state: State, objective: Objective, data: Subset) -> None:
    """Refuse columns that float32 would erase, and targets that cannot be scaled."""
    if not state.scaling_methods["inputs"]:
        remedy = 'Give the network scale_inputs="standard", or subtract the mean first.'
        scaling.check_survives_float32(data.inputs, "inputs", remedy)
    if "targets" in state.unfitted_scalings:
        scaling.check_targets(data.targets, state.output_activation)
    elif not (state.scaling_methods["targets"] or objective.classifies or objective.function):
        scaling.check_targets(data.targets, None)


def validation_fraction(validation: object) -> float | None:
    """Return the share of the rows to hold out, or None if `validation` is data of its own."""
    if validation is None or isinstance(validation, numbers.Real):
        return checks.real(
            "validation", 0 if validation is None else validation, at_least=0, below=1
        )
    if not (
        are_chunks(validation)
        or (isinstance(validation, tuple | list) and len(validation) in (2, 3))
    ):
        raise ValueError("validation must be a fraction, (x, y), (x, y, sample_weight), or chunks.")
    return None


def split_seed(state: State, seed: int | None) -> int:
    """Return the first split's seed, if any, or a later run would train on validation rows."""
    return checks.seed_or_fresh(seed if state.split_seed is None else state.split_seed)


def divide(
    state: State, objective: Objective, data: Subset, validation: object, seed: int
) -> tuple[Subset, Subset | None]:
    """Return the training rows and the validation rows, as `validation` asks."""
    if (fraction := validation_fraction(validation)) is None:
        x, y, *weight = cast(Sequence[object], validation)
        check_column_order(data.columns, column_names(x), "validation inputs")
        return data, checked(state, objective, x, y, weight[0] if weight else None, "validation ")
    if fraction == 0:
        return data, None
    copies = copies_in(data.inputs, data.targets) if state.split_groups_copies else None
    held = splitting.hold_out(data.size, fraction, seed, splitting.strata(data.targets), copies)
    return data._replace(rows=np.flatnonzero(~held)), data._replace(rows=np.flatnonzero(held))


def native_subset(objective: Objective, subset: Subset) -> _core.Subset:
    """Return the rows as the engine takes them."""
    inputs, targets, weights, rows, _ = subset
    return _core.Subset((inputs, targets if objective.reads_targets else None, weights, rows))


class Split:
    """A run's training and validation rows, ready for the engine. Many runs may share one."""

    def __init__(self, objective: Objective, training: Subset, validation: Subset | None) -> None:
        self.training, self.validation = training, validation
        self.native = (
            native_subset(objective, training),
            native_subset(objective, validation) if validation else None,
        )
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


def check_class_weight(objective: Objective) -> None:
    """Refuse class weights where a row has no one class."""
    objective.check_unweighted(True)
    for_classes = objective.classifies or "accuracy" in objective.metrics
    if not for_classes or (objective.multi_label and objective.outputs > 1):
        raise ValueError("class_weight needs one class a row. Use sample_weight instead.")


def class_counts(objective: Objective, subset: Subset) -> Rows:
    """Return how many rows with a weight above zero each class has."""
    labels = weighting.class_labels(subset.targets, objective.outputs)
    labels = labels if (rows := subset.weighted_rows()) is None else labels[rows]
    return np.bincount(labels, minlength=max(objective.outputs, 2))


def row_weights(objective: Objective, subset: Subset, by_class: Doubles | None) -> Matrix | None:
    """Return the rows' own weights times their classes'."""
    if by_class is None:
        return subset.weights
    factors = by_class[weighting.class_labels(subset.targets, objective.outputs), None]
    return factors if subset.weights is None else factors * subset.weights


def weigh(
    objective: Objective,
    training: Subset,
    validation: Subset | None,
    class_weight: weighting.ClassWeight | None,
) -> Split:
    """Return the subsets with sample and class weights multiplied, and scaled to mean 1."""
    by_class = None
    if class_weight is not None:
        check_class_weight(objective)
        by_class = weighting.class_weights(class_weight, class_counts(objective, training))

    def weighted(subset: Subset, name: str) -> Subset:
        weights = row_weights(objective, subset, by_class)
        return subset._replace(weights=weighting.normalise(weights, subset.rows, name))

    held = weighted(validation, "validation rows") if validation else None
    return Split(objective, weighted(training, "training rows"), held)
