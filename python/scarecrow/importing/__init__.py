"""Trained models of other libraries, as networks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scarecrow._base.errors import needing_extra
from scarecrow.importing.scikit_learn import from_sklearn as from_sklearn
from scarecrow.model.network import Sequential

if TYPE_CHECKING:
    from torch import nn


def from_torch(sequential: nn.Module) -> Sequential:
    """Return a network that predicts what an `nn.Sequential` does in evaluation mode.

    It may hold `Linear`, `LayerNorm`, `BatchNorm1d`, `Dropout`, `Flatten`, the usual activations,
    other such lists, and what `to_torch` makes. What needs no gradient there is frozen here.
    """
    with needing_extra("from_torch", "torch"):
        from scarecrow.importing.pytorch import network_of
    return network_of(sequential)
