"""Calibrating probabilities by temperature scaling (Guo and others, 2017)."""

import numpy as np
from scipy import optimize, special

from scarecrow._base.arrays import Doubles, Rows
from scarecrow.table_model.classes import Calibration, split_evidence

# The strength, in rows, of an L2 penalty towards the calibration that changes nothing.
_PRIOR_ROWS = 5.0
_MIN_SHARPNESS = 0.05
_MANY_CLASSES = 50
_MAX_OUTPUTS = 500_000  # rows times classes


def uncalibrated(labels: Rows, weights: Doubles, classes: int) -> Calibration:
    """Return the calibration that changes nothing."""
    counts = np.bincount(labels, weights / weights.mean(), classes)
    return Calibration(special.log_softmax(np.log1p(counts)).tolist(), [1, 1], [0] * classes)


def calibrate(logits: Doubles, labels: Rows, weights: Doubles, fit_biases: bool) -> Calibration:
    """Return the calibration with the least log loss on some rows that were held out."""
    classes = logits.shape[1]
    log_priors = np.array(uncalibrated(labels, weights, classes).usual)
    # With many classes, a sample settles the temperatures, but has too few rows for biases.
    if classes > _MANY_CLASSES and logits.size > _MAX_OUTPUTS:
        sample = np.random.default_rng(0).permutation(len(labels))[: _MAX_OUTPUTS // classes]
        logits, labels, weights, fit_biases = logits[sample], labels[sample], weights[sample], False
    rows, weights = np.arange(len(labels)), weights / weights.mean()
    evidence = np.stack(split_evidence(logits, log_priors), axis=2)
    identity = np.r_[1, 1, np.zeros(classes)]

    def loss(parameters: Doubles) -> tuple[float, Doubles]:
        fitted = special.log_softmax(
            evidence @ parameters[:2] + parameters[2:] + log_priors, axis=1
        )
        residuals = np.exp(fitted)
        residuals[rows, labels] -= 1
        residuals *= weights[:, None]
        moved = parameters - identity
        value = _PRIOR_ROWS / 2 * (moved**2).sum() - (weights * fitted[rows, labels]).sum()
        gradient = (
            _PRIOR_ROWS * moved + np.r_[np.tensordot(residuals, evidence), residuals.sum(axis=0)]
        )
        return value / len(rows), gradient / len(rows)

    bounds = [(_MIN_SHARPNESS, None)] * 2 + [(None, None) if fit_biases else (0, 0)] * classes
    best = optimize.minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=bounds).x.tolist()
    return Calibration(log_priors.tolist(), best[:2], best[2:])
