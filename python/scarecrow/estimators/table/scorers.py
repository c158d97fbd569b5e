"""scikit-learn's scorers, applied to predictions that have already been made."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from scarecrow._base.arrays import Doubles

Scorer: TypeAlias = Callable[..., float]


class _Numbers(RegressorMixin, BaseEstimator):
    """An estimator whose "inputs" are its predictions."""

    def predict(self, X: Doubles) -> Doubles:
        return X


class _Classes(ClassifierMixin, BaseEstimator):
    """Likewise, for probabilities."""

    classes_: NDArray[Any]

    def predict(self, X: Doubles) -> NDArray[Any]:
        return np.asarray(self.classes_[X.argmax(axis=1)])

    def predict_proba(self, X: Doubles) -> Doubles:
        return X


def as_score(
    metric: object, own: list[str], classes: NDArray[Any] | None = None
) -> Callable[[Doubles, NDArray[Any], Doubles], float]:
    """Return `score(predictions, targets, weights)` for a scorer or its name. Higher is better."""
    if not callable(metric) and metric not in get_scorer_names():
        raise ValueError(
            f"metric must be one of {', '.join(map(repr, own))}, or a scikit-learn scorer or its "
            f"name, not {metric!r:.60}."
        )
    scorer, estimator = get_scorer(metric), _Numbers() if classes is None else _Classes()
    if classes is not None:
        estimator.classes_ = classes

    def score(predictions: Doubles, targets: NDArray[Any], weights: Doubles) -> float:
        # A scorer of the user's own may take no weights.
        weighted = {"sample_weight": weights} if np.ptp(weights) else {}
        return float(scorer(estimator, predictions, targets, **weighted))

    return score
