"""Plots of runs and models. Each draws on the axes `ax`, or new ones, and returns them."""

from scarecrow._base.errors import needing_extra

with needing_extra("sc.plot", "plot"):
    from scarecrow.plot.fits import decision_boundary, fitted_curve
    from scarecrow.plot.importance import permutation_importance
    from scarecrow.plot.results import confusion_matrix, predicted_against_actual
    from scarecrow.plot.training import LiveCurves, training_curves

__all__ = [
    "LiveCurves",
    "confusion_matrix",
    "decision_boundary",
    "fitted_curve",
    "permutation_importance",
    "predicted_against_actual",
    "training_curves",
]
