"""MLPClassifier and MLPRegressor against scikit-learn's own."""

import pickle
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import scarecrow as sc
from scarecrow import estimators
from scarecrow.estimators import MLPClassifier, MLPRegressor
from scarecrow.model.network import state_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(130, 6)) * (RANDOM.random((130, 6)) < 0.7)
REAL = X[:, :3] + 0.3 * RANDOM.normal(size=(130, 3))
WEIGHTS = 5 * RANDOM.exponential(size=130)
TASKS = {
    "classes": ("MLPClassifier", np.array(["a", "b", "c"])[REAL.argmax(axis=1)], {}),
    "two classes": ("MLPClassifier", np.sign(REAL[:, 0]).astype(int), {}),
    "labels": ("MLPClassifier", 1 * (REAL > 0), {}),
    "number": ("MLPRegressor", REAL[:, 0], {}),
    "numbers": ("MLPRegressor", REAL, {}),
    "counts": ("MLPRegressor", RANDOM.poisson(np.exp(X[:, :2] / 2)), {"loss": "poisson"}),
}
CLASSES = TASKS["classes"][1]
SMALL = {"hidden_layer_sizes": (9, 7), "activation": "tanh", "random_state": 0, "max_iter": 12}


def twins(task, ours=None, **settings):
    name, y, own = TASKS[task]
    common = SMALL | {"shuffle": False, "batch_size": 50, "alpha": 0.5} | own | settings
    return (
        getattr(estimators, name)(**common, **ours or {}),
        getattr(neural_network, name)(**common),
        y,
    )


def assert_same(ours, theirs, tolerance=2e-5):
    public = {name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")}
    assert public == {name for name in vars(ours) if name.endswith("_")}
    for name in public:
        actual, expected = getattr(ours, name), getattr(theirs, name)
        if name in ("coefs_", "intercepts_"):
            assert [(each.shape, each.dtype) for each in actual] == [
                (each.shape, each.dtype) for each in expected
            ]
            actual, expected = (np.concatenate(each, axis=None) for each in (actual, expected))
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(actual, expected, err_msg=name)
    for method in (
        ("predict_proba", "predict_log_proba") if hasattr(theirs, "classes_") else ["predict"]
    ):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=10 * tolerance)
    if hasattr(theirs, "classes_"):
        assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_parameters_defaults_and_methods_are_scikit_learns(name):
    ours, theirs = getattr(estimators, name), getattr(neural_network, name)
    assert theirs().get_params().items() <= ours().get_params().items()
    assert {each for each in dir(theirs) if not each.startswith("_")} <= set(dir(ours))
    positional = ("poisson",) * (name == "MLPRegressor") + ((3, 4), "tanh")
    assert theirs(*positional).get_params().items() <= ours(*positional).get_params().items()
    assert not hasattr(ours(solver="lbfgs"), "partial_fit")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_loss_curve_of_each_task(task, weights, device):
    ours, theirs, y = twins(task, {"device": device}, learning_rate_init=0.01)
    assert_same(ours.fit(X, y, weights), theirs.fit(X, y, weights))


def test_the_loss_curve_of_a_network_too_large_for_one_block(cuda):
    ours, theirs, y = twins(
        "numbers", {"device": cuda}, hidden_layer_sizes=(130, 90), max_iter=3, epsilon=1e-3
    )
    assert_same(ours.fit(X, y, WEIGHTS), theirs.fit(X, y, WEIGHTS))


@pytest.mark.parametrize(
    "settings",
    [
        {"activation": "relu"},
        {"activation": "logistic"},
        {"activation": "identity"},
        {"hidden_layer_sizes": 5},
        {"hidden_layer_sizes": ()},
        {"epsilon": 0.01, "beta_1": 0.5, "beta_2": 0.9},
        {"shuffle": True, "batch_size": "auto"},
        {"tol": 0.01, "n_iter_no_change": 3},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False, "momentum": 1.0},
        {"solver": "sgd", "momentum": 0},
        {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.1, "power_t": 0.3},
        {
            "solver": "sgd",
            "learning_rate": "adaptive",
            "learning_rate_init": 0.05,
            "tol": 0.02,
            "n_iter_no_change": 2,
            "max_iter": 99,
        },
        {
            "early_stopping": True,
            "validation_fraction": 0.3,
            "learning_rate_init": 0.02,
            "n_iter_no_change": 3,
            "max_iter": 60,
            "tol": 0.01,
        },
    ],
    ids=str,
)
@pytest.mark.parametrize("task", ["two classes", "labels", "numbers"])
def test_each_setting(task, settings):
    ours, theirs, y = twins(task, **settings)
    assert_same(ours.fit(X, y, WEIGHTS), theirs.fit(X, y, WEIGHTS))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_lbfgs_takes_scikit_learns_steps(task, form):
    ours, theirs, y = twins(task, solver="lbfgs", max_iter=6)
    with pytest.warns(ConvergenceWarning, match="failed to converge"):
        ours.fit(form(X), y, WEIGHTS)
    assert_same(ours, theirs.fit(X, y, WEIGHTS), 2e-4)


