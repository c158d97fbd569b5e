"""Sparse inputs give what the same rows do when dense, in every call."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.model_selection import StratifiedKFold

import scarecrow as sc
from architectures import pick, random_inputs, random_network
from scarecrow.estimators import MLPClassifier

X = sparse.random(90, 40, 0.15, "csr", random_state=0)
Y = np.asarray(X[:, :20].sum(axis=1) > X[:, 20:].sum(axis=1)).astype(int).ravel()


def network(**options):
    return sc.mlp([40, 19, 2], output="softmax", seed=0, **options)


@pytest.mark.parametrize("seed", range(40))
def test_random_networks(seed, instruction_set):
    random = np.random.default_rng(seed)
    net = random_network(random, dropout=True)
    x = random_inputs(random, net)
    x *= random.random(x.shape) < pick(random, [0, 0.05, 0.3, 1])
    thin, y = sparse.csr_array(x), random.normal(size=(len(x), net.output_count))
    assert_array_equal(net.predict(thin), net.predict(x))
    assert net.evaluate(thin, y) == pytest.approx(net.evaluate(x, y), rel=1e-6)
    trace = net.forward(thin)
    assert_array_equal(net.backward(trace, y).inputs, net.backward(net.forward(x), y).inputs)

    batch_size, clip_norm = pick(random, [7, 64, "all"]), pick(random, [None, 0.1])
    trainer = sc.SGDTrainer(1, 0.003, batch_size=batch_size, clip_norm=clip_norm, l2=0.1, seed=0)
    twin = net.copy()
    for each, inputs in ((net, x), (twin, thin)):
        trainer.train(each, inputs, y)
        trainer.step(each, inputs, y)
    assert_allclose(twin.parameters, net.parameters, rtol=0, atol=2e-5)


def unsorted_with_repeats(csr):
    halves = sparse.hstack([csr / 2, csr / 2], "csr")
    return sparse.csr_matrix((halves.data, halves.indices % 40, halves.indptr), csr.shape)


def with_long_indexes(csr):
    csr = csr.copy()
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    return csr


@pytest.mark.parametrize(
    "form",
    [
        *(getattr(sparse, f"{name}_array") for name in ("csr", "csc", "coo", "lil", "dok", "bsr")),
        sparse.coo_matrix,
        unsorted_with_repeats,
        with_long_indexes,
        lambda x: x > 0.5,
        lambda x: (9 * x).astype(np.uint8),
        lambda x: (9 * x).astype(np.int64),
        lambda x: x.astype(np.float32),
    ],
)
@pytest.mark.parametrize("scaling", [None, "standard", "minmax"])
def test_every_format_and_type(form, scaling):
    thin = form(X)
    before, nets = pickle.dumps(thin), [network(scale_inputs=scaling) for _ in range(2)]
    for net, x in zip(nets, (thin, thin.toarray()), strict=True):
        sc.AdamTrainer(3, 0.01, seed=0).train(net, x, Y, validation=0.2)
    assert_allclose(nets[0].predict(thin), nets[1].predict(thin.toarray()), atol=1e-5)
    assert_array_equal(pickle.loads(before).tocsr().indices, thin.tocsr().indices)


def test_many_networks_and_their_splits():
    trainer, results = sc.AdamTrainer(4, 0.01, early_stopping=2, seed=0), []
    for x in (X, X.toarray()):
        jobs = [sc.Job(network(), trainer, validation_rows=slice(20 * n, 60)) for n in range(2)]
        sc.train_many(jobs, x, Y)
        folded = sc.cross_validate(network(), trainer, x, Y, cv=StratifiedKFold(3))
        found = sc.search(
            lambda rate: (network(), sc.SGDTrainer(2, rate, seed=0)), {"rate": [0, 1]}, x, Y, seed=0
        )
        models = sc.Ensemble(job.net for job in jobs), folded.ensemble, found.network
        results.append([folded.predictions, *(model.predict(x) for model in models)])
    assert_allclose(*results, atol=1e-5)
    thin, dense = sc.split(X.tocoo(), Y, seed=0), sc.split(X.toarray(), Y, seed=0)
    assert_array_equal(thin[1].toarray(), dense[1])


def test_oversampled_copies_stay_on_one_side():
    rows = np.tile(np.arange(200), 3)
    x = sparse.random(200, 5000, 0.004, "csr", random_state=0)
    *_, training, test = sc.split(x[rows], rows + 0.5, seed=0)
    assert set(training).isdisjoint(test)


def test_a_loss_function_and_a_mixed_validation_set():
    def loss(outputs, targets):
        return ((outputs - targets) ** 2).mean(), 2 * (outputs - targets) / outputs.size

    histories = [
        sc.SGDTrainer(2, 0.1, loss=loss, seed=0).train(
            sc.mlp([40, 1], seed=0), x, Y, validation=(held, Y)
        )
        for x, held in ((X, X.toarray()), (X.toarray(), X))
    ]
    assert histories[0]["val_loss"] == pytest.approx(histories[1]["val_loss"], rel=1e-5)


def test_scaling_that_a_callback_sets_is_used():
    def scale(net, _):
        net.scaling = {"inputs": (np.full(40, 0.3), np.full(40, 0.2))}

    nets = network(), network()
    for net, x in zip(nets, (X, X.toarray()), strict=True):
        sc.SGDTrainer(3, 0.1, seed=0).train(net, x, Y, validation=(x, Y), callbacks=scale)
    assert_allclose(nets[0].parameters, nets[1].parameters, atol=1e-6)


def test_resuming_needs_the_same_rows():
    trainer, net, whole = sc.AdamTrainer(4, seed=0), network(), network()
    trainer.train(whole, X, Y)
    trainer.train(net, X, Y, callbacks=lambda _, history: history.epochs == 2)
    with pytest.raises(ValueError, match="training data"):
        trainer.train(net, X[:, ::-1], Y, resume=True)
    trainer.train(net, X, Y, resume=True)
    assert_array_equal(net.parameters, whole.parameters)


def test_hashed_text_is_never_made_dense():
    texts = [f"{word} number {n}" for n in range(1000) for word in ("good", "bad")]
    x, y = HashingVectorizer().transform(texts), np.arange(2000) % 2
    net = sc.Sequential([sc.DenseLayer(2**20, 1, sparse=True), sc.SigmoidLayer()], seed=0)
    tracemalloc.start()
    sc.AdamTrainer(2, 0.1, seed=0).train(net, x, y)
    assert net.evaluate(x, y)["accuracy"] == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a dense batch alone would be 134 MB
    model = MLPClassifier(2, "tanh", learning_rate_init=0.1, random_state=0)
    assert model.partial_fit(x, y, classes=[0, 1]).score(x, y) > 0.9


def test_the_last_of_sixteen_million_columns_is_exact():
    net, last = sc.Sequential([sc.DenseLayer.uniform(0, 2**24, 1)]), 2**24 - 1
    weights = np.zeros((2**24, 1), np.float32)
    weights[-2:, 0] = 3, 5
    net.layers[0].weights = weights
    x = sparse.csr_array(([1.0, 1.0], [last - 1, last], [0, 1, 2]), (2, 2**24))
    assert net.predict(x).ravel().tolist() == [3, 5]
    for make in (lambda: sc.DenseLayer(2**24 + 1, 1), lambda: sc.EmbeddingLayer(1, 2**24 + 1)):
        with pytest.raises(ValueError, match="16,777,216"):
            make()


def broken(name, position, value):
    x = X.copy()
    getattr(x, name)[position] = value
    return x


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (broken("data", X.indptr[7], np.nan), f"NaN at row 7, column {X[7].indices[0]}"),
        (broken("indices", 5, 40), "outside its shape"),
        (broken("indices", 5, -1), "outside its shape"),
        (broken("indptr", -1, X.nnz + 1), "outside its shape"),
        (X[:, :39], "39 columns"),
        (X * 1j, "real numbers"),
    ],
)
def test_bad_matrices(x, message):
    for call in (network().predict, lambda x: sc.AdamTrainer(1).train(network(), x, Y)):
        with pytest.raises(ValueError, match=message):
            call(x)


def test_cuda_refuses_by_name(cuda):
    trainer, lazy = sc.AdamTrainer(1), sc.Sequential([sc.DenseLayer(40, 1, sparse=True)])
    with pytest.raises(ValueError, match="CUDA engine does not take sparse inputs"):
        network().predict(X, device=cuda)
    with pytest.raises(ValueError, match="CUDA engine does not take sparse inputs"):
        trainer.train(network(), X.toarray(), Y, validation=(X, Y), device=cuda)
    with pytest.raises(ValueError, match="sparse=True trains only on the CPU"):
        trainer.train(lazy, X.toarray(), Y, device=cuda)
    assert_allclose(lazy.predict(X.toarray(), device=cuda), lazy.predict(X), atol=1e-6)
