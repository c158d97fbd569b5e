"""The table model for classes."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import average_precision_score

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Matrix, Rows, softmax
from scarecrow.estimators.options import ClassWeight, row_weights, weights_of_classes
from scarecrow.estimators.table import labels as class_labels
from scarecrow.estimators.table.base import TrainingSet
from scarecrow.estimators.table.calibration import calibrate, uncalibrated
from scarecrow.estimators.table.model import TableModel
from scarecrow.estimators.table.scorers import as_score
from scarecrow.estimators.table.selection import Task
from scarecrow.table_model.classes import FittedClassifier

MAX_CLASSES = 1000
_CLOSING_COST = 15  # calibrating and scoring take about as long as so many log losses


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
        np.mean([_auc(probabilities[:, each], labels == each, weights) for each in compared])
    )


def _auc(scores: Doubles, positive: NDArray[np.bool_], weights: Doubles) -> float:
    """Return the Mann-Whitney statistic. It sorts only the positives, for speed."""
    scores = np.ascontiguousarray(scores)
    order = scores[positive].argsort()
    marks, below = scores[positive][order], np.r_[0, weights[positive][order].cumsum()]
    # A row under every positive adds nothing.
    rivals = np.flatnonzero((scores >= marks[0]) & ~positive)
    ends = (below[marks.searchsorted(scores[rivals], side)] for side in ("left", "right"))
    beaten = (weights[rivals] * (next(ends) + next(ends))).sum() / 2
    return float(1 - beaten / below[-1] / (weights.sum() - below[-1]))


def _average_precision(probabilities: Doubles, labels: Rows, weights: Doubles, each: int) -> float:
    return float(
        average_precision_score(labels == each, probabilities[:, each], sample_weight=weights)
    )


def _f1(probabilities: Doubles, labels: Rows, weights: Doubles, each: int) -> float:
    said, actual = probabilities.argmax(axis=1) == each, labels == each
    return float(2 * weights[said & actual].sum() / (weights[said].sum() + weights[actual].sum()))


_Score: TypeAlias = Callable[[Doubles, Rows, Doubles], float]
SCORES: dict[str, _Score] = {"log_loss": _log_loss, "accuracy": _accuracy, "roc_auc": _roc_auc}
_OF_ONE_CLASS = {"average_precision": _average_precision, "f1": _f1}


@dataclass(eq=False, repr=False)
class TableClassifier(ClassifierMixin, TableModel, FittedClassifier):
    """Predicts a class from a table as it comes, with no preparation and no tuning.

    It trains a few kinds of network on each fold of a split, weights the kinds by greedy
    ensemble selection on their out-of-fold predictions, and calibrates the probabilities on those.

    Args:
        effort: "low", "medium" or "high". Each takes several times as long as the one before.
        time_limit: The maximum seconds for `fit`. The result then depends on the machine's speed.
        column_types: From a column's name or position to "number", "category", "date", "text"
            or "ignored", in place of the guess.
        cv: A number of stratified folds, a scikit-learn splitter, or (training, test) row pairs.
        metric: What picks the best epochs and the weights of the kinds: "log_loss" (the
            default), "accuracy", "roc_auc", "average_precision", "f1", or a scikit-learn scorer or
            its name. Average precision and F1 are the rarer class's, or of more classes the mean.
        random_state: The seed.
        n_jobs: The number of threads. By default, all. The result does not depend on it.
        device: "cpu" or "cuda".
        progress: Whether to show bars. By default, on a terminal or in a notebook.
        class_weight: "balanced", or a dict from labels to weights. It multiplies each class's odds,
            which is what a weighted loss converges to.

    Attributes:
        classes_: The labels, sorted.
        baseline_: Each class's share of the training rows.
        column_types_: How each column was read.
        ignored_columns_: Those that were left out, each with the reason.
        oof_probabilities_: For each training row, from the networks that did not learn from it.
            NaN for a row that no fold held out.
        oof_predictions_: The likeliest labels, in an array that masks such rows.
        oof_scores_: Their "log_loss", "accuracy" and "roc_auc", and any other `metric`. These rows
            also picked epochs and weights, so on a small table the scores are somewhat too good.
        recipes_: The kinds of network, each with its "share".
        networks_: All the networks, which take what `transform` returns.
        shares_: Their weights.

    Example:
        >>> rows = [[size, colour] for size in range(20) for colour in ("red", "blue", None)]
        >>> labels = ["ripe" if colour == "red" else "not" for _, colour in rows]
        >>> TableClassifier(effort="low").fit(rows, labels).predict([[3, "red"]]).tolist()
        ['ripe']
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest label."""
        likeliest = self._likeliest(X)
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels

    def predict_proba(self, X: Any) -> Doubles:
        """Return probabilities [rows, classes], in the order of `classes_`."""
        return self.outputs_of(self._read(X))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy. A label matches in any type: 1 is the class "01" or "1.0"."""
        predicted = self._likeliest(X)
        actual = class_labels.positions(self.classes_, y)
        if len(actual) != len(predicted):
            raise ValueError(f"y has {len(actual):,} rows, but X has {len(predicted):,}.")
        weights = row_weights(sample_weight, len(actual))
        return float(np.average(predicted == actual, weights=weights))

    def _likeliest(self, X: Any) -> Rows:
        return self._encoded_in_batches(self._read(X), lambda x: self._outputs(x).argmax(axis=1))

    def _learn_targets(self, y: NDArray[Any], weights: Doubles) -> tuple[Matrix, Rows]:
        classes, labels = class_labels.read(y)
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
        self.classes_ = classes
        self.postprocessing_ = uncalibrated(labels, weights, len(classes))
        self.baseline_ = np.bincount(labels, weights) / weights.sum()
        return labels[:, None], labels

    def _class_shifts(self, labels: Rows) -> Doubles:
        """Return what `class_weight` adds to each logit."""
        if self.class_weight is None:
            return np.zeros(len(self.classes_))
        if self.class_weight == "balanced":  # by the rows' weights, not their number
            return -np.log(np.where(self.baseline_ > 0, self.baseline_, 1))
        factors = weights_of_classes(self.class_weight, self.classes_, labels)
        if not factors.any():
            raise ValueError("Every class_weight is zero.")
        return np.asarray(np.log(np.maximum(factors / factors.max(), 1e-100)))

    def _metric(self) -> _Score:
        """Return the function of probabilities, labels and weights that `metric` stands for."""
        metric, classes = self.metric or "log_loss", self.classes_
        if isinstance(metric, str) and metric in SCORES:
            return SCORES[metric]
        if isinstance(metric, str) and metric in _OF_ONE_CLASS:
            of_class = _OF_ONE_CLASS[metric]
            rarer = int(self.baseline_[1] <= self.baseline_[0])
            compared = [rarer] if len(classes) == 2 else [*range(len(classes))]

            def mean(probabilities: Doubles, labels: Rows, weights: Doubles) -> float:
                present = np.intersect1d(compared, labels[weights > 0]).tolist()
                scores = [of_class(probabilities, labels, weights, each) for each in present]
                return sum(scores) / max(len(scores), 1)

            return mean
        score = as_score(metric, [*SCORES, *_OF_ONE_CLASS], classes)
        return lambda probabilities, labels, weights: score(probabilities, classes[labels], weights)

    def _task(self, targets: Matrix, data: TrainingSet) -> Task:
        metric, labels = self._metric(), targets[:, 0].astype(np.int64)
        weights, shifts = _validation_weights(labels, data), self._class_shifts(labels)

        def log_loss(logits: Doubles, rows: Rows) -> float:
            return _log_loss(softmax(logits), labels[rows], weights[rows])

        def validation_loss(logits: Doubles, rows: Rows) -> float:
            if metric is _log_loss:
                return log_loss(logits, rows)
            score = metric(softmax(logits + shifts), labels[rows], weights[rows])
            return 1e-9 * log_loss(logits, rows) - score  # the loss breaks ties

        classes = len(self.classes_)
        return Task("cross_entropy", classes, validation_loss, log_loss, closing_cost=_CLOSING_COST)

    def _whitened(self, deviations: Doubles, blend: Doubles) -> Doubles:
        probabilities = softmax(blend)
        mean = np.einsum("...k,...k", deviations, probabilities)[..., None]
        return np.asarray((deviations - mean) * np.sqrt(probabilities / 2))

    def _conclude(
        self, blend: Doubles, held: Rows, targets: Matrix, data: TrainingSet, is_late: bool
    ) -> None:
        labels, weights = targets[held, 0], _validation_weights(targets[:, 0], data)[held]
        # Biases would make up for what the folds had not yet seen, but the final networks have.
        calibration = calibrate(blend, labels, weights, fit_biases=not data.is_forward)
        shifts = calibration.shifts + self._class_shifts(targets[:, 0])
        self.postprocessing_ = calibration._replace(shifts=shifts.tolist())
        probabilities, scores = self._in_batches(blend, self.postprocessing_.apply), dict(SCORES)
        if self.metric:
            scores[self.metric if isinstance(self.metric, str) else "score"] = self._metric()
        self.oof_scores_ = {
            name: score(probabilities, labels, data.weights[held]) for name, score in scores.items()
        }
        self.oof_probabilities_ = data.by_given_row(probabilities, held)
        likeliest = self.oof_probabilities_.argmax(axis=1)
        absent = np.isnan(self.oof_probabilities_[:, 0])
        self.oof_predictions_ = np.ma.array(self.classes_[likeliest], mask=absent)


def _validation_weights(labels: Rows, data: TrainingSet) -> Doubles:
    """Return weights under which a class that is new to a time fold does not count.

    Its loss only grows with training, so it would pick the first epoch and flatten the calibration.
    """
    weights = data.weights.copy()
    if data.is_forward:
        for training, held in data.folds:
            weights[held[~np.isin(labels[held], labels[training])]] *= 1e-9
    return weights
