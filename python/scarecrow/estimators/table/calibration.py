"""Making probabilities mean what they say."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from scarecrow.arrays import Doubles, Rows

# How many rows' worth of evidence it takes to move a number from doing nothing.
_DOUBT = 5.0
_LEAST_SHARPNESS = 0.05


class Calibration(NamedTuple):
    """Stretches each class's evidence: the logarithm of its probability over its usual one.

    Evidence for a class and evidence against it have a sharpness each. With only one, a rare
    class's many low chances would set it, and the few high ones, which matter most, be too low.

    Attributes:
        usual: The logarithm of each class's share of the rows.
        sharpness: For, and against.
        shifts: Added to each class's evidence.
    """

    usual: list[float]
    sharpness: list[float]
    shifts: list[float]

    @classmethod
    def idle(cls, labels: Rows, weights: Doubles, classes: int) -> Self:
        """Return the calibration that changes nothing."""
        counts = np.bincount(labels, weights / weights.mean(), classes)
        return cls(special.log_softmax(np.log1p(counts)).tolist(), [1, 1], [0] * classes)

    @classmethod
    def fit(cls, logits: Doubles, labels: Rows, weights: Doubles) -> Self:
        """Return the calibration with the least log loss on some rows that were held out."""
        rows, weights, classes = np.arange(len(labels)), weights / weights.mean(), logits.shape[1]
        usual = np.array(cls.idle(labels, weights, classes).usual)
        evidence, idle = _evidence(logits, usual), np.r_[1, 1, np.zeros(classes)]

        def loss(parameters: Doubles) -> tuple[float, Doubles]:
            fitted = special.log_softmax(evidence @ parameters[:2] + parameters[2:] + usual, axis=1)
            slopes = np.exp(fitted)
            slopes[rows, labels] -= 1
            slopes *= weights[:, None]
            moved = parameters - idle
            value = _DOUBT / 2 * (moved**2).sum() - (weights * fitted[rows, labels]).sum()
            gradient = _DOUBT * moved + np.r_[np.tensordot(slopes, evidence), slopes.sum(axis=0)]
            return value / len(rows), gradient / len(rows)

        bounds = [(_LEAST_SHARPNESS, None)] * 2 + [(None, None)] * classes
        best = optimize.minimize(loss, idle, jac=True, method="L-BFGS-B", bounds=bounds).x.tolist()
        return cls(usual.tolist(), best[:2], best[2:])

    def apply(self, logits: Doubles) -> Doubles:
        """Return calibrated probabilities [rows, classes]."""
        # Not a matrix product, whose bits would depend on the other rows.
        stretched = (_evidence(logits, np.array(self.usual)) * self.sharpness).sum(axis=2)
        calibrated: Doubles = special.softmax(stretched + self.shifts + self.usual, axis=1)
        return calibrated


def _evidence(logits: Doubles, usual: Doubles) -> Doubles:
    """Return [rows, classes, 2]: smooth parts above and below zero, which add up to the whole."""
    whole = special.log_softmax(logits, axis=1) - usual
    above = np.logaddexp(0, whole)
    return np.stack([above, whole - above], axis=2)