@pytest.mark.filterwarnings("ignore:scipy.optimize:DeprecationWarning")  # from scikit-learn 1.7
@pytest.mark.filterwarnings("error")
def test_lbfgs_converges_without_complaint(device):
    ours, theirs, y = twins(
        "number", {"device": device}, solver="lbfgs", max_iter=5000, alpha=5, tol=0
    )
    assert ours.fit(X, y).loss_ == pytest.approx(theirs.fit(X, y).loss_, rel=2e-3)


def test_lbfgs_turns_back_from_an_overflow():
    model = MLPRegressor("poisson", (), solver="lbfgs", random_state=0, max_iter=1, warm_start=True)
    x, y = 300 * X[:, :1], np.exp(X[:, 0] + 2)
    model.fit(x / 300, y).coefs_[0][:] = 0
    assert model.set_params(max_iter=200).fit(x, y).score(x, y) > 0.99


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit_after_fit_and_after_unpickling(solver):
    ours, theirs, y = twins(
        "classes", solver=solver, learning_rate="invscaling", learning_rate_init=0.05, max_iter=2
    )
    for model in (ours, theirs):
        model.fit(X, y).partial_fit(X[:60], y[:60])
    ours = pickle.loads(pickle.dumps(ours))
    for model in (ours, theirs):
        model.partial_fit(X[y != "b"], y[y != "b"])
    assert len(ours.loss_curve_) == 4
    assert_same(ours, theirs)


def test_partial_fit_from_the_start():
    ours, theirs, y = twins("classes")
    with pytest.raises(ValueError, match="needs classes="):
        ours.partial_fit(X, y)
    for model in (ours, theirs):
        model.partial_fit(X[y != "b"], y[y != "b"], classes=["c", "b", "a"]).partial_fit(X, y)
    with pytest.raises(ValueError, match="has 'z', but the classes"):
        ours.partial_fit(X[:1], ["z"])
    assert_same(ours, theirs)


def test_each_warm_start_trains_its_full_budget():
    ours, theirs, y = twins("classes", warm_start=True, max_iter=3)
    assert_same(ours.fit(X, y).fit(X, y), theirs.fit(X, y).fit(X, y))
    stalled = MLPClassifier(warm_start=True, max_iter=3, tol=9, n_iter_no_change=3)
    assert len(stalled.fit(X, y).fit(X, y).fit(X, y).loss_curve_) == 9
    with pytest.raises(ValueError, match="must have the classes"):
        ours.fit(X[y != "b"], y[y != "b"])
    with pytest.raises(ValueError, match="cannot go on"):
        ours.set_params(hidden_layer_sizes=4).fit(X, y)


def test_a_warm_start_may_change_solver_and_stopping():
    model = MLPClassifier(**SMALL, solver="lbfgs", warm_start=True).fit(X, CLASSES)
    model.set_params(solver="sgd").fit(X, CLASSES).set_params(early_stopping=True).fit(X, CLASSES)
    assert len(model.loss_curve_) == 12 + len(model.validation_scores_)
    assert model.loss_curve_[0] < 0.6


@pytest.mark.parametrize(
    "hold",
    [
        lambda model: partial(model.coefs_[0].fill, 0),
        lambda model: partial(model.coefs_[0][:, ::-1].T.fill, 0),
        lambda model: partial(model.coefs_.__setitem__, 0, 0 * model.coefs_[0]),
        lambda model: lambda: model.coefs_[0].fill(0),
    ],
    ids=["an array", "a view", "the list", "nothing"],
)
def test_weights_that_were_taken_before_a_prediction_can_be_edited_after_it(hold):
    model = MLPRegressor(**SMALL).fit(X, X[:, 0])
    edit = hold(model)
    for _ in range(2):
        assert np.ptp(model.predict(X)) > 0
    edit()
    assert np.ptp(model.predict(X)) == 0


