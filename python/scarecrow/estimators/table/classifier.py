"""The table model for classes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import column_or_1d

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Matrix, Rows
from scarecrow.data.labels import distinct
from scarecrow.estimators.table.calibration import Calibration
from scarecrow.estimators.table.model import TableModel
from scarecrow.estimators.table.selection import Task
from scarecrow.parallel.executor import Executor

MAX_CLASSES = 1000


def _log_loss(probabilities: Doubles, labels: Rows, weights: Doubles) -> float:
    probabilities = np.maximum(probabilities[np.arange(len(labels)), labels], 1e-15)
    return float(np.average(-np.log(probabilities), weights=weights))


def _accuracy(probabilities: Doubles, labels: Rows, weights: Doubles) -> float:
    return float(np.average(probabilities.argmax(axis=1) == labels, weights=weights))


def _roc_auc(probabilities: Doubles, labels: Rows, weights: Doubles) -> float:
    """Return the mean, over the classes that occur, of each against the rest."""
    present = np.unique(labels)
    if len(present) < 2:
        return math.nan
    compared = present[1:] if probabilities.shape[1] == 2 else present
    return float(
        np.mean(
            [
                roc_auc_score(labels == each, probabilities[:, each], sample_weight=weights)
                for each in compared
            ]
        )
    )


SCORES = {"log_loss": _log_loss, "accuracy": _accuracy, "roc_auc": _roc_auc}


@dataclass(eq=False, repr=False)
class TableClassifier(ClassifierMixin, TableModel):
    """Predicts a class from a table as it comes, with no preparation and no tuning.

    It trains a few kinds of network on each fold of a split, weights the kinds by greedy
    ensemble selection on their out-of-fold predictions, and calibrates the probabilities on those.

    Args:
        effort: "low", "medium" or "high". Each takes several times as long as the one before.
        time_limit: The maximum seconds for `fit`. The result then depends on the machine's speed.
        column_types: From a column's name or position to "number", "category", "date" or
            "ignored", in place of the guess.
        cv: A number of stratified folds, a scikit-learn splitter, or (training, test) row pairs.
        metric: What picks the best epochs and the weights of the kinds: "log_loss" (the
            default), "accuracy" or "roc_auc".
        random_state: The seed.
        n_jobs: The number of threads. By default, all. The result does not depend on it.
        device: "cpu" or "cuda".
        progress: Whether to show bars. By default, on a terminal or in a notebook.

    Attributes:
        classes_: The labels, sorted.
        baseline_: Each class's share of the training rows.
        column_types_: How each column was read.
        ignored_columns_: Those that were left out, each with the reason.
        oof_probabilities_: For each training row, from the networks that did not learn from it.
            NaN for a row that no fold held out.
        oof_predictions_: The likeliest labels, in an array that masks such rows.
        oof_scores_: Their "log_loss", "accuracy" and "roc_auc". These rows also picked epochs and
            weights, so on a small table the scores are somewhat too good.
        recipes_: The kinds of network, each with its "share".
        networks_: All the networks, which take what `transform` returns.
        shares_: Their weights.

    Example:
        >>> rows = [[size, colour] for size in range(20) for colour in ("red", "blue", None)]
        >>> labels = ["ripe" if colour == "red" else "not" for _, colour in rows]
        >>> TableClassifier(effort="low").fit(rows, labels).predict([[3, "red"]]).tolist()
        ['ripe']
    """

    _POSTPROCESSING = Calibration

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest label."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels

    def predict_proba(self, X: Any) -> Doubles:
        """Return probabilities [rows, classes], in the order of `classes_`."""
        blend = self._blend(X)
        probabilities: Doubles = self.postprocessing_.apply(blend)
        return probabilities

    def _learn_targets(self, y: NDArray[Any], weights: Doubles) -> tuple[Matrix, Rows]:
        classes, labels = distinct(column_or_1d(y, warn=True), "y")
        if (
            classes.dtype.kind in "fc"
            and not (np.isfinite(classes) & (classes == classes.round())).all()
        ):
            raise ValueError(
                "Unknown label type: y is continuous, or has infinity. For numbers, use "
                "TableRegressor."
            )
        checks.integer("The number of classes", len(classes), 1, MAX_CLASSES)
        if np.ptp(labels[weights > 0]) == 0:
            raise ValueError(f"y has only one class, {classes[labels[weights.argmax()]]}.")
        self.classes_, self.postprocessing_ = (
            classes,
            Calibration.identity(labels, weights, len(classes)),
        )
        self.baseline_ = np.bincount(labels, weights) / weights.sum()
        return labels[:, None], labels

    def _task(self, executor: Executor, weights: Doubles) -> Task:
        metric, labels = (
            checks.choice("metric", self.metric or "log_loss", SCORES),
            executor.shared.y[:, 0],
        )

        def validation_loss(logits: Doubles, rows: Rows) -> float:
            scored = softmax(logits, axis=1), labels[rows], weights[rows]
            if metric == "log_loss":
                return _log_loss(*scored)
            return 1e-9 * _log_loss(*scored) - SCORES[metric](*scored)  # the loss breaks ties

        return Task("cross_entropy", len(self.classes_), validation_loss)

    def _conclude(self, blend: Doubles, held: Rows, targets: Matrix, weights: Doubles) -> None:
        scored = targets[held, 0], weights[held]
        self.postprocessing_ = Calibration.fit(blend, *scored)
        self.oof_probabilities_ = probabilities = np.full(
            (len(targets), len(self.classes_)), np.nan
        )
        probabilities[held] = self.postprocessing_.apply(blend)
        self.oof_predictions_ = np.ma.array(
            self.classes_[probabilities.argmax(axis=1)], mask=np.isnan(probabilities[:, 0])
        )
        self.oof_scores_ = {
            name: score(probabilities[held], *scored) for name, score in SCORES.items()
        }

    def _describe_targets(self) -> dict[str, Any]:
        plain = self.classes_ if self.classes_.dtype.kind in "biufO" else self.classes_.astype(str)
        labels = [each.item() if isinstance(each, np.generic) else each for each in plain]
        if odd := [each for each in labels if not isinstance(each, str | int | float)]:
            raise ValueError(f"A file cannot hold the label {odd[0]!r}. Use text or numbers.")
        return {
            "classes": labels,
            "dtype": self.classes_.dtype.str,
            **self.postprocessing_._asdict(),
        }

    def _restore_targets(self, described: dict[str, Any]) -> None:
        self.classes_ = np.array(described["classes"], described["dtype"])
        self.postprocessing_ = Calibration(*(described[name] for name in Calibration._fields))
