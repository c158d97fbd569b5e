"""What the table classifier and the table regressor share: from a table to predictions."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from scarecrow._base.arrays import Doubles, Floats
from scarecrow.estimators.options import draw_seed
from scarecrow.estimators.table.distillation import (
    CHECKED_ROWS,
    STUDENTS,
    TOLERANCES,
    distilled,
    synthetic_rows,
)
from scarecrow.estimators.table.fitting import Fitting
from scarecrow.estimators.table.reading import read_new_rows
from scarecrow.estimators.table.saving import Saving
from scarecrow.table_model.shapley import Explanation
from scarecrow.tabular.schema import Columns
from scarecrow.training.shared_data import SharedData


class TableModel(Saving, Fitting):
    """See `TableClassifier`."""

    def transform(self, X: Any) -> Floats:
        """Return the matrix of numbers [rows, inputs] that the networks take."""
        return self._encoded(self._read(X))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[Any]:
        """Return a name for each of that matrix's columns, such as "age:rank" or "plan=B"."""
        check_is_fitted(self)
        return np.array(self.schema_.input_names, object)

    def explain(self, X: Any) -> Explanation:
        """Return what each column adds to each row's prediction, as Shapley values.

        They are against 64 synthetic rows that the model keeps: exact for up to 7 columns, and
        estimated from a fixed sample of coalitions for more.
        """
        return self.explanation_of(self._read(X))

    @property
    def feature_importances_(self) -> Doubles:
        """Each column's share of the mean absolute Shapley value, over the synthetic rows."""
        check_is_fitted(self)
        try:
            sizes = abs(self._shapley_values(None)[0]).sum(axis=(0, 2))
        except ValueError as error:  # so that `hasattr` is false
            raise NotFittedError(str(error)) from None
        return np.asarray(sizes / (sizes.sum() or 1))

    def distill(self, X: Any) -> Self:
        """Return a model of the same kind, whose one small network imitates this one's ensemble.

        It predicts several times as fast, and exports to a much smaller file.

        Args:
            X: Rows like those to be predicted, such as the training rows. No targets are needed.
        """
        columns, student = self._read(X), copy.copy(self)
        seed = draw_seed(check_random_state(self.random_state))
        x, unseen = np.split(synthetic_rows(self.schema_, columns, seed), [-CHECKED_ROWS])
        executor = self._executor(SharedData(x, self._in_batches(x, self._blend), None, None))
        expected = self._blend(unseen)
        for recipe in STUDENTS:
            net = distilled(recipe, executor, self.schema_.layout, seed)
            student.networks_, student.shares_ = [net], np.ones(1)
            excess = self._excess_loss(student._blend(unseen), expected)  # noqa: SLF001
            if excess <= TOLERANCES * self.tolerance_:
                break
        # The out-of-fold results were the ensemble's, and say nothing of this network.
        student.__dict__.pop("oof_predictions_", None)
        student.__dict__.pop("oof_probabilities_", None)
        student.recipes_, student.oof_scores_ = [recipe._asdict() | {"share": 1.0}], {}
        return student

    def _read(self, X: Any) -> Columns:
        if not self.__sklearn_is_fitted__():  # scikit-learn's own test would slow a single row
            check_is_fitted(self)
        return read_new_rows(X, self.schema_, type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.non_deterministic = self.time_limit is not None
        return tags
