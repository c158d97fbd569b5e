"""Data in any ordinary form gives the same result, and bad data a clear error."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import scarecrow as sc


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def locked(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "list": lambda array: array.tolist(),
    "float64": lambda array: array.astype(np.float64),
    "float16": lambda array: array.astype(np.float16),
    "longdouble": lambda array: array.astype(np.longdouble),
    "int64": lambda array: array.astype(np.int64),
    "uint8": lambda array: array.astype(np.uint8),
    "object": lambda array: array.astype(object),
    "spaced rows": lambda array: np.repeat(array, 2, axis=0)[::2],
    "spaced columns": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed rows": lambda array: array[::-1].copy()[::-1],
    "reversed columns": lambda array: array[..., ::-1].copy()[..., ::-1],
    "fortran": np.asfortranarray,
    "big-endian": lambda array: array.astype(">f4"),
    "unaligned": unaligned,
    "read-only": locked,
    "masked": np.ma.array,
    "data frame": pd.DataFrame,
    "nullable data frame": lambda array: pd.DataFrame(array).astype("Int64"),
}


def outcome(x, y, weights, scaling):
    net = sc.mlp([21, 9, 3], output="softmax", seed=0, scale_inputs=scaling)
    trainer = sc.AdamTrainer(2, seed=0)
    history = trainer.train(net, x, y, validation=0.2, sample_weight=weights)
    loss = trainer.step(net, x, y, sample_weight=weights)
    return history, loss, net.evaluate(x, y), net.predict(x).tobytes()


@pytest.mark.parametrize("scaling", [None, "standard"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits_and_is_not_written(form, scaling, random, instruction_set):
    plain = [random.integers(3, size=shape).astype(np.float32) for shape in [(70, 21), 70, 70]]
    given = [FORMS[form](array.copy()) for array in plain]
    assert outcome(*given, scaling) == outcome(*plain, scaling)
    for array, original in zip(given, plain, strict=True):
        assert_array_equal(np.asarray(array, float).reshape(original.shape), original)


def test_broadcast_arrays(random):
    views = [
        np.broadcast_to(random.random(21), (70, 21)),
        np.broadcast_to(1, 70),
        np.broadcast_to(2.0, 70),
    ]
    assert outcome(*views, None) == outcome(*(view.copy() for view in views), None)


def test_flat_and_column_targets_agree(random):
    x, y = random.normal(size=(50, 3)), random.normal(size=50)
    flat, column = (
        sc.AdamTrainer(3, seed=0).train(sc.mlp([3, 1], seed=0), x, t) for t in (y, y[:, None])
    )
    assert flat == column


def with_cell(array, position, value):
    array = array.astype(type(value) if isinstance(value, float) else object)
    array[position] = value
    return array


X, Y = np.ones((6, 4)), np.arange(6) % 3
BAD_DATA = [
    (with_cell(X, (4, 2), np.nan), Y, "inputs has NaN at row 4, column 2"),
    (with_cell(X, (5, 3), -np.inf).astype(np.float32), Y, "inputs has -inf at row 5, column 3"),
    (with_cell(X, (1, 0), 1e39), Y, "1e.39 at row 1, column 0.*too large for float32"),
    (with_cell(X, (2, 1), None), Y, "NaN at row 2, column 1"),
    (with_cell(X, (2, 1), pd.NA), Y, "<NA> at row 2, column 1"),
    (with_cell(X, (3, 1), "male"), Y, "'male' at row 3, column 1.*one_hot"),
    (np.ma.masked_equal(with_cell(X, (3, 0), 9.0), 9), Y, "NaN at row 3, column 0"),
    (X + 1j, Y, "complex"),
    (X, scipy.sparse.csr_array(np.c_[Y]), "sparse"),
    ([[1, 2, 3, 4], [1, 2]], [0, 1], "not all of one length"),
    (X[:, :3], Y, "3 columns, but the first layer takes 4"),
    (X.T, Y, "swapped"),
    (X.ravel(), Y, r"flat.*\[rows, 4\]"),
    (X.reshape(6, 2, 2), Y, r"shape \(6, 2, 2\)"),
    (X[:0], Y[:0], "no rows"),
    (X, Y[:5], "5 rows, but there are 6"),
    (X, None, "no targets|targets is None"),
    (X, with_cell(Y, 2, 3.0), "targets has 3 at row 2.*0 to 2"),
    (X, Y - 1, "targets has -1 at row 0"),
    (X, with_cell(Y, 2, 1.5), "targets has 1.5 at row 2"),
    (X, with_cell(Y, 2, np.nan), "targets has NaN at row 2"),
    (X, np.eye(2)[Y % 2], "2 columns, but the last layer has 3 outputs. Pass one class index"),
    (X, np.ones((6, 3)), "Row 0 of .*targets sums to 3"),
]


@pytest.mark.parametrize(("x", "y", "message"), BAD_DATA, ids=[case[2] for case in BAD_DATA])
def test_bad_data_is_named_before_any_weight_changes(x, y, message, classifier):
    before, trainer = classifier.parameters, sc.AdamTrainer(1)
    for call in (
        lambda: trainer.train(classifier, x, y),
        lambda: trainer.train(classifier, X, Y, validation=(x, y)),
        lambda: trainer.step(classifier, x, y),
        lambda: classifier.evaluate(x, y),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    if y is Y:
        with pytest.raises(ValueError, match=message):
            classifier.predict(x)
    assert_array_equal(classifier.parameters, before)


@pytest.mark.parametrize(
    ("network", "loss", "y", "message"),
    [
        ({"widths": [4, 3]}, None, Y, "1 column, but the last layer has 3 outputs"),
        ({"widths": [4, 1], "output": "sigmoid"}, None, Y, "has 2 at row 2.*from 0 to 1"),
        ({"widths": [4, 1]}, "poisson", -Y, "must not be negative"),
        ({"widths": [4, 1], "output": "softmax"}, None, Y, "an output for each class"),
        (
            {"widths": [4, 3], "output": "sigmoid"},
            "cross_entropy",
            Y,
            "softmax or linear, not sigmoid",
        ),
        (
            {"widths": [4, 3], "output": "softmax", "scale_targets": "minmax"},
            None,
            Y,
            "scale_targets",
        ),
        ({"widths": [4, 3]}, sc.QuantileLoss([0.1, 0.9]), Y, "2 quantiles.*3 outputs"),
    ],
)
def test_targets_and_losses_that_do_not_fit(network, loss, y, message):
    trainer = sc.SGDTrainer(1, loss=loss)
    for call in (trainer.train, trainer.step):
        with pytest.raises(ValueError, match=message):
            call(sc.mlp(**network), X, y)


def test_a_list_refuses_surplus_rows():
    with pytest.raises(ValueError, match="3 rows, but there are 4"):
        sc.SGDTrainer(1).train([sc.DenseLayer(2, 1)], [0, 0, 0, 1, 1, 0, 1, 1], [0, 1, 1])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"sample_weight": -np.ones(6)}, "must not be negative"),
        ({"sample_weight": np.zeros(6)}, "all zero"),
        ({"sample_weight": np.ones(5)}, r"shape \(6,\)"),
        ({"class_weight": {3: 1.0}}, "class 3, but the classes are 0 to 2"),
        ({"class_weight": [1, 2]}, "list of 3 weights"),
    ],
)
def test_bad_weights(weights, message, classifier):
    with pytest.raises(ValueError, match=message):
        sc.SGDTrainer(1).train(classifier, X, Y, **weights)


@pytest.mark.slow
def test_a_memory_map_of_over_two_billion_cells(tmp_path):
    rows, columns = 2**21 + 5, 1024
    x = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(rows, columns))
    x[-1] = 1
    net = sc.Sequential([sc.DenseLayer.uniform(1, columns, 1)])
    predictions = net.predict(x)
    assert (predictions[-1, 0], predictions[:-1].max()) == (columns + 1, 1)
    # Only the last row has an error, so only reading it rightly can move the weights.
    sc.SGDTrainer(1, 2**-11, batch_size="all", loss="sum_squared").train(net, x, np.ones(rows))
    assert not net.parameters.any()


def test_columns_in_another_order_are_refused(blobs, tmp_path):
    x, y = pd.DataFrame(blobs[0], columns=list("abcd")), blobs[1]
    swapped, trainer = x[list("bacd")], sc.SGDTrainer(1)
    net, other = (sc.mlp([4, 3], output="softmax") for _ in "ab")
    with pytest.raises(ValueError, match="validation inputs has its columns in another order"):
        trainer.train(net, x, y, validation=(swapped, y))
    trainer.train(net, x, y)
    sc.train_many([sc.Job(other, trainer)], x, y)
    net.save(tmp_path / "model")
    for call in (
        lambda: sc.load(tmp_path / "model").predict(swapped),
        lambda: other.evaluate(swapped, y),
        lambda: sc.Ensemble([net]).predict(swapped),
        lambda: trainer.step(net, swapped, y),
        lambda: sc.train_many([sc.Job(net, trainer)], swapped, y),
    ):
        with pytest.raises(ValueError, match=r"another order.*\['a', 'b', 'c', 'd'\]"):
            call()
    assert_array_equal(net.predict(x), net.predict(blobs[0]))


@pytest.mark.parametrize("how", ["train", "step"])
def test_names_that_show_other_inputs_are_refused(how, blobs):
    x, y = pd.DataFrame(blobs[0], columns=list("abcd")), blobs[1]
    net, other = (sc.mlp([4, 3], output="softmax") for _ in "ab")
    getattr(sc.SGDTrainer(1), how)(net, x, y)
    backwards = x[list("dcba")]
    for wrong, message in (
        (x.reset_index().iloc[:, :4], "lacks 'd'"),
        (x.rename(columns={"b": "label"}), "lacks 'b'"),
        (x.assign(e=0), "more columns"),
        (backwards.iloc[0], "another order"),
        ([backwards.iloc[0], backwards.iloc[1]], "another order"),
        (next(backwards.itertuples(index=False)), "another order"),
    ):
        with pytest.raises(ValueError, match=message):
            net.predict(wrong)
    for right in (x.iloc[0], pd.DataFrame(blobs[0][:1]), list(x[:1].itertuples(index=False))):
        assert_array_equal(net.predict(right), net.predict(blobs[0][0]))
    sc.SGDTrainer(1).train(other, backwards, y)
    with pytest.raises(ValueError, match="another order"):
        sc.Ensemble([net, other]).predict(x)
