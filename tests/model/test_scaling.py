import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import scarecrow as sc


@pytest.mark.parametrize(
    ("method", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_built_in_scaling_is_scikit_learns(method, scaler, random):
    x = random.normal([5, -300, 0, 7], [1, 100, 1e-12, 0], (90, 4))
    y = random.normal([1e6, 0], [1e5, 0.1], (90, 2))
    inner, outer = scaler().fit(x), scaler().fit(y)
    net = sc.mlp([4, 8, 2], activation="tanh", seed=0, scale_inputs=method, scale_targets=method)
    plain = sc.mlp([4, 8, 2], activation="tanh", seed=0)
    trainer = sc.SGDTrainer(5, 0.05, seed=0)
    trainer.train(net, x, y)
    trainer.train(plain, inner.transform(x), outer.transform(y))
    # A later run, on other data, keeps the scaling.
    trainer.train(net, x[:9], y[:9])
    trainer.train(plain, inner.transform(x[:9]), outer.transform(y[:9]))
    expected = outer.inverse_transform(plain.predict(inner.transform(x)).astype(float))
    assert_allclose(net.predict(x), expected, rtol=1e-5, atol=1e-6)
    assert net.evaluate(x, y)["rmse"] == pytest.approx(
        np.sqrt(((expected - y) ** 2).mean()), rel=1e-5
    )


def test_scaling_does_not_see_validation_rows():
    x = np.arange(40.0) ** 3
    net = sc.Sequential([sc.DenseLayer.uniform(1, 1, 1)], scale_inputs="standard")
    sc.SGDTrainer(1, 0, seed=3).train(net, x, x, validation=0.5)
    x_train = sc.split(x, x, 0.5, seed=3)[0]
    assert_allclose(net.predict(x)[:, 0], 1 + (x - x_train.mean()) / x_train.std(), atol=1e-6)


@pytest.mark.parametrize("kind", [np.float64, np.int64])
def test_timestamps_are_centred_before_they_are_rounded(kind):
    y = np.arange(100) / 100
    x = (1.7e9 + np.arange(100)).astype(kind)
    trainer = sc.SGDTrainer(50, 0.1, seed=0)
    net = sc.mlp([1, 1], seed=0, scale_inputs="standard")
    trainer.train(net, x, y)
    assert_allclose(net.predict(x)[:, 0], y, atol=1e-5)
    with pytest.raises(ValueError, match=r"Column 0 of inputs.*float32 erases.*scale_inputs"):
        trainer.train(sc.mlp([1, 1]), x, y)
    with pytest.raises(ValueError, match=r"Column 0 of targets.*float32 erases.*scale_targets"):
        trainer.train(sc.mlp([1, 1]), y, x)


def test_rounding_noise_is_a_constant_column():
    x = [0.3, 0.1 + 0.2]
    for scaling in (None, "standard"):
        net = sc.mlp([1, 1], seed=0, scale_inputs=scaling)
        sc.SGDTrainer(1).train(net, x, [0, 1])
        assert np.ptp(net.predict(x)) < 1e-9


def test_scaling_can_be_read_and_assigned(tmp_path):
    net = sc.Sequential([sc.DenseLayer.uniform(1, 2, 1)])
    assert not net.is_fitted
    net.scaling = {"inputs": ([1, 2], [2, 4]), "targets": ([100], [10])}
    net.save(tmp_path / "net")
    for each in (net, sc.load(tmp_path / "net")):
        assert each.is_fitted
        assert each.predict([3, 10]).item() == (1 + 2 + 1) * 10 + 100
        assert_array_equal(each.scaling["inputs"].spread, [2, 4])
    for wrong in ({"inputs": ([1], [2])}, {"inputs": ([1, 2], [1, 0])}, {"outputs": ([0], [1])}):
        with pytest.raises(ValueError, match="scaling"):
            net.scaling = wrong


def test_a_loop_of_steps_needs_the_scaling_fitted(blobs):
    stepped, trained = (
        sc.mlp([4, 3], output="softmax", seed=0, scale_inputs="minmax") for _ in "ab"
    )
    trainer = sc.SGDTrainer(1, 0.1, batch_size="all")
    with pytest.raises(ValueError, match="fit_scaling"):
        trainer.step(stepped, *blobs)
    stepped.fit_scaling(blobs[0])
    trainer.step(stepped, *blobs)
    trainer.train(trained, *blobs)
    assert_array_equal(stepped.parameters, trained.parameters)
