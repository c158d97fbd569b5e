"""Any model as one list of steps, so that each format is written once for all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles
from scarecrow.export.columns import raw_schema
from scarecrow.export.steps import (
    Average,
    Clip,
    LogSoftmax,
    Program,
    Skip,
    Standardise,
    Step,
    Unclip,
    affine,
    to_float32,
)
from scarecrow.importing.scikit_learn import from_sklearn
from scarecrow.layers.activations import ExponentialLayer, SoftmaxLayer
from scarecrow.layers.base import Layer, as_layers
from scarecrow.layers.batch_norm import folded
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.residual import ResidualLayer
from scarecrow.layers.unitwise import LearnedActivationLayer
from scarecrow.model.ensemble import Ensemble
from scarecrow.model.losses import TweedieLoss
from scarecrow.model.network import Sequential, state_of
from scarecrow.table_model.amounts import MAX_LOGARITHM
from scarecrow.table_model.losses import quantiles_of
from scarecrow.tabular.encoders import SOFT_LIMIT


def program_of(model: Any, raw: bool = False, fold_batch_norm: bool = True) -> Program:
    """Return the steps of a network, a list of layers, an ensemble or an estimator.

    Args:
        raw: Whether the export is to encode a table model's columns.
        fold_batch_norm: Whether a batch norm goes into the dense layer before it.
    """
    if checks.flag("raw", raw):
        program = program_of(model)
        names = {key: each for key, each in program.names.items() if key != "inputs"}
        return program._replace(names=names, schema=raw_schema(model))
    if isinstance(model, list | tuple):
        model = Sequential(layer.copy() for layer in as_layers(model))
    if isinstance(model, Sequential):
        names = {"inputs": list(model.input_names)} if model.input_names else {}
        steps = _network_steps(model, fold_batch_norm)
        return Program(model.input_count, model.output_count, steps, names)
    if isinstance(model, Ensemble):
        return _mean(model.networks, np.full(len(model), 1 / len(model)))
    if not hasattr(model, "get_params"):
        raise TypeError(
            f"Cannot export {model!r:.60}. Pass a network, an ensemble or an estimator."
        )
    from scarecrow.estimators.table.model import TableModel

    if any(isinstance(step, TableModel) for _, step in getattr(model, "steps", ())):
        raise ValueError("Export the table model itself, and not its pipeline.")
    program = _table_program(model) if isinstance(model, TableModel) else _perceptron_program(model)
    if hasattr(model, "classes_"):
        program.names["classes"] = [str(label) for label in model.classes_.tolist()]
    return program


def _layer_steps(layers: Sequence[Layer]) -> list[Step]:
    return [
        Skip(_layer_steps(each.layers)) if isinstance(each, ResidualLayer) else each
        for each in layers
    ]


def _network_steps(net: Sequential, fold_batch_norm: bool) -> list[Step]:
    state_of(net).check_scaling_fitted()
    steps = _layer_steps(folded(net.layers) if fold_batch_norm else net.copy().layers)
    scalings = net.scaling
    if "inputs" in scalings:
        steps.insert(0, Standardise(scalings["inputs"]))
    if "targets" in scalings:
        steps.append(affine(scalings["targets"].spread, scalings["targets"].centre))
    return steps


def _mean(networks: Sequence[Sequential], shares: Doubles) -> Program:
    programs = [*map(program_of, networks)]
    mean = Average([each.steps for each in programs], to_float32(shares))
    return programs[0]._replace(steps=[mean])


def _perceptron_program(model: Any) -> Program:
    program = program_of(from_sklearn(model))
    if program.outputs > 1 or not hasattr(model, "classes_"):
        return program
    both = DenseLayer(1, 2, bias=False)  # a column a class, as from `predict_proba`
    both.weights = [[0, 1]]
    return program._replace(outputs=2, steps=[*program.steps[:-1], both, SoftmaxLayer()])


def _table_program(model: Any) -> Program:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    program = _mean(model.networks_, model.shares_)
    program.names["inputs"] = model.schema_.input_names
    if hasattr(model, "classes_"):
        # `Calibration.apply`, since softplus(evidence) is the part of the evidence above zero.
        log_priors, (above, below), shifts = map(np.array, model.postprocessing_)
        bend = LearnedActivationLayer(program.outputs, activation="softplus")
        bend.weights = np.full(program.outputs, 1 - below / above)
        program.steps.extend([LogSoftmax(), affine(1, -log_priors), bend])
        program.steps.extend([affine(above, shifts + log_priors), SoftmaxLayer()])
    else:
        _, offset, spread, lowest, highest = model.postprocessing_
        if isinstance(model.loss_, TweedieLoss):
            ends = np.full((program.outputs, 2), [-checks.FLOAT32_MAX, MAX_LOGARITHM], np.float32)
            program.steps.extend([Clip(*ends.T), ExponentialLayer()])
        elif len(quantiles_of(model.loss_)) > 1:
            program.steps.extend(_uncrossed(program.outputs))
        program.steps.append(affine(spread, model.baseline_ - offset * spread))
        if model.clip:
            program.steps.append(Clip(to_float32(lowest), to_float32(highest)))
        if model.trend_:
            return program._replace(steps=_with_trend(program, model.trend_, model.clip))
    return program


def _uncrossed(count: int) -> list[Step]:
    """Return steps that take the first quantile, and add each rise to the next if it is one."""
    rises, sums = DenseLayer(count, count, bias=False), DenseLayer(count, count, bias=False)
    rises.weights, sums.weights = np.eye(count) - np.eye(count, k=1), np.tri(count).T
    positive = LearnedActivationLayer(count, activation="relu")
    positive.weights = np.arange(count) > 0
    return [rises, positive, sums]


def _with_trend(program: Program, trend: Any, clip: bool) -> list[Step]:
    pick = DenseLayer(program.inputs, 1, bias=False)
    line = DenseLayer(1, program.outputs, bias=False)
    pick.weights = np.arange(program.inputs)[:, None] == [[trend.position]]
    line.weights = to_float32(np.array([trend.slopes]))
    ends = to_float32(np.array([[trend.earliest], [trend.latest]]))
    branch: list[Step] = [pick, Clip(*ends), Unclip(SOFT_LIMIT), affine(1, [-trend.centre]), line]
    total = Average([program.steps, branch], np.ones(2, np.float32))
    largest = np.full(program.outputs, checks.FLOAT32_MAX, np.float32)
    return [total, Clip(np.where(trend.nonnegative, 0, -largest), largest)] if clip else [total]
