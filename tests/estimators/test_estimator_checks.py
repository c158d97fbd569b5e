"""The four estimators as scikit-learn sees them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context, datasets
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from scarecrow.estimators import MLPClassifier, MLPRegressor, TableClassifier, TableRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def expected_failures(estimator):
    reason = "repeating a row changes the batches"
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


@pytest.mark.slow
@parametrize_with_checks(
    [MLPClassifier(), MLPRegressor(), TableClassifier(effort="low"), TableRegressor(effort="low")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (MLPClassifier(), {"max_iter": [1, 200]}),
        (MLPRegressor(), {"max_iter": [1, 200]}),
        (
            TableClassifier(effort="low"),
            {"column_types": [dict.fromkeys([0, 2, 3], "ignored"), None]},
        ),
        (
            TableRegressor(effort="low"),
            {"column_types": [dict.fromkeys([0, 2, 3], "ignored"), None]},
        ),
    ],
)
def test_in_a_pipeline_a_search_and_a_pickle(model, grid):
    x, y = datasets.load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), model.set_params(random_state=0))
    ((name, values),) = grid.items()
    key = f"{type(model).__name__.lower()}__{name}"
    order = np.random.default_rng(0).permutation(150)
    search = GridSearchCV(pipeline, {key: values}, cv=2).fit(x[order], y[order])
    assert search.best_params_[key] == values[1]
    assert search.best_score_ > (0.85 if is_classifier(model) else 0.8)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(x), search.predict(x))


def test_groups_are_routed_to_a_table_model():
    x, y = datasets.load_iris(return_X_y=True)
    with config_context(enable_metadata_routing=True):
        model = TableClassifier(effort="low", cv=GroupKFold(2), random_state=0).set_fit_request(
            groups=True
        )
        scores = cross_val_score(
            model, x, y, cv=GroupKFold(2), params={"groups": np.arange(150) % 10}
        )
    assert scores.min() > 0.85
