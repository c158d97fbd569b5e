"""The perceptron for classes."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target

from scarecrow._base.arrays import Doubles, Floats, Matrix, softmax
from scarecrow.estimators.mlp.epochs import Criterion, Examples
from scarecrow.estimators.mlp.fitting import Perceptron
from scarecrow.estimators.mlp.settings import is_stochastic
from scarecrow.estimators.options import ClassWeight, with_class_weights
from scarecrow.model.losses import BinaryCrossEntropyLoss, CrossEntropyLoss


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, Perceptron):
    """scikit-learn's `MLPClassifier`, with the same parameters, methods and attributes.

    These are new, or take more values:

    Args:
        activation: Also "leaky_relu", "elu", "selu", "gelu", "silu", "mish" or "softplus".
        solver: Also "soap", which takes Adam's settings but needs a higher rate, such as 0.01.
        dropout: The probability of dropping each hidden unit in training.
        class_weight: A dict from labels to weights, or "balanced".
        label_smoothing: The share of each target that is spread evenly over the classes.
        n_jobs: The most threads to use. By default, all.
        device: "cpu" or "cuda".
        precision: "float32" or "bfloat16", as for `sc.Trainer`. L-BFGS always trains in float32.

    Example:
        >>> model = MLPClassifier(solver="lbfgs", random_state=0)
        >>> model.fit([[0, 0], [0, 1], [1, 0], [1, 1]], list("abba")).predict([[1, 0]]).tolist()
        ['b']
    """

    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: ClassWeight = None
    label_smoothing: float = 0.0
    loss = "log_loss"  # an attribute of scikit-learn's, and no parameter

    @available_if(is_stochastic)
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Take one epoch over some rows. The first call needs all the `classes` that will come."""
        if self.class_weight == "balanced":
            raise ValueError(
                'partial_fit sees too few rows for class_weight="balanced". Pass a dict.'
            )
        known = getattr(self, "classes_", None)
        if known is None and classes is None:
            raise ValueError("The first call to partial_fit needs classes=, with every label.")
        if known is None:
            self.classes_: NDArray[Any] = np.unique(np.asarray(classes))
        elif classes is not None and not np.array_equal(known, np.unique(np.asarray(classes))):
            raise ValueError(f"classes is {classes!r}, but on an earlier call it was {known!r}.")
        return self._fit((X, y, sample_weight), None, incremental=True)

    def predict(self, X: Any) -> Any:
        """Return each row's label, or for multi-label targets [rows, labels] of 0 and 1."""
        chosen = self._choose(self._logits(X))
        if not self._is_multi_label():
            return self.classes_[np.minimum(chosen[:, 0], len(self.classes_) - 1)]
        return sparse.csr_array(chosen) if self._sparse_labels else chosen

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return probabilities [rows, classes], in the order of `classes_`."""
        return self._link(X, softmax, special.expit)

    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        """Return their logarithms, which stay finite where a probability rounds to zero."""
        return self._link(X, partial(special.log_softmax, axis=1), special.log_expit)

    def _link(self, X: Any, together: Any, separately: Any) -> NDArray[Any]:
        logits = self._logits(X)
        if self.n_outputs_ == 1:
            logits = np.concatenate([-logits, logits], axis=1)
        linked: NDArray[Any] = (
            together(logits) if self.out_activation_ == "softmax" else separately(logits)
        )
        return linked

    def _is_multi_label(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _choose(self, logits: NDArray[Any]) -> Matrix:
        """Return the likeliest targets, in the form of `_targets`."""
        chosen: Matrix = (
            logits.argmax(axis=1)[:, None] if self.out_activation_ == "softmax" else logits > 0
        )
        return chosen.astype(np.int64)

    def _learn_targets(self, y: NDArray[Any], fresh: bool, incremental: bool) -> None:
        if incremental and not fresh and y.ndim == 1 and not self._is_multi_label():
            return  # `_targets` refuses a label that is not one of the classes
        # Labels that are whole numbers or text in one column need no closer look, which is slow.
        kind = "multiclass" if y.ndim == 1 and y.dtype.kind in "biuU" else type_of_target(y, "y")
        if kind not in ("binary", "multiclass", "multilabel-indicator"):
            raise ValueError(
                f"Unknown label type: y is {kind}. A classifier takes one label a row, or columns "
                "of 0 and 1. For numbers, use MLPRegressor."
            )
        present = np.arange(y.shape[1]) if y.ndim == 2 else np.unique(y)
        if not fresh:
            same_form = (y.ndim == 2) == self._is_multi_label()
            if not (same_form and np.array_equal(present, self.classes_)):
                raise ValueError(
                    f"To go on, y must have the classes {self.classes_}, not {present}."
                )
            return
        if not incremental or y.ndim == 2:
            self.classes_ = present
        several = len(self.classes_) > 2
        self.n_outputs_ = len(self.classes_) if several or y.ndim == 2 else 1
        self.out_activation_ = "softmax" if several and y.ndim == 1 else "logistic"
        self._sparse_labels = sparse.issparse(y)

    def _targets(self, y: Any, name: str) -> Matrix:
        if y.ndim == 2:
            return np.asarray(y.toarray() if sparse.issparse(y) else y, np.float32).clip(0, 1)
        position_of = {label: position for position, label in enumerate(self.classes_.tolist())}
        try:
            return np.fromiter(map(position_of.__getitem__, y.tolist()), np.int64, len(y))[:, None]
        except KeyError as unknown:
            raise ValueError(
                f"{name} has {unknown}, but the classes are {self.classes_}."
            ) from None

    def _weigh(self, examples: Examples) -> Doubles | None:
        if self.class_weight is not None and self._is_multi_label():
            raise ValueError("class_weight needs one label a row. Use sample_weight instead.")
        return with_class_weights(
            examples.weights, self.class_weight, self.classes_, examples.y[:, 0]
        )

    def _strata(self, targets: Matrix) -> Matrix | None:
        return targets if self.n_outputs_ == 1 else None

    def _criterion(self) -> Criterion:
        if self.out_activation_ == "softmax":
            return Criterion(CrossEntropyLoss(self.label_smoothing), 1)
        return Criterion(BinaryCrossEntropyLoss(self.label_smoothing), self.n_outputs_)

    def _validation_score(self, logits: Floats, examples: Examples) -> float:
        right = (self._choose(logits) == examples.y).all(axis=1)
        return float(np.average(right, weights=examples.weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
