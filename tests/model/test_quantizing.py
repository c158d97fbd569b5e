"""Networks in int8: their arithmetic against NumPy's integers, their accuracy, and their files."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

import scarecrow as sc
from architectures import pick, random_inputs, random_network, random_table_network
from scarecrow.layers.quantized import Quantization


def relative_error(small, net, x):
    exact = net.predict(x)
    return np.linalg.norm(small.predict(x) - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("seed", range(20))
def test_a_layer_is_its_formula(seed, instruction_set):
    random = np.random.default_rng(seed)
    inputs, neurons = (pick(random, [1, 3, 16, 17, 30, 47, 64, 145]) for _ in range(2))
    # The extreme weights and inputs are those whose sums of two products could saturate.
    weights = random.choice([-127, 127, *range(-127, 128, 50)], (inputs, neurons)).astype(np.int8)
    scales, bias = random.uniform(0.1, 1, (2, neurons)).astype(np.float32)
    factors, zero_points = 2.0 ** random.integers(5, 9, inputs), random.integers(-9, 99, inputs)
    layer = sc.QuantizedDenseLayer(inputs, neurons)
    net = sc.Sequential([layer._fill(Quantization(weights, scales, bias, factors, zero_points))])
    x = random.standard_normal((101, inputs), np.float32)
    whole = (np.round(x * factors) + zero_points).clip(0, 127).astype(np.int64)
    assert_allclose(net.predict(x), whole @ weights * scales + bias, rtol=2e-7)
    for size in (1, 2, 5, 9, 50):
        assert_array_equal(net.predict(x[:size]), net.predict(x)[:size])


@pytest.mark.parametrize("seed", range(30))
def test_random_networks_stay_close(seed, instruction_set):
    random = np.random.default_rng(seed)
    net, x = random_table_network(random, True, 300)
    if seed % 3:
        net = random_network(random, dropout=True)
        x = random_inputs(random, net, 300)
    small = sc.quantize(net, x)
    assert relative_error(small, net, x) < 0.08
    assert_array_equal(small.forward(x).output, small.predict(x, threads=3))


def test_digits_keep_their_accuracy_and_everything_is_saved(tmp_path):
    x, y = load_digits(return_X_y=True, as_frame=True)
    x_train, x_test, y_train, y_test = sc.split(x, y, 0.4, seed=0)
    net = sc.mlp([64, 256, 128, 10], output="softmax", scale_inputs="minmax", seed=0)
    sc.AdamTrainer(15, seed=0).train(net, x_train, y_train)
    small = sc.quantize(net, x_train[:200])
    assert small.evaluate(x_test, y_test) == pytest.approx(net.evaluate(x_test, y_test), abs=0.005)
    assert [type(each).__name__[:5] for each in small.layers[::2]] == ["Quant", "Quant", "Dense"]
    assert "50,826 parameters" in small.summary()

    net.forget_training()
    for model, name in ((net, "large"), (small, "small")):
        model.save(tmp_path / name)
    assert (tmp_path / "small").stat().st_size < 0.32 * (tmp_path / "large").stat().st_size
    for twin in (sc.load(tmp_path / "small"), pickle.loads(pickle.dumps(small)), small.copy()):
        assert_array_equal(twin.predict(x_test), small.predict(x_test))
    with pytest.raises(ValueError, match="another order"):
        small.predict(x_test.iloc[:, ::-1])


@pytest.mark.parametrize(
    "column",
    [
        lambda x: 1e5 * x,
        lambda x: 1e-4 * x,
        lambda x: x + 500,
        lambda x: -abs(x),
        lambda x: x > 3.2,  # never so in the sample
    ],
)
def test_columns_of_any_range(column, random):
    x = random.normal(size=(4000, 24))
    x[:200] = x[:200].clip(-3, 3)
    x[:, 5] = column(x[:, 5])
    net = sc.mlp([24, 32], seed=0)
    weights = net.layers[0].weights.copy()
    weights[5] /= max(x[:, 5].std(), 0) if np.ptp(x[:200, 5]) else 1
    net.layers[0].weights, net.layers[0].bias = weights, -x.mean(axis=0) @ weights
    small = sc.quantize(net, x[:200])
    assert isinstance(small.layers[0], sc.QuantizedDenseLayer)
    assert relative_error(small, net, x) < 0.04
    assert relative_error(small, net, x[x[:, 5].argsort()[-2:]]) < 0.15


def test_what_it_cannot_take_stays_in_float32(random):
    net, x = sc.mlp([20, 32, 32, 4], seed=0), random.normal(size=(50, 20))
    for sample in (sparse.csr_array(x), x + 1e6, np.zeros((5, 20))):
        assert type(sc.quantize(net, sample).layers[0]) is sc.DenseLayer
    small = sc.quantize(net, x)
    assert_array_equal(small.predict(sparse.csr_array(x)), small.predict(pd.DataFrame(x)))
    assert_array_equal(sc.quantize(small, x).predict(x), small.predict(x))


def test_refusals(random, cuda):
    net, x = sc.mlp([20, 32, 4], seed=0), random.normal(size=(50, 20))
    small, trainer, y = sc.quantize(net, x), sc.AdamTrainer(1), x[:, :4]
    for call in (
        lambda: trainer.train(small, x, y),
        lambda: trainer.step(small, x, y),
        lambda: trainer.update(small, small.parameters),
        lambda: sc.train_many([sc.Job(small, trainer)], x, y),
        lambda: small.backward(small.forward(x), y),
        lambda: small.predict(x, device=cuda),
    ):
        with pytest.raises(ValueError, match="quantized network"):
            call()
    with pytest.raises(ValueError, match="NaN at row 0"):
        small.predict(x * np.nan)
    with pytest.raises(ValueError, match="rows in x_sample"):
        sc.quantize(net, x[0])
    with pytest.raises(ValueError, match="cannot express QuantizedDenseLayer"):
        sc.export.to_torch(small)
    with pytest.raises(ValueError, match=r"Make it with sc\.quantize"):
        sc.Sequential([sc.QuantizedDenseLayer(20, 20)])
