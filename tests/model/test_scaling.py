import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import scarecrow as sc
from scarecrow.layers.activations import ACTIVATIONS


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
    with pytest.raises(ValueError, match=r"Column 0 of targets.*float32 erases.*subtract"):
        trainer.train(sc.mlp([1, 1]), y, x)
    for call in (trainer.train, sc.Sequential.fit_scaling):  # predictions could not show them
        with pytest.raises(ValueError, match=r"Column 0 of targets.*subtract"):
            call(sc.mlp([1, 1], scale_targets="standard"), y, x)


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


@pytest.mark.parametrize("output", sorted(ACTIVATIONS.keys() - {"softmax"}))
@pytest.mark.parametrize("offset", [-50, 40, 5000])
def test_every_last_activation_reaches_its_scaled_targets(output, offset, random):
    x = random.uniform(-1, 1, (400, 2))
    y = offset + 30 * x[:, 0] + 10 * x[:, 1] ** 2
    net = sc.mlp([2, 32, 1], output=output, scale_targets="standard", seed=0)
    sc.AdamTrainer(60, 0.01, loss="mse", schedule=sc.CosineDecay(), seed=0).train(net, x, y)
    assert net.evaluate(x, y, metrics="r2")["r2"] > 0.99


def test_positive_targets_keep_a_positive_output_positive(random):
    x = random.normal(size=(200, 1))
    layers = [sc.DenseLayer.uniform(1, 1, 1), sc.SoftplusLayer(), sc.DropoutLayer(0.1)]
    net = sc.Sequential(layers, scale_targets="standard")
    net.fit_scaling(x, np.exp(x))
    assert 0 <= net.predict([-1000]).item() < np.exp(x).min()


def test_a_softmax_cannot_reach_scaled_targets(blobs):
    net = sc.mlp([4, 4], output="softmax", scale_targets="standard")
    with pytest.raises(ValueError, match="Leave out scale_targets"):
        sc.AdamTrainer(1, loss="mse").train(net, blobs[0], blobs[0])


@pytest.mark.parametrize("side", ["inputs", "targets"])
def test_weights_are_of_no_use_without_their_scaling(side, blobs, tmp_path):
    x, y = blobs
    net, twin = (sc.mlp([4, 1], **{f"scale_{side}": "minmax"}) for _ in "ab")
    sc.SGDTrainer(1).train(net, x, y)
    twin.parameters = net.parameters
    twin.save(tmp_path / "twin")
    for call in (
        lambda: twin.predict(x),
        lambda: twin.evaluate(x, y),
        lambda: sc.load(tmp_path / "twin").predict(x),
        lambda: sc.Ensemble([net, twin]).spread(x),
        lambda: sc.export.to_c(twin, tmp_path / "twin.h"),
    ):
        with pytest.raises(ValueError, match=rf"scales its {side}.*net\.scaling = "):
            call()
    twin.scaling = net.scaling
    assert_array_equal(twin.predict(x), net.predict(x))


@pytest.mark.parametrize("as_job", [False, True])
def test_rows_without_weight_take_no_part_in_scaling(as_job, random):
    weights = random.choice([0, 0.5, 2], 60)
    x = np.where(weights[:, None] > 0, random.normal(size=(60, 2)), -999)
    net = sc.mlp([2, 1], scale_inputs="standard", scale_targets="minmax")
    if as_job:
        sc.train_many([sc.Job(net, sc.SGDTrainer(1), slice(40))], x, x[:, 0], sample_weight=weights)
    else:
        sc.SGDTrainer(1).train(net, x[:40], x[:40, 0], sample_weight=weights[:40])
    counted = x[:40][weights[:40] > 0]
    assert_allclose(net.scaling["inputs"], [counted.mean(axis=0), counted.std(axis=0)])
    assert net.scaling["targets"].centre == counted[:, 0].min()


@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: sc.Ensemble([net, net.copy()])])
def test_scores_are_those_of_the_rounded_predictions(offset, wrap, random):
    x = random.normal(size=(300, 1))
    net = sc.Sequential([sc.DenseLayer.uniform(1, 1, 1)])
    net.scaling = {"targets": ([offset - 1], [1])}
    y = offset + x + random.normal(0, 1e-3, x.shape)
    errors = wrap(net).predict(x) - y
    expected = {"loss": (errors**2).mean(), "mae": abs(errors).mean()}
    assert wrap(net).evaluate(x, y, metrics="mae") == pytest.approx(expected, rel=1e-3)


def test_one_target_of_a_loss_function_scales_all_its_outputs():
    net, y = sc.mlp([1, 2], scale_targets="standard"), np.array([1.0, 5.0])
    sc.SGDTrainer(1, loss=lambda outputs, targets: (0.0, outputs - targets)).train(net, y, y)
    assert np.array(net.scaling["targets"]).tolist() == [[3, 3], [2, 2]]
