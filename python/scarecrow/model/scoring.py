"""A network's loss and metrics on some rows, whole or a chunk at a time."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from scarecrow._base.arrays import Doubles, Floats, Matrix, check_finite
from scarecrow.data.weighting import normalise
from scarecrow.model.losses import SumSquaredLoss, unsaved_function
from scarecrow.model.objective import Objective
from scarecrow.model.state import State
from scarecrow.model.subsets import Subset

# The metrics that are means over rows, once raised to these powers.
_POWERS = {"loss": 1, "accuracy": 1, "mae": 1, "rmse": 2}


def evaluate(
    state: State, objective: Objective, data: Subset, threads: int, outputs: Doubles | None = None
) -> dict[str, float]:
    """Return the scores of the network's outputs, or of the `outputs` given in their place."""
    state.check_scaling_fitted()
    inputs, targets = data.inputs, data.targets
    if "targets" in state.scalings and state.scalings["targets"].is_coarse:
        # The engine would score the outputs before they are unscaled and rounded.
        exact = state.predict(inputs, threads) if outputs is None else outputs
        outputs = exact.astype(np.float32).astype(np.float64)
    given, read = outputs is not None, targets if objective.reads_targets else None
    predict = (
        partial(np.asarray, dtype=np.float32) if given else partial(state.predict, threads=threads)
    )
    rows = inputs if outputs is None else outputs
    if outputs is not None:
        inputs = check_finite(objective.loss_inputs(outputs), "The predictions")
    weights = normalise(data.weights, None)
    scores = state.engine.score(objective.native, inputs, read, weights, given, threads)
    for position, score in objective.function_scores(predict, rows, targets).items():
        scores[position] = score
    if objective.function is unsaved_function:
        return dict(zip(objective.names[1:], scores[1:], strict=True))
    if objective.function:
        scores[0] = objective.mean_function_loss(predict, rows, targets)
    return dict(zip(objective.names, scores, strict=True))


class ChunkScores(NamedTuple):
    """One chunk's share of the scores.

    Attributes:
        weight: The sum of its rows' weights.
        pairs: Its outputs and targets, if a metric needs all of them at once.
    """

    rows: int
    weight: float
    means: dict[str, float]
    pairs: tuple[Floats, Matrix] | None


def additive_part(state: State, objective: Objective) -> Objective:
    """Return the objective with only the metrics that add up over rows."""
    return state.objective(objective.loss, [each for each in objective.metrics if each in _POWERS])


def score_chunk(state: State, objective: Objective, data: Subset, threads: int) -> ChunkScores:
    """Return what `joined_scores` takes."""
    weight = data.size if data.weights is None else float(data.weights.sum(dtype=np.float64))
    additive = additive_part(state, objective)
    means = evaluate(state, additive, data if weight else data._replace(weights=None), threads)
    if additive.names == objective.names:
        return ChunkScores(data.size, weight, means, None)
    return ChunkScores(
        data.size, weight, means, (state.predict(data.inputs, threads), data.targets.copy())
    )


def joined_scores(
    state: State, objective: Objective, chunks: Iterable[ChunkScores]
) -> dict[str, float]:
    """Return the scores of all the chunks' rows."""
    rows, weight, sums, pairs = 0, 0.0, dict[str, float](), []
    is_sum = isinstance(objective.loss, SumSquaredLoss)
    for chunk in chunks:
        rows, weight = rows + chunk.rows, weight + chunk.weight
        for name, mean in chunk.means.items():
            factor = chunk.weight / (chunk.rows if is_sum else 1) if name == "loss" else chunk.rows
            sums[name] = sums.get(name, 0) + factor * mean ** _POWERS[name]
        pairs += [chunk.pairs] if chunk.pairs else []
    if not weight:
        raise ValueError("The chunks to score have no rows, or none with a weight above zero.")
    totals = dict.fromkeys(sums, float(rows)) | {"loss": weight / (rows if is_sum else 1)}
    scores = {name: (total / totals[name]) ** (1 / _POWERS[name]) for name, total in sums.items()}
    if pairs:
        outputs, targets = map(np.concatenate, zip(*pairs, strict=True))
        whole = Subset(outputs, targets)
        scores = evaluate(state, objective, whole, 0, outputs.astype(np.float64)) | scores
    return scores
