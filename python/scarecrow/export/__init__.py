"""Models that run without scarecrow. Built-in scaling is part of every export."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scarecrow._base import atomic
from scarecrow._base.errors import needing_extra
from scarecrow.export import c, tfjs
from scarecrow.export.programs import program_of

if TYPE_CHECKING:
    from torch import nn

__all__ = ["to_c", "to_onnx", "to_tfjs", "to_torch"]


def to_onnx(model: Any, path: atomic.Path, *, raw: bool = False) -> None:
    """Write an ONNX graph, from "input" [rows, inputs] to "output" [rows, outputs].

    The input is float32, unless that would blur a scaled column such as a timestamp.

    Args:
        model: A network, a list of layers, an ensemble or an estimator. A classifier gives
            probabilities. A table model takes what its `transform` returns.
        raw: For a table model, whether the graph takes an input [rows] for each column instead, by
            its name: strings for a category, with "" for a missing value; and float64 for numbers
            and for dates, in seconds since 1970, with NaN for one.
    """
    with needing_extra("to_onnx", "onnx"):
        from scarecrow.export import onnx_graph
    # Before the weights are copied, which at that size takes a while.
    parts = model if isinstance(model, list | tuple) else getattr(model, "networks", [model])
    onnx_graph.check_size(4 * sum(getattr(part, "parameter_count", 0) for part in parts))
    atomic.write(path, onnx_graph.serialise(program_of(model, raw)))


def to_c(model: Any, path: atomic.Path, name: str = "model", *, raw: bool = False) -> None:
    """Write one C99 header, with `void <name>_predict(const float *in, float *out)` for a row.

    It is re-entrant, allocates nothing, and needs only libm. `model` is as for `to_onnx`.

    Args:
        raw: For a table model, whether to add `<name>_predict_row`, which takes a struct with a
            field for each column.
    """
    atomic.write(path, c.header(program_of(model, raw), name).encode())


def to_tfjs(net: Any, folder: atomic.Path) -> None:
    """Write `model.json` and `weights.bin`, for TensorFlow.js's `loadLayersModel`.

    It has no exponential, periodic or embedding layer, and so cannot take a table model.
    """
    tfjs.write(program_of(net), folder)


def to_torch(net: Any) -> nn.Sequential:
    """Return a PyTorch copy of a network, in evaluation mode. Frozen layers stay frozen."""
    with needing_extra("to_torch", "torch"):
        from scarecrow.export import pytorch
    return pytorch.module_of(program_of(net, fold_batch_norm=False))