def test_weights_are_copied_only_while_they_could_have_been_edited():
    model = pickle.loads(pickle.dumps(MLPRegressor(**SMALL).fit(X, X[:, 0])))
    assert model.coefs_[0].ndim == 2
    model.predict(X)
    revision = state_of(model._network()).engine.revision
    model.predict(X)
    assert state_of(model._network()).engine.revision == revision


def test_edited_weights_count():
    ours, theirs, y = twins("number", warm_start=True)
    for model in (ours, theirs):
        model.fit(X, y).coefs_[0][:3] = 0
        model.intercepts_ = [2 * each for each in model.intercepts_]
    assert_same(ours, theirs)
    assert_same(ours.fit(X, y), theirs.fit(X, y))


@pytest.mark.parametrize("task", ["classes", "counts"])
def test_sparse_rows_give_what_dense_ones_do(task):
    name, y, own = TASKS[task]
    settings = SMALL | own | {"batch_size": 20, "dropout": 0.2, "max_iter": 4}
    dense, thin = (
        getattr(estimators, name)(**settings).fit(form(X), y, WEIGHTS)
        for form in (np.asarray, sparse.coo_matrix)
    )
    assert_allclose(thin.loss_curve_, dense.loss_curve_, rtol=1e-12)
    assert_array_equal(thin.coefs_[0], dense.coefs_[0])
    assert_array_equal(thin.predict(sparse.csr_array(X)), dense.predict(X))


def test_shuffled_batches_are_each_divided_by_their_own_weight():
    # Every row has the same gradient, so every step is the same whatever the batch's weight.
    model = MLPRegressor(
        hidden_layer_sizes=(), solver="sgd", alpha=0, batch_size=7, max_iter=3, random_state=0
    )
    x, y = np.ones((130, 1)), np.full(130, 3)
    assert_allclose(model.fit(x, y, WEIGHTS**3).loss_curve_, model.fit(x, y).loss_curve_, rtol=1e-5)


def test_batches_of_no_weight_are_harmless():
    weights = 1.0 * (np.arange(130) >= 100)
    model = MLPClassifier(**SMALL, batch_size=10, shuffle=False).fit(X, CLASSES, weights)
    assert np.isfinite(model.loss_curve_).all()


def test_sparse_labels_come_back_sparse():
    ours, theirs, y = twins("labels")
    said, expected = (model.fit(X, sparse.csr_array(y)).predict(X) for model in (ours, theirs))
    assert_array_equal(said.toarray(), expected.toarray())


def test_weights_and_predictions_have_the_inputs_type():
    for dtype in (np.float32, np.float64):
        model = MLPRegressor(**SMALL).fit(X.astype(dtype), REAL)
        assert {each.dtype for each in (*model.coefs_, model.predict(X.astype(dtype)))} == {
            np.dtype(dtype)
        }


def test_class_weights_are_sample_weights():
    ours, theirs, y = twins("classes", {"class_weight": {"a": 3, "c": 0.5}})
    assert_same(
        ours.fit(X, y, WEIGHTS),
        theirs.fit(X, y, WEIGHTS * np.select([y == "a", y == "c"], [3, 0.5], 1)),
    )
    labels, counts = np.unique(y, return_counts=True)
    balanced = (len(y) / 3 / counts)[np.searchsorted(labels, y)]
    assert_same(ours.set_params(class_weight="balanced").fit(X, y), theirs.fit(X, y, balanced))


def test_a_validation_set_of_ones_own_picks_the_weights():
    model = MLPRegressor(**SMALL | {"max_iter": 200}, early_stopping=True, learning_rate_init=0.02)
    held = X[:40], -REAL[:40, 0], WEIGHTS[:40]
    model.fit(X, REAL[:, 0], X_val=held[0], y_val=held[1], sample_weight_val=held[2])
    assert model.t_ == 130 * model.n_iter_ < 130 * 30
    assert model.score(*held) == pytest.approx(max(model.validation_scores_))
    with pytest.raises(ValueError, match="needs early_stopping=True"):
        MLPRegressor().fit(X, REAL, X_val=X, y_val=REAL)


