"""How well a model does on some rows, beside the best that can be done without the inputs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles
from scarecrow.estimators.table import classifier
from scarecrow.estimators.table.regression_scores import scores_for
from scarecrow.table_model.amounts import FittedRegressor
from scarecrow.table_model.classes import FittedClassifier
from scarecrow.table_model.fitted import Fitted

_TITLES = {
    "accuracy": "accuracy",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "deviance": "deviance",
    "pinball": "pinball loss",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R²",
}


class Scores(NamedTuple):
    """Both are by name, with None for a score that these rows do not define.

    Attributes:
        counts: How many rows each class has.
    """

    model: dict[str, Any]
    baseline: dict[str, Any]
    rows: int
    counts: dict[str, int]

    @property
    def baseline_name(self) -> str:
        """What the baseline does."""
        return "always the commonest class" if self.counts else "always the mean"

    @property
    def beats_baseline(self) -> bool:
        """Whether the model's loss is the lower."""
        name = next(
            each for each in ("log_loss", "deviance", "pinball", "rmse") if each in self.model
        )
        return bool(self.model[name] < self.baseline[name])

    def table(self) -> list[tuple[str, str, str]]:
        """Return a title and both values, as text, for each score."""
        rows = [
            (title, self.model[name], self.baseline[name])
            for name, title in _TITLES.items()
            if name in self.model
        ]
        for label, count in self.counts.items():
            ours, theirs = self.model["recall"][label], self.baseline["recall"][label]
            rows.append((f"recall of {label} ({count:,})", ours, theirs))
        return [(title, format_score(ours), format_score(theirs)) for title, ours, theirs in rows]


def format_score(value: float | None) -> str:
    """Return a number with three or four digits that matter."""
    if value is None:
        return "n/a"
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 10 else f"{value:.4g}"


def score(model: Fitted, outputs: Doubles, y: NDArray[Any], exposures: Doubles) -> Scores:
    """Score what `outputs_of` returned. A class that the model does not know counts as missed."""
    both = outputs, model.baseline_ * exposures[:, None]
    if isinstance(model, FittedRegressor):
        ours, theirs = (
            {
                name: float(measure(y, each)) if len(y) > 1 or name != "r2" else None
                for name, measure in scores_for(model.loss_).items()
            }
            for each in both
        )
        return Scores(ours, theirs, len(y), {})
    assert isinstance(model, FittedClassifier)
    names = list(dict.fromkeys(map(str, [*model.classes_.tolist(), *y.tolist()])))
    positions = {name: position for position, name in enumerate(names)}
    labels = np.array([positions[str(label)] for label in y.tolist()])
    counts = dict(zip(names, np.bincount(labels, minlength=len(names)).tolist(), strict=True))

    def class_scores(probabilities: Doubles) -> dict[str, Any]:
        probabilities = np.pad(probabilities, ((0, 0), (0, len(names) - probabilities.shape[1])))
        found = {
            name: measure(probabilities, labels, np.ones(len(y)))
            for name, measure in classifier.SCORES.items()
        }
        hits = np.bincount(labels, probabilities.argmax(axis=1) == labels, len(names)).tolist()
        recall = {
            name: hit / counts[name] if counts[name] else None
            for name, hit in zip(names, hits, strict=True)
        }
        defined = {name: None if math.isnan(value) else value for name, value in found.items()}
        return defined | {"recall": recall}

    return Scores(class_scores(both[0]), class_scores(both[1]), len(y), counts)
