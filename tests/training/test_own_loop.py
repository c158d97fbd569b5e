"""step, forward, backward, update, and losses written in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc


def squared_error(outputs, targets):
    error = outputs - targets
    return (error**2).mean(), 2 * error / error.size


def test_steps_have_the_bits_of_a_run(blobs):
    x, y = blobs
    stepped, trained = (sc.mlp([4, 20, 3], output="softmax", dropout=0.1, seed=0) for _ in "ab")
    settings = {"schedule": sc.CosineDecay(2, steps=5), "clip_norm": 0.5, "seed": 0}
    history = sc.AdamTrainer(1, batch_size=30, shuffle=False, **settings).train(trained, x, y)
    trainer = sc.AdamTrainer(**settings)
    losses = [
        trainer.step(stepped, x[row : row + 30], y[row : row + 30]) for row in range(0, 150, 30)
    ]
    assert_array_equal(stepped.parameters, trained.parameters)
    assert np.mean(losses) == pytest.approx(history["loss"][0])


def test_one_row_at_a_time():
    net = sc.Sequential([sc.DenseLayer.uniform(0, 2, 3)])
    assert sc.SGDTrainer(rate=0).step(net, np.array([1.0, 2]), np.array([1.0, 2, 2])) == 3
    assert sc.SGDTrainer(rate=0, loss="cross_entropy").step(net, [1, 2], 2) == pytest.approx(
        np.log(3)
    )


def test_weights_for_each_output(random):
    x, y, weights = random.normal(size=(9, 2)), random.normal(size=(9, 3)), random.random((9, 3))
    weights[:, 1] = 0
    net = sc.Sequential([sc.DenseLayer.uniform(0, 2, 3)])
    loss = sc.SGDTrainer(rate=1).step(net, x, np.where(weights, y, 1e38), sample_weight=weights)
    assert loss == pytest.approx((weights * y**2).mean())
    assert_allclose(net.layers[0].weights, x.T @ (2 * weights * y) / y.size, atol=1e-6)


def test_gradients_are_in_the_users_units(random):
    x, y = random.normal(50, [1, 20], (30, 2)), random.normal(0, [100, 3], (30, 2))
    net = sc.mlp(
        [2, 5, 2], activation="tanh", seed=0, scale_inputs="standard", scale_targets="standard"
    )
    net.fit_scaling(x, y)
    trace = net.forward(x)
    assert_array_equal(trace.output, net.predict(x))
    gradients = net.backward(trace, np.ones((30, 2)))
    for column, nudge in enumerate(np.diag([0.01, 0.2])):
        slopes = (net.predict(x + nudge) - net.predict(x - nudge)).sum(axis=1) / (2 * nudge.sum())
        assert_allclose(gradients.inputs[:, column], slopes, atol=2e-3 * abs(slopes).max())


def test_layer_gradients_are_views_that_reach_the_update(random):
    inner = [sc.DenseLayer(3, 3, bias=False), sc.DenseLayer(3, 3, frozen=True)]
    net = sc.Sequential(
        [sc.DenseLayer(2, 3), sc.HyperbolicLayer(), sc.ResidualLayer(inner)], seed=0
    )
    x = random.normal(size=(5, 2))
    gradients = net.backward(net.forward(x), np.ones((5, 3)))
    assert_allclose(gradients.weights[0], x.T @ gradients.deltas[0], atol=1e-5)
    assert gradients.weights[1] is gradients.biases[2][0] is None
    assert not gradients.weights[2][1].any()
    gradients.weights[0][:] = 1
    before = net.layers[0].weights
    sc.SGDTrainer(rate=0.5).update(net, gradients)
    assert_array_equal(net.layers[0].weights, before - 0.5)


def test_stale_and_foreign_traces_are_refused(classifier, blobs):
    trace = classifier.forward(blobs[0])
    with pytest.raises(ValueError, match=r"shape \(2, 3\).*shape \(150, 3\)"):
        classifier.backward(trace, np.ones((2, 3)))
    with pytest.raises(ValueError, match="same network"):
        classifier.copy().backward(trace, trace.output)
    sc.SGDTrainer().step(classifier, *blobs)
    with pytest.raises(ValueError, match="weights have changed"):
        classifier.backward(trace, trace.output)


def test_a_loss_function_trains_like_the_built_in_one(random):
    x, y = random.normal(size=(2, 700, 3))
    results = []
    for loss in ("mse", squared_error):
        net = sc.mlp([3, 30, 3], dropout=0.2, seed=0)
        trainer = sc.SGDTrainer(3, 0.05, batch_size=300, loss=loss, metrics=["mae"], seed=0)
        history = trainer.train(net, x, y, validation=0.2)
        last = [trainer.step(net, x, y), net.evaluate(x, y)["loss"]]
        results.append(np.concatenate([net.parameters, *history.values(), last]))
    assert_allclose(*results, atol=1e-6)


def test_a_diverging_step_changes_nothing(classifier, blobs):
    before = classifier.parameters
    for trainer, x in (
        (sc.SGDTrainer(rate=3e38), blobs[0] * 1000),
        (sc.SGDTrainer(loss=lambda outputs, targets: (np.nan, outputs)), blobs[0]),
        (sc.SGDTrainer(loss=lambda outputs, targets: (1.0, outputs + np.inf)), blobs[0]),
    ):
        with pytest.raises(sc.DivergenceError):
            trainer.step(classifier, x, blobs[1])
    with pytest.raises(sc.DivergenceError):
        sc.SGDTrainer(rate=3e38).update(classifier, before + 10)
    assert_array_equal(classifier.parameters, before)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (sc.OneCycle(), "steps="),
        (sc.ReduceOnPlateau(), "only with train"),
        (sc.StepDecay(0.5, unit="epochs"), "no epochs"),
    ],
)
def test_schedules_that_need_a_run(schedule, message, classifier, blobs):
    with pytest.raises(ValueError, match=message):
        sc.SGDTrainer(schedule=schedule).step(classifier, *blobs)


@pytest.mark.parametrize("call", ["step", "update"])
def test_each_trainer_has_its_own_place_in_its_schedule(call):
    net = sc.Sequential([sc.DenseLayer(1, 1, bias=False)], seed=0)

    def rate_of(trainer):
        before = net.parameters.item()
        if call == "step":  # the gradient is 1
            trainer.step(net, [[1]], [[-100]])
        else:
            trainer.update(net, [1])
        return before - net.parameters.item()

    first, twin = (sc.SGDTrainer(rate=1, loss="mae", schedule=sc.StepDecay(0.5)) for _ in "ab")
    plain = sc.SGDTrainer(rate=1, loss="mae")
    rates = [rate_of(each) for each in (plain, first, first, twin, plain, first, twin)]
    assert rates == pytest.approx([1, 1, 0.5, 1, 1, 0.25, 0.5], abs=1e-5)
