"""The pictures show the right numbers, for every kind of model and table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import inspection, metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import scarecrow as sc
from scarecrow.plot.drawing import class_colours

X = np.random.default_rng(0).normal(size=(400, 2))
TEX = r"$\nonsense$ \$ 5"


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()  # which is when TeX would be parsed


def test_curves(ax):
    trainer = sc.AdamTrainer(30, 0.1, early_stopping=30, seed=0)
    history = trainer.train(sc.mlp([2, 4, 1], seed=0), X, X[:, 0], validation=0.2)
    assert sc.plot.training_curves(history, "rmse", ax=ax) is ax
    training, validation, best = ax.lines
    assert_array_equal(training.get_xydata(), [*enumerate(history["rmse"], 1)])
    assert_array_equal(validation.get_ydata(), history["val_rmse"])
    assert best.get_xdata()[0] == history.best_epoch + 1


def test_axes_are_made_if_none_are_given():
    ax = sc.plot.predicted_against_actual([1, 2, 4], [[2], [2], [3]])
    assert sorted(ax.collections[0].get_offsets().tolist()) == [[1, 2], [2, 2], [4, 3]]
    pyplot.close(ax.figure)
    with pytest.raises(ValueError, match="3 values, and predicted 2"):
        sc.plot.predicted_against_actual([1, 2, 4], [1, 2])


@pytest.mark.parametrize("as_rows", [False, True])
def test_a_confusion_matrix(ax, random, as_rows):
    names, (actual, predicted) = np.array([TEX, "_b", "c"]), random.integers(3, size=(2, 50))
    if as_rows:
        sc.plot.confusion_matrix(actual, np.eye(3)[predicted] / 2 + 0.1, names, ax=ax)
    else:
        sc.plot.confusion_matrix(names[actual], names[predicted], ax=ax)
    counts = [int(text.get_text()) for text in ax.texts]
    assert counts == metrics.confusion_matrix(actual, predicted).ravel().tolist()
    assert ax.get_yticklabels()[0].get_text() == TEX.replace("$", r"\$")


@pytest.mark.parametrize("labels", [[1, 2, 3], ["a", "b", "c"]])
def test_probabilities_are_matched_to_labels(ax, labels):
    sc.plot.confusion_matrix(labels, np.eye(3) / 2 + 0.1, ax=ax)
    assert [int(text.get_text()) for text in ax.texts] == np.eye(3).ravel().tolist()
    with pytest.raises(ValueError, match="2 of the 3 classes"):
        sc.plot.confusion_matrix(labels[1:], np.eye(3)[1:], ax=ax)


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, pl.DataFrame])
def test_a_curve_is_the_models(ax, kind):
    x = X[:, :1] if kind is np.array else kind({TEX: X[:, 0]})
    sc.plot.fitted_curve(LinearRegression().fit(x, 3 * X[:, 0]), x, X[:, 1], label=TEX, ax=ax)
    across, up = ax.lines[0].get_xydata().T
    assert_allclose(up, 3 * across)
    assert (across[0], across[-1]) == (X[:, 0].min(), X[:, 0].max())
    with pytest.raises(ValueError, match="x has 2"):
        sc.plot.fitted_curve(None, X)


@pytest.mark.parametrize(
    ("outputs", "output", "loss"),
    [
        (None, None, None),
        (2, "softmax", None),
        (1, "sigmoid", None),
        (1, None, "binary_cross_entropy"),
    ],
)
def test_a_boundary_is_where_the_class_changes(ax, outputs, output, loss):
    y = X[:, 0] > 1
    if outputs:
        model = sc.mlp([2, outputs], output=output, seed=0)
        sc.AdamTrainer(200, 0.1, loss=loss, seed=0).train(model, X, y)
    else:
        model = LogisticRegression(C=100).fit(X, y)
    image = sc.plot.decision_boundary(model, X, y, ["_no", TEX], ax=ax).images[0]
    is_yes = (image.get_array()[50, :, :3] == class_colours(2)[1]).all(axis=1)
    assert np.linspace(*image.get_extent()[:2], 100)[is_yes.argmax()] == pytest.approx(1, abs=0.1)
    assert len(ax.get_legend().texts) == 2


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, pl.DataFrame])
def test_importance_agrees_with_scikit_learn(ax, kind):
    x = X if kind is np.array else kind({"a": X[:, 0], TEX: X[:, 1]})
    if kind is pd.DataFrame:
        x.index = x.index[::-1]
    y = X @ [3, 1] + np.random.default_rng(1).normal(size=400)
    model = LinearRegression().fit(x, y)
    sc.plot.permutation_importance(model, x, y, repeats=30, ax=ax)
    theirs = inspection.permutation_importance(
        LinearRegression().fit(X, y),
        X,
        y,
        scoring="neg_root_mean_squared_error",
        n_repeats=30,
        random_state=0,
    )
    assert_allclose(
        [bar.get_width() for bar in ax.patches], theirs.importances_mean[::-1], rtol=0.05
    )


@pytest.mark.parametrize("plot", ["fitted_curve", "decision_boundary", "permutation_importance"])
@pytest.mark.parametrize(
    ("x", "rows", "message"),
    [
        (X, 10, "but x has 400 rows"),
        (pd.DataFrame(X[:10]), 400, "but x has 10 rows"),
        ({"a": X[:10, 0]}, 400, "but x has 10 rows"),
        (X[:0], 0, "no rows"),
        (sparse.csr_array(X), 400, "toarray"),
    ],
)
def test_data_that_cannot_be_drawn_is_refused(plot, x, rows, message):
    with pytest.raises(ValueError, match=message):
        getattr(sc.plot, plot)(sc.mlp([2, 1]), x, np.zeros(rows))


def test_classes_that_cannot_be_drawn_are_refused():
    with pytest.raises(ValueError, match="3 names for 2 classes"):
        sc.plot.decision_boundary(sc.mlp([2, 2], output="softmax"), X, X[:, 0] > 0, [*"abc"])
    with pytest.raises(ValueError, match="actual has 0 rows"):
        sc.plot.confusion_matrix([], [])


@pytest.mark.slow
def test_in_a_notebook():
    from jupyter_client.manager import run_kernel

    cell = """
import scarecrow as sc
net = sc.mlp([1, 3, 1])
sc.SGDTrainer(7).train(net, [1], [1], callbacks=[sc.plot.LiveCurves(seconds=1000)])
net
"""
    messages = []
    with run_kernel() as kernel:
        kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    shown = {message["msg_type"]: message["content"] for message in messages}
    first, last = shown["display_data"], shown["update_display_data"]
    assert first["transient"] == last["transient"]
    assert last["data"]["text/plain"] == "7 epochs"
    assert first["data"]["image/png"] != last["data"]["image/png"]
    assert "DenseLayer(1, 3)</td>" in shown["execute_result"]["data"]["text/html"]