@pytest.mark.parametrize(
    ("loss", "share"),
    [("absolute_error", 0.5), (sc.HuberLoss(0.01), 0.5), (sc.QuantileLoss(0.9), 0.9)],
)
def test_further_losses_find_their_quantile(loss, share, random):
    x, y = np.zeros((1000, 1)), random.exponential(size=1000)
    model = MLPRegressor(loss, (), learning_rate_init=0.01, tol=0, random_state=0).fit(x, y)
    assert (y < model.predict(x)).mean() == pytest.approx(share, abs=0.02)


def test_further_activations_and_smoothing():
    model = MLPClassifier(
        (5,), "silu", label_smoothing=0.3, learning_rate_init=0.05, random_state=0
    )
    x = np.sign(X[:, :1] - 0.1)
    hidden = x @ model.fit(x, x[:, 0]).coefs_[0] + model.intercepts_[0]
    logits = hidden / (1 + np.exp(-hidden)) @ model.coefs_[1] + model.intercepts_[1]
    assert_allclose(model.predict_proba(x)[:, 1:], 1 / (1 + np.exp(-logits)), atol=1e-6)
    assert_allclose(model.predict_proba(x).max(axis=1), 0.85, atol=0.03)


def test_each_partial_fit_drops_other_units():
    model = MLPRegressor(dropout=0.5, learning_rate_init=1e-30, random_state=0)
    assert len({model.partial_fit(X, REAL).loss_ for _ in range(3)}) == 3


def test_threads_change_no_bits():
    x, y = datasets.load_digits(return_X_y=True)
    curves = [
        MLPClassifier(max_iter=3, random_state=0, n_jobs=jobs).fit(x, y).loss_curve_
        for jobs in (1, 2, -1)
    ]
    assert curves[0] == curves[1] == curves[2]


def test_divergence_is_an_error_that_leaves_finite_weights(device):
    model = MLPRegressor(solver="sgd", learning_rate_init=1e3, device=device)
    with pytest.raises(sc.DivergenceError, match="learning_rate_init"):
        model.fit(X, 1e3 * REAL)
    assert all(np.isfinite(each).all() for each in model.coefs_)


def test_ctrl_c_propagates_and_keeps_what_was_learned(monkeypatch):
    def interrupt(text):
        if text.startswith("Iteration 3,"):
            raise KeyboardInterrupt

    model = MLPRegressor(random_state=0, verbose=True)
    monkeypatch.setattr("builtins.print", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, REAL)
    assert_array_equal(
        model.predict(X), MLPRegressor(random_state=0, max_iter=3).fit(X, REAL).predict(X)
    )


def test_only_a_fit_that_runs_out_warns():
    with pytest.warns(ConvergenceWarning, match=r"Maximum iterations \(2\)") as caught:
        MLPRegressor(max_iter=2).fit(X, REAL)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        MLPRegressor(tol=1).fit(X, REAL).partial_fit(X, REAL)


@pytest.mark.parametrize(
    "load", [datasets.load_iris, datasets.load_digits, datasets.load_breast_cancer]
)
def test_as_accurate_by_default(load):
    x, y = load(return_X_y=True)
    x = scale(x)
    ours, theirs = (
        kind(random_state=0).fit(x[::2], y[::2]).score(x[1::2], y[1::2])
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert ours == pytest.approx(theirs, abs=0.008)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden_layer_sizes": (3, 0)}, "hidden_layer_sizes must be at least 1"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "past the limit"),
        ({"activation": "softmax"}, "activation must be one of"),
        ({"batch_size": "all"}, "batch_size"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"n_jobs": 0}, "n_jobs cannot be 0"),
        ({"solver": "lbfgs", "dropout": 0.1}, "dropout needs"),
        ({"class_weight": {"z": 1}}, "class_weight names 'z'"),
        ({"early_stopping": True, "validation_fraction": 0.001}, "too small"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**settings).fit(X, CLASSES)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda x: x.astype(np.int64)])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_columns_that_float32_would_erase_are_refused(form, method):
    small = np.arange(50.0)
    x = np.column_stack([small, small + 1.7e9])
    with pytest.raises(ValueError, match=r"Column 1 of X.*StandardScaler"):
        getattr(MLPRegressor(), method)(form(x), small)
    with pytest.raises(ValueError, match=r"Column 1 of X.*StandardScaler"):
        MLPClassifier().fit(form(x), small > 9)
    with pytest.raises(ValueError, match=r"Column 0 of y.*TransformedTargetRegressor"):
        getattr(MLPRegressor(), method)(form(x[:, :1]), x[:, 1])
