"""From PyTorch's `nn.Sequential`."""

from typing import Any

import numpy as np
from torch import nn

from scarecrow import torch_modules as modules
from scarecrow._base.arrays import Doubles
from scarecrow.layers.activations import (
    ACTIVATIONS,
    ELULayer,
    ExponentialLayer,
    LeakyRectifiedLayer,
)
from scarecrow.layers.base import Layer
from scarecrow.layers.batch_norm import BatchNormLayer
from scarecrow.layers.blueprint import first_width
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.embeddings import EmbeddingLayer, PeriodicLayer
from scarecrow.layers.parameter_layer import ParameterLayer
from scarecrow.layers.residual import ResidualLayer
from scarecrow.layers.unitwise import LayerNormLayer, LearnedActivationLayer, ScaleLayer
from scarecrow.model.network import Sequential
from scarecrow.model.scaling import Scaling

_ACTIVATION_NAMES = {kind: name for name, kind in modules.ACTIVATION_MODULES.items()}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_CALLS = ("__call__", "_call_impl")


def network_of(sequential: nn.Module) -> Sequential:
    """See `from_torch`."""
    if not isinstance(sequential, nn.Module):
        raise TypeError(f"from_torch takes an nn.Sequential, not {sequential!r:.60}.")
    for module in sequential.modules():
        _check_unaltered(module)
    listed, scalings = _flattened(sequential), {}
    if listed and type(first := listed[0]) is modules.Standardise:
        scalings["inputs"], listed = Scaling(_array(first.centre), _array(first.spread)), listed[1:]
    if listed and type(last := listed[-1]) is modules.Affine:
        scalings["targets"], listed = Scaling(_array(last.shift), _array(last.scale)), listed[:-1]
    net = Sequential(_layers(listed))
    net.scaling = scalings
    return net


def _check_unaltered(module: nn.Module) -> None:
    """Refuse a module that may compute something other than what its class does."""
    kind = type(module)
    hooks = [getattr(module, name) for name in _HOOKS]
    hooks += [getattr(nn.modules.module, f"_global{name}") for name in _HOOKS]
    if any(hooks):
        raise ValueError(f"{kind.__name__} has a hook, which could change its outputs.")
    # Libraries that wrap `forward` for a while put the original back on the instance.
    replaced = getattr(module.forward, "__func__", None) is not kind.forward
    replaced = replaced or getattr(module.forward, "__self__", None) is not module
    if replaced or any(getattr(kind, name) is not getattr(nn.Module, name) for name in _CALLS):
        raise ValueError(
            f"{kind.__name__} has a forward or a __call__ of its own, which could compute anything."
        )


def _flattened(module: Any) -> list[Any]:
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        return [inner for each in module for inner in _flattened(each)]
    keeps_rows = type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1)
    return [] if keeps_rows or type(module) is nn.Identity else [module]


def _array(tensor: Any) -> Doubles:
    return np.array(tensor.detach().cpu().double().numpy())


def _layers(listed: list[Any]) -> list[Layer]:
    """Go backwards, since a layer of columns knows its width only from the layer after it."""
    layers: list[Layer] = []
    for module in reversed(listed):
        layers.insert(0, _layer(module, first_width(layers) or 0))
    return layers


def _layer(module: Any, outputs: int) -> Layer:
    """Match exact types, since a subclass may compute anything."""
    kind = type(module)
    if kind is nn.Linear:
        layer = DenseLayer(module.in_features, module.out_features, bias=module.bias is not None)
        return _filled(layer, module, _array(module.weight).T)
    if kind is nn.LayerNorm and len(module.normalized_shape) == 1:
        return _filled(LayerNormLayer(module.normalized_shape[0], epsilon=module.eps), module)
    if kind is nn.BatchNorm1d and module.running_mean is not None:
        return _batch_norm(module)
    if kind is nn.Dropout:
        return DropoutLayer(module.p)
    if kind is modules.Residual:
        return ResidualLayer(_layers([inner for each in module for inner in _flattened(each)]))
    if kind is modules.Scale:
        return _filled(ScaleLayer(len(module.weight)), module)
    if kind is modules.LearnedActivation:
        name = getattr(_layer(module.function, 0), "name", "")
        return _filled(LearnedActivationLayer(len(module.weight), activation=name), module)
    if kind is modules.Periodic and outputs:
        columns, waves, width = module.weight[..., 2:].shape  # after a frequency and a phase
        inputs = outputs - columns * width
        return _filled(PeriodicLayer(inputs, columns=columns, waves=waves, width=width), module)
    if kind is modules.Embedding and outputs:
        (levels, width), columns = module.weight.shape, module.columns
        inputs = outputs - columns * (width - 1)
        return _filled(EmbeddingLayer(inputs, levels, columns=columns, width=width), module)
    return _activation(module)


def _activation(module: Any) -> Layer:
    kind = type(module)
    if kind is nn.LeakyReLU:
        return LeakyRectifiedLayer(slope=module.negative_slope)
    if kind is nn.PReLU and module.num_parameters == 1:
        return LeakyRectifiedLayer(slope=module.weight.item())
    if kind is nn.PReLU:
        return _filled(
            LearnedActivationLayer(module.num_parameters), module, 1 - _array(module.weight)
        )
    if kind is nn.ELU:
        return ELULayer(alpha=module.alpha)
    if kind is modules.Exponential:
        return ExponentialLayer()
    differs = (
        (kind is nn.GELU and module.approximate != "none")
        or (kind is nn.Softplus and (module.beta != 1 or module.threshold < 20))
        or (kind is nn.Softmax and module.dim not in (None, 1, -1))
    )
    if kind not in _ACTIVATION_NAMES or differs:
        remedy = " Put Softmax in its place, for probabilities." if kind is nn.LogSoftmax else ""
        raise ValueError(
            f"A network cannot express {kind.__name__}({module.extra_repr()}).{remedy}"
        )
    return ACTIVATIONS[_ACTIVATION_NAMES[kind]]()


def _filled(layer: ParameterLayer, module: Any, weights: Doubles | None = None) -> Layer:
    layer.frozen = module.weight is None or not module.weight.requires_grad
    if module.weight is not None:
        layer.weights = _array(module.weight) if weights is None else weights
    if getattr(module, "bias", None) is not None:
        layer.bias = _array(module.bias)
    return layer


def _batch_norm(module: Any) -> Layer:
    """PyTorch's momentum of None, a mean over all the batches, has no counterpart here."""
    momentum = 0.1 if module.momentum is None else module.momentum
    layer = BatchNormLayer(module.num_features, epsilon=module.eps, momentum=momentum)
    layer.running_mean = _array(module.running_mean)
    layer.running_variance = _array(module.running_var)
    _filled(layer, module)
    if not module.affine:  # its statistics still follow the batches
        layer.frozen, layer.rate_factor = False, 0
    return layer
