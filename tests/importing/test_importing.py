"""Trained models of scikit-learn and PyTorch, brought in."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from torch import nn

import scarecrow as sc
from scarecrow import torch_modules as modules

X = np.random.default_rng(0).normal(size=(80, 4))
QUICK = {"hidden_layer_sizes": (6, 5), "tol": 1, "random_state": 0}


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize(
    "y", [X[:, 0] > 0, X.argmax(axis=1), 1 * (X > 0)], ids=["two", "four", "labels"]
)
def test_a_classifier(activation, y):
    mlp = MLPClassifier(activation=activation, **QUICK).fit(X, y)
    found = sc.from_sklearn(mlp).predict(X)
    assert_allclose(found, mlp.predict_proba(X)[:, -found.shape[1] :], atol=1e-6)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("scaler", [{}, {"with_mean": False}, {"with_std": False}])
def test_a_regressor_behind_a_scaler_trains_on(loss, scaler):
    x, y = pd.DataFrame(X * 2 + 1, columns=[*"abcd"]), abs(X[:, :2])
    pipeline = make_pipeline(StandardScaler(**scaler), MLPRegressor(loss=loss, **QUICK)).fit(x, y)
    net = sc.from_sklearn(pipeline)
    assert_allclose(net.predict(x), pipeline.predict(x), rtol=1e-5, atol=1e-6)
    before = net.evaluate(x, y)["loss"]
    sc.AdamTrainer(20, seed=0).train(net, x, y)
    assert net.evaluate(x, y)["loss"] < before
    with pytest.raises(ValueError, match="order"):
        net.predict(x.iloc[:, ::-1])


def test_what_is_no_perceptron():
    with pytest.raises(TypeError, match="Ridge is not"):
        sc.from_sklearn(Ridge())
    with pytest.raises(ValueError, match="PolynomialFeatures"):
        sc.from_sklearn(make_pipeline(PolynomialFeatures(), MLPRegressor(**QUICK)).fit(X, X[:, 0]))


def test_a_pytorch_model():
    torch.manual_seed(0)
    shared = nn.Tanh()
    model = nn.Sequential(
        nn.Flatten(),
        nn.BatchNorm1d(4),
        nn.Sequential(nn.Linear(4, 9), nn.BatchNorm1d(9), nn.PReLU(9), nn.Dropout(0.5), shared),
        nn.Linear(9, 9, bias=False).requires_grad_(False),
        nn.LayerNorm(9, eps=0.01, elementwise_affine=False),
        nn.Sequential(nn.LeakyReLU(0.3), nn.Identity(), nn.PReLU(), nn.ELU(2), shared),
        nn.Linear(9, 3),
        nn.Softmax(dim=1),
    ).double()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) / 3
        model(torch.tensor(X) * 2 + 1)  # moves the running statistics
        net = sc.from_torch(model)
        assert model.training
        assert_allclose(net.predict(X), model.eval()(torch.tensor(X)), atol=1e-5)
    (frozen,) = [
        layer for layer in net.layers if getattr(layer, "bias", 0) is None and layer.frozen
    ]
    sc.AdamTrainer(2).train(net, X, X[:, :3].argmax(axis=1))
    assert_array_equal(frozen.weights, model[3].weight.T.float())


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    module = nn.ReLU()
    module.register_forward_hook(lambda module, x, y: 2 * y)
    return module


@pytest.mark.parametrize(
    "module",
    [
        nn.Conv1d(1, 1, 1),
        nn.GELU("tanh"),
        nn.Softmax(0),
        nn.Softplus(2),
        nn.LogSoftmax(1),
        Doubled(2, 2),
        hooked(),
    ],
    ids=str,
)
def test_a_module_with_no_counterpart_is_named(module):
    with pytest.raises(ValueError, match=type(module).__name__):
        sc.from_torch(nn.Sequential(nn.Linear(2, 2), module))


def test_a_module_that_was_altered_anywhere_is_refused():
    def model():
        inner = modules.LearnedActivation(torch.ones(4), nn.ReLU())
        return nn.Sequential(nn.Linear(4, 4), nn.Identity(), modules.Residual(inner))

    for position in range(len(list(model().modules()))):
        altered, hooked = model(), model()
        list(altered.modules())[position].forward = torch.neg
        with pytest.raises(ValueError, match="forward"):
            sc.from_torch(altered)
        list(hooked.modules())[position].register_forward_hook(lambda *_: None)
        with pytest.raises(ValueError, match="hook"):
            sc.from_torch(hooked)

    class Doubling(nn.Sequential):
        def __call__(self, x):
            return 2 * super().__call__(x)

    with pytest.raises(ValueError, match="__call__"):
        sc.from_torch(Doubling(nn.Linear(4, 4)))
    with (
        nn.modules.module.register_module_forward_hook(lambda *_: None),
        pytest.raises(ValueError, match="hook"),
    ):
        sc.from_torch(model())
    restored = model()
    restored.forward = restored.forward
    assert sc.from_torch(restored).output_count == 4
