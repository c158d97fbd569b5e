"""PyTorch modules for the layers that it lacks."""

import math

import torch
from torch import Tensor, nn

# Where both libraries have an activation.
ACTIVATION_MODULES: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softmax": nn.Softmax,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "mish": nn.Mish,
    "softplus": nn.Softplus,
}


class Exponential(nn.Module):
    """e^x."""

    def forward(self, x: Tensor) -> Tensor:
        return x.exp()


class Residual(nn.Sequential):
    """Adds its input to its modules' output."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.add(input, super().forward(input))  # type: ignore[no-untyped-call]


class Standardise(nn.Module):
    """`(x - centre) / spread`, in the precision of its buffers, for inputs of any."""

    centre: Tensor
    spread: Tensor

    def __init__(self, centre: Tensor, spread: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("spread", spread)
        self.register_buffer("like", torch.zeros(()))  # follows the other modules' type

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.centre) / self.spread).to(self.get_buffer("like").dtype)


class Affine(nn.Module):
    """`x * scale + shift`, with nothing to learn."""

    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale)
        self.register_buffer("shift", shift)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift


class Scale(nn.Module):
    """See `ScaleLayer`."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


class LearnedActivation(Scale):
    """See `LearnedActivationLayer`."""

    def __init__(self, weight: Tensor, function: nn.Module) -> None:
        super().__init__(weight)
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return torch.lerp(x, self.function(x), self.weight)


class Periodic(Scale):
    """See `PeriodicLayer`."""

    def forward(self, x: Tensor) -> Tensor:
        turns = x[:, : len(self.weight), None] * self.weight[..., 0] + self.weight[..., 1]
        mixed = torch.einsum(
            "rcw,cwo->rco", torch.cos(math.tau * turns.frac()), self.weight[..., 2:]
        )
        return torch.cat([mixed.flatten(1), x], 1)


class Embedding(Scale):
    """See `EmbeddingLayer`."""

    def __init__(self, weight: Tensor, columns: int) -> None:
        super().__init__(weight)
        self.columns = columns

    def forward(self, x: Tensor) -> Tensor:
        levels = x[:, -self.columns :]
        nearest = levels.floor().clamp(0, len(self.weight) - 1)
        found = self.weight[nearest.long()] * (nearest == levels)[..., None]
        return torch.cat([x[:, : -self.columns], found.flatten(1)], 1)
