"""What the table classifier and the table regressor share: from a table to predictions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from scarecrow._base.arrays import Doubles, Floats
from scarecrow.estimators.options import threads_of
from scarecrow.estimators.table.fitting import Fitting
from scarecrow.estimators.table.reading import read_new_rows
from scarecrow.estimators.table.saving import Saving

_BATCH_OUTPUTS = 2**18  # rows times outputs, so that prediction's memory is flat in the rows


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

    def outputs_for(self, x: Floats) -> Doubles:
        # Probabilities or numbers [rows, outputs], for what `transform` returns.
        return self._in_batches(x, self._outputs)

    def _matrix(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.schema_.encode(read_new_rows(X, self.schema_, type(self).__name__))

    def _in_batches(self, x: NDArray[Any], function: Callable[[Any], NDArray[Any]]) -> NDArray[Any]:
        """Return `function(x)`, computed a few rows at a time."""
        size = max(_BATCH_OUTPUTS // len(self.baseline_), 1)
        first = function(x[:size])
        result = np.empty((len(x), *first.shape[1:]), first.dtype)
        result[:size] = first
        for start in range(size, len(x), size):
            result[start : start + size] = function(x[start : start + size])
        return result

    def _blend(self, x: Floats) -> Doubles:
        """Return the weighted mean of the networks' outputs.

        For classes these are logits. A mean of probabilities grows less sure with every network, so
        a calibration from one network a row would not suit it.
        """
        threads = threads_of(self.n_jobs)
        blend = np.zeros((len(x), self.networks_[0].output_count))
        for net, share in zip(self.networks_, self.shares_, strict=True):
            blend += share * net.predict(x, threads=threads, device=self.device)
        return blend

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.non_deterministic = self.time_limit is not None
        return tags
