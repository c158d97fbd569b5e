"""Calibrating probabilities by temperature scaling (Guo and others, 2017)."""

from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from scarecrow._base.arrays import Doubles, Rows

# The strength, in rows, of an L2 penalty towards the calibration that changes nothing.
_PRIOR_ROWS = 5.0
_MIN_SHARPNESS = 0.05
_MANY_CLASSES = 50
_MAX_OUTPUTS = 500_000  # rows times classes


class Calibration(NamedTuple):
    """Temperature scaling of each class's evidence, log(probability / prior), with a bias.

    Positive and negative evidence each have a temperature. A single one would be set by a rare
    class's many low probabilities, and leave its few high ones, which matter most, too low.

    Attributes:
        usual: The logarithm of each class's prior.
        sharpness: The inverse temperatures, for positive and for negative evidence.
        shifts: Each class's bias.
    """

    usual: list[float]
    sharpness: list[float]
    shifts: list[float]

    @classmethod
    def identity(cls, labels: Rows, weights: Doubles, classes: int) -> Self:
        """Return the calibration that changes nothing."""
        counts = np.bincount(labels, weights / weights.mean(), classes)
        return cls(special.log_softmax(np.log1p(counts)).tolist(), [1, 1], [0] * classes)

    @classmethod
    def fit(cls, logits: Doubles, labels: Rows, weights: Doubles, biased: bool = True) -> Self:
        """Return the calibration with the least log loss on some rows that were held out.

        Args:
            biased: Whether the classes get biases.
        """
        classes = logits.shape[1]
        usual = np.array(cls.identity(labels, weights, classes).usual)
        # With many classes, a sample settles the temperatures, but has too few rows for biases.
        if classes > _MANY_CLASSES and logits.size > _MAX_OUTPUTS:
            sample = np.random.default_rng(0).permutation(len(labels))[: _MAX_OUTPUTS // classes]
            logits, labels, weights, biased = logits[sample], labels[sample], weights[sample], False
        rows, weights = np.arange(len(labels)), weights / weights.mean()
        evidence = np.stack(_evidence(logits, usual), axis=2)
        identity = np.r_[1, 1, np.zeros(classes)]

        def loss(parameters: Doubles) -> tuple[float, Doubles]:
            fitted = special.log_softmax(evidence @ parameters[:2] + parameters[2:] + usual, axis=1)
            residuals = np.exp(fitted)
            residuals[rows, labels] -= 1
            residuals *= weights[:, None]
            moved = parameters - identity
            value = _PRIOR_ROWS / 2 * (moved**2).sum() - (weights * fitted[rows, labels]).sum()
            gradient = (
                _PRIOR_ROWS * moved
                + np.r_[np.tensordot(residuals, evidence), residuals.sum(axis=0)]
            )
            return value / len(rows), gradient / len(rows)

        bounds = [(_MIN_SHARPNESS, None)] * 2 + [(None, None) if biased else (0, 0)] * classes
        best = optimize.minimize(
            loss, identity, jac=True, method="L-BFGS-B", bounds=bounds
        ).x.tolist()
        return cls(usual.tolist(), best[:2], best[2:])

    def apply(self, logits: Doubles) -> Doubles:
        """Return calibrated probabilities [rows, classes]."""
        above, below = _evidence(logits, np.array(self.usual))
        scaled = above * self.sharpness[0] + below * self.sharpness[1]
        calibrated: Doubles = special.softmax(scaled + np.add(self.shifts, self.usual), axis=1)
        return calibrated


def _evidence(logits: Doubles, usual: Doubles) -> tuple[Doubles, Doubles]:
    """Return smooth parts above and below zero, which add up to the whole."""
    whole = special.log_softmax(logits, axis=1) - usual
    above = np.log1p(np.exp(whole))  # the whole is at most -usual, so this cannot overflow
    return above, whole - above
