"""What the table classifier and the table regressor share: from a table to predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from scarecrow._base.arrays import Floats
from scarecrow.estimators.table.fitting import Fitting
from scarecrow.estimators.table.reading import read_new_rows
from scarecrow.estimators.table.saving import Saving


class TableModel(Saving, Fitting):
    """See `TableClassifier`."""

    def transform(self, X: Any) -> Floats:
        """Return the matrix of numbers [rows, inputs] that the networks take."""
        return self._matrix(X)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[Any]:
        """Return a name for each of that matrix's columns."""
        check_is_fitted(self)
        return np.array(
            [f"input{number}" for number in range(self.networks_[0].input_count)], object
        )

    def _matrix(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.schema_.encode(read_new_rows(X, self.schema_, type(self).__name__))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.non_deterministic = self.time_limit is not None
        return tags
