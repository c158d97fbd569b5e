"""Post-training quantization of a network's dense layers to int8."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Matrix, check_some_rows
from scarecrow._base.sparse import SparseRows
from scarecrow.layers import quantized
from scarecrow.layers.base import Layer
from scarecrow.layers.batch_norm import folded
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.quantized import MAX_INPUT, MAX_WEIGHT, Quantization, QuantizedDenseLayer
from scarecrow.layers.residual import ResidualLayer, walk
from scarecrow.model.network import Sequential, state_of
from scarecrow.model.state import State

# In a narrower layer, quantizing the inputs takes longer than the products that it speeds up.
_MIN_INPUTS, _MIN_NEURONS = 16, 16
# New rows reach past a sample's range, so it is widened by this factor.
_MARGIN = 1.25
_TRACED_VALUES = 2**23  # at once


class _InputRanges(NamedTuple):
    """The range and the mean of each of a layer's inputs, over the calibration sample."""

    low: Doubles
    high: Doubles
    mean: Doubles


def quantize(net: Sequential, x_sample: ArrayLike) -> Sequential:
    """Return a copy of a network whose dense layers predict in int8. It cannot be trained.

    Weights are scaled for each neuron, and a layer's inputs each by their range on the sample. The
    other layers stay in float32, as does a dense one with under 16 inputs or neurons.

    Args:
        x_sample: Inputs like those to come; a few hundred rows will do. A value far outside their
            range is clipped to it.

    Example:
        >>> import numpy as np, scarecrow as sc
        >>> net, x = sc.mlp([20, 64, 3], seed=0), np.random.default_rng(0).normal(size=(200, 20))
        >>> bool(abs(sc.quantize(net, x).predict(x) - net.predict(x)).max() < 0.1)
        True
    """
    if not isinstance(net, Sequential):
        raise TypeError(f"quantize takes a Sequential, not {net!r:.60}.")
    state = original = state_of(net)
    state.check_scaling_fitted()
    if state.has_batch_norm:
        plain = Sequential(folded(state.layers))
        plain.scaling, state = net.scaling, state_of(plain)
        state.columns = original.columns
    x = check_some_rows(state.inputs_of(x_sample, "x_sample"), "x_sample")
    checks.integer("The number of rows in x_sample", len(x), 2)
    # `walk` lists the layers as the engine numbers them. Sparse inputs are quicker as they are.
    chosen = {
        position: layer
        for position, (_, layer) in enumerate(walk(state.layers))
        if isinstance(layer, DenseLayer)
        and _MIN_INPUTS <= layer.input_count <= quantized.MAX_INPUTS
        and layer.output_count >= _MIN_NEURONS
        and (position > 0 or not isinstance(x, SparseRows))
    }
    ranges = zip(chosen.values(), _calibrate(state, x, [*chosen]), strict=True)
    replacements: dict[Layer, Layer] = {layer: _quantized(layer, each) for layer, each in ranges}
    methods = {f"scale_{side}": method for side, method in original.scaling_methods.items()}
    result = Sequential(_replaced(state.layers, replacements), seed=None, **methods)
    result.scaling, twin = net.scaling, state_of(result)
    twin.columns, twin.latest_objective = state.columns, original.latest_objective
    return result


def _replaced(layers: Sequence[Layer], replacements: dict[Layer, Layer]) -> Iterator[Layer]:
    for layer in layers:
        if isinstance(layer, ResidualLayer):
            yield ResidualLayer(_replaced(layer.layers, replacements))
        else:
            yield replacements.get(layer) or layer.copy()


def _calibrate(state: State, x: Matrix, positions: list[int]) -> list[_InputRanges]:
    parts: list[list[tuple[Doubles, ...]]] = [[] for _ in positions]
    starts = range(0, len(x), max(_TRACED_VALUES // sum(state.blueprint.widths), 1))
    for start in starts:
        rows = x[start : start + starts.step]
        outputs = state.engine.forward(rows, None, 0)
        for found, position in zip(parts, positions, strict=True):
            columns = [*_core.summarise(outputs[position - 1] if position else rows, None)[:3]]
            if position == 0 and (scaling := state.scalings.get("inputs")):
                columns = [(each - scaling.centre) / scaling.spread for each in columns]
            found.append((columns[0], columns[1], columns[2] * len(rows) / len(x)))
    return [
        _InputRanges(np.min(low, axis=0), np.max(high, axis=0), np.sum(mean, axis=0))
        for low, high, mean in (zip(*found, strict=True) for found in parts)
    ]


def _quantized(layer: DenseLayer, inputs: _InputRanges) -> Layer:
    """Return the layer in int8, or a copy if its inputs' ranges do not allow that."""
    weights, (low, high, mean) = layer.weights.astype(np.float64), inputs
    if not np.isfinite(inputs).all():
        raise ValueError(f"On x_sample, the inputs of {layer!r} are not all finite.")
    # What is never negative and comes near zero, as after a ReLU, gets zero as its exact minimum.
    from_zero = (low >= 0) & (low <= high - low)
    spans = _MARGIN * (high - np.where(from_zero, 0, low))
    # An input that hardly varied in the sample gets a wider range, as far as its rounding error
    # then weighs no more than a typical input's.
    norms = np.linalg.norm(weights, axis=1)
    if not (effects := spans * norms).any():
        return layer.copy()
    typical = np.median(effects[effects > 0])
    spans = np.maximum(spans, typical / np.where(norms > 0, norms, np.inf))
    factors = (MAX_INPUT / np.where(spans > 0, spans, np.inf)).clip(max=1e30).astype(np.float32)
    zero_points = np.where(from_zero, 0, np.round(MAX_INPUT / 2 - factors * (low + high) / 2))
    if abs(zero_points).max() > quantized.MAX_ZERO_POINT:
        return layer.copy()

    per_step = weights / np.where(factors > 0, factors, np.inf)[:, None]
    scales = abs(per_step).max(axis=0) / MAX_WEIGHT
    whole = np.round(per_step / np.where(scales > 0, scales, 1))
    # The bias takes up the zero points, and the mean error of the weights (Nagel and others, 2019).
    wanted = np.einsum("i,ij", mean, weights) + (0 if layer.bias is None else layer.bias)
    bias = wanted - np.einsum("i,ij", mean * factors + zero_points, whole) * scales
    arrays = Quantization(whole.astype(np.int8), scales, bias, factors, zero_points)
    return QuantizedDenseLayer(*weights.shape)._fill(arrays)
