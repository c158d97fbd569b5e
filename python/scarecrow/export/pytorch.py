"""PyTorch."""

import torch
from torch import nn

from scarecrow import torch_modules as modules
from scarecrow.export.steps import Affine, Program, Skip, Standardise, Step, inexpressible
from scarecrow.layers.activations import ActivationLayer, ExponentialLayer
from scarecrow.layers.batch_norm import BatchNormLayer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.embeddings import EmbeddingLayer, PeriodicLayer
from scarecrow.layers.parameter_layer import ParameterLayer
from scarecrow.layers.unitwise import LayerNormLayer, LearnedActivationLayer, ScaleLayer

_SETTINGS = {"leaky_relu": "negative_slope", "elu": "alpha"}


def module_of(program: Program) -> nn.Sequential:
    """Return the model, in evaluation mode."""
    return nn.Sequential(*map(_module, program.steps)).eval()


def _module(step: Step) -> nn.Module:
    match step:
        case ParameterLayer():
            return _module_with_weights(step).requires_grad_(not step.frozen)
        case ExponentialLayer():
            return modules.Exponential()
        case ActivationLayer() if step.name == "softmax":
            return nn.Softmax(dim=-1)
        case ActivationLayer() if step.name in modules.ACTIVATION_MODULES:
            settings = {_SETTINGS[step.name]: step._parameter} if step.name in _SETTINGS else {}
            return modules.ACTIVATION_MODULES[step.name](**settings)
        case DropoutLayer():
            return nn.Dropout(step.probability)
        case Standardise():
            return modules.Standardise(*map(torch.tensor, step.scaling))
        case Affine():
            return modules.Affine(torch.tensor(step.scale), torch.tensor(step.shift))
        case Skip():
            return modules.Residual(*map(_module, step.steps))
    raise inexpressible(step, "to_torch")


def _module_with_weights(layer: ParameterLayer) -> nn.Module:
    weights = torch.tensor(layer.weights)
    module: nn.Module
    match layer:
        case ScaleLayer():
            return modules.Scale(weights)
        case LearnedActivationLayer():
            return modules.LearnedActivation(weights, _module(layer._function()))
        case PeriodicLayer():
            return modules.Periodic(weights)
        case EmbeddingLayer():
            return modules.Embedding(weights, layer._columns)
        case DenseLayer():
            # On no device, it draws nothing from the user's random numbers.
            module = nn.Linear(
                layer.input_count, layer.output_count, layer.bias is not None, "meta"
            )
            weights = weights.T.contiguous()
        case LayerNormLayer():
            module = nn.LayerNorm(len(weights), layer._epsilon)
        case BatchNormLayer():
            module = nn.BatchNorm1d(len(weights), layer._epsilon, layer._momentum)
            module.running_mean = torch.tensor(layer.running_mean)
            module.running_var = torch.tensor(layer.running_variance)
        case _:
            raise inexpressible(layer, "to_torch")
    module.weight = nn.Parameter(weights)
    if layer.bias is not None:
        module.bias = nn.Parameter(torch.tensor(layer.bias))
    return module
