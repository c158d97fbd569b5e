"""Dropout."""

from typing import Any

from scarecrow._base import checks
from scarecrow.layers.base import Layer
from scarecrow.layers.blueprint import Blueprint


class DropoutLayer(Layer):
    """In training, zeroes each value with this probability and scales up the rest to match.

    Prediction and validation pass values through unchanged.
    """

    __slots__ = ("_probability",)

    def __init__(self, probability: float) -> None:
        # The bound is the largest float32 under 1.
        self._probability = checks.real("probability", probability, at_least=0, below=1 - 2**-24)

    @property
    def probability(self) -> float:
        """The probability that a value is dropped."""
        return self._probability

    @property
    def input_count(self) -> None:
        return None

    def _settings(self) -> dict[str, Any]:
        return {"probability": self._probability}

    def _describe(self, blueprint: Blueprint) -> None:
        blueprint.append("copy", dropout=self._probability)
