"""Batch normalisation and Jacobians on random architectures, against float64 NumPy."""

import pickle

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import reference
import scarecrow as sc
from architectures import random_inputs, random_network, random_table_network, with_batch_norm
from reference import assert_close


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_outputs_and_gradients(seed, training, instruction_set, monkeypatch):
    random = np.random.default_rng(seed)
    net = with_batch_norm(random, random_network(random))
    x, twin = random_inputs(random, net), reference.Network(net)
    assert_close(net.predict(x), twin.forward(x.astype(float)), 1e-4)
    monkeypatch.setattr(reference.BatchNorm, "training", training)
    trace, delta = net.forward(x, training=training), random.normal(size=(len(x), net.output_count))
    assert_close(trace.output, twin.forward(x.astype(float)), 1e-4)
    gradients = net.backward(trace, delta)
    assert_close(gradients.inputs, twin.backward(delta), 1e-3)
    assert_close(gradients.parameters, reference.flat(twin.gradients), 1e-3)


def normalised(width=64, **settings):
    layers = [
        sc.DenseLayer(20, width),
        sc.BatchNormLayer(),
        sc.RectifiedLayer(),
        sc.DropoutLayer(0.1),
    ]
    layers += [sc.DenseLayer(width, width, bias=False), sc.BatchNormLayer(), sc.GELULayer()]
    return sc.Sequential([*layers, sc.DenseLayer(width, 2)], seed=0, **settings)


X = np.random.default_rng(0).normal(3, 2, (1401, 20)).astype(np.float32)
Y = np.c_[X[:, 0] * X[:, 1], np.sin(X[:, 2])]


def squared(outputs, targets):
    return ((outputs - targets) ** 2).mean(), 2 * (outputs - targets) / outputs.size


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batch_size": 700},
        {"precision": "bfloat16"},
        {"loss": squared},
        {"early_stopping": 9, "ema": 0.5},
    ],
    ids=str,
)
def test_the_same_bits_on_any_threads_and_after_a_resume_with_a_last_batch_of_one(
    settings, tmp_path
):
    trainer = sc.AdamTrainer(3, 0.01, seed=0, **{"batch_size": 200} | settings)
    nets = [normalised(128) for _ in range(3)]
    for net, threads in zip(nets, (1, 2, 5), strict=True):
        history = trainer.train(
            net, X, Y, threads=threads, callbacks=sc.Checkpoint(tmp_path / "net", every=2)
        )
    trainer.train(resumed := sc.load(tmp_path / "net"), X, Y, resume=True)
    assert history["loss"][-1] < 0.8 * history["loss"][0]
    for net in (*nets[1:], resumed, pickle.loads(pickle.dumps(resumed))):
        assert_array_equal(net.parameters, nets[0].parameters)
        assert_array_equal(net.layers[5].running_variance, nets[0].layers[5].running_variance)


def test_every_way_to_take_a_step_moves_the_statistics_alike():
    nets, x, y = [normalised() for _ in range(3)], X[:600], Y[:600]
    trainer = sc.SGDTrainer(rate=0.01, seed=1)
    before = nets[0].predict(x)
    trainer.step(nets[0], x, y)
    sc.SGDTrainer(rate=0.01, seed=1, loss=squared).step(nets[1], x, y)
    trace = nets[2].forward(x, training=True, seed=1)
    trainer.update(nets[2], nets[2].backward(trace, squared(trace.output, y)[1]))
    assert abs(nets[0].predict(x) - before).max() > 0.1
    for net in nets[1:]:
        assert_allclose(net.predict(x), nets[0].predict(x), atol=1e-4)


def test_early_stopping_and_divergence_bring_back_the_statistics_too():
    net, seen = normalised(), []
    trainer = sc.AdamTrainer(30, 0.3, early_stopping=3, seed=0)
    history = trainer.train(
        net, X, Y, validation=(X, -Y), callbacks=lambda net, _: seen.append(net.predict(X))
    )
    assert history.best_epoch < history.epochs - 1
    assert_array_equal(net.predict(X), seen[history.best_epoch])
    with pytest.raises(sc.DivergenceError):
        sc.SGDTrainer(1, 1e9).train(net, X, Y)
    assert_array_equal(net.predict(X), seen[history.best_epoch])


def test_exports_and_int8_fold_it_away_and_pytorch_keeps_it_trainable(tmp_path):
    net = normalised(scale_inputs="standard")
    sc.AdamTrainer(3, 0.01, seed=0).train(net, X, Y)
    sc.export.to_onnx(net, tmp_path / "net.onnx")
    kinds = [node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node]
    assert kinds[kinds.index("Gemm") :][:3] == ["Gemm", "Relu", "Gemm"]
    small = sc.quantize(net, X)
    assert not any(isinstance(each, sc.BatchNormLayer) for each in small.layers)
    assert abs(small.predict(X) - net.predict(X)).mean() < 0.03 * net.predict(X).std()
    module = sc.export.to_torch(net)
    assert isinstance(module[2], nn.BatchNorm1d)
    assert_allclose(module(torch.tensor(X)).detach(), net.predict(X), atol=1e-4)
    again = sc.from_torch(module)
    assert_array_equal(again.predict(X), net.predict(X))
    assert (type(again.layers[1]), again.layers[1].frozen) == (sc.BatchNormLayer, False)


def test_cuda_predicts_with_it_and_refuses_to_train_it_by_name(cuda, random):
    net = with_batch_norm(random, sc.mlp([20, 9, 2], seed=0))
    assert_close(net.predict(X[:40], device=cuda), net.predict(X[:40]))
    with pytest.raises(ValueError, match="BatchNormLayer trains only on the CPU"):
        sc.AdamTrainer(1).train(net, X, Y, device=cuda)
    with pytest.raises(ValueError, match="SOAP trains only on the CPU"):
        sc.SOAPTrainer(1).train(sc.mlp([20, 2]), X, Y, device=cuda)


@pytest.mark.parametrize("seed", range(12))
def test_the_jacobian(seed, instruction_set):
    random = np.random.default_rng(seed)
    if seed % 3 == 2:
        net, x = random_table_network(random, True)
    else:
        net = random_network(random, sc.SoftmaxLayer if seed % 2 else None, dropout=True)
        net = with_batch_norm(random, net) if seed % 3 else net
        x = random_inputs(random, net)
    x, twin = x[:130], reference.Network(net)
    twin.forward(x.astype(float))
    expected = [twin.backward(np.tile(one, (len(x), 1))) for one in np.eye(net.output_count)]
    assert_close(net.jacobian(x), np.stack(expected, axis=1), 2e-4)


def test_the_jacobian_is_in_the_datas_units_and_has_the_same_bits_on_any_threads():
    net = sc.mlp(
        [20, 64, 2], activation="tanh", scale_inputs="standard", scale_targets="standard", seed=0
    )
    net.fit_scaling(x := X.astype(float) * 1000, Y / 100)
    module = sc.export.to_torch(net).double()
    expected = torch.func.vmap(torch.func.jacrev(module))(torch.tensor(x)).detach()
    assert_allclose(found := net.jacobian(x, threads=1), expected, atol=1e-5 * expected.abs().max())
    assert_array_equal(net.jacobian(x, threads=3), found)
