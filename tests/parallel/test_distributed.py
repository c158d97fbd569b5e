"""One network on a real Dask cluster, on this machine."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(5, 3, (1200, 4)).astype(np.float32)
X = X[X[:, 0].argsort()]
Y = X[:, 0] * X[:, 1] - X[:, 2]
DASK = da.from_array(X, (500, 2)), da.from_array(Y, 350)
TRAINER = sc.AdamTrainer(4, 0.01, schedule=sc.CosineDecay(), seed=0)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


def network():
    return sc.mlp([4, 16, 1], scale_inputs="standard", scale_targets="standard", seed=0)


def trained(net=None, trainer=TRAINER, data=DASK, **settings):
    net = net or network()
    history = sc.train_distributed(
        net, trainer, *data, **({"replicas": 3, "interval": 7} | settings)
    )
    return net, history


def test_one_replica_is_the_run_in_memory(client):
    trainer, alone = sc.AdamTrainer(3, 0.01, shuffle=False, schedule=sc.CosineDecay()), network()
    expected = trainer.train(alone, X, Y, validation=(X[:99], Y[:99]))
    net, history = trained(trainer=trainer, replicas=1, interval=20, validation=(X[:99], Y[:99]))
    assert_allclose(net.parameters, alone.parameters, atol=1e-4)
    for name in expected:
        assert_allclose(history[name], expected[name], rtol=1e-3)


def test_the_outer_step_is_nesterovs_on_the_mean_of_the_replicas(client):
    x, y, start = X / 9, Y / 50, sc.mlp([4, 8, 1], activation="tanh", seed=0)
    weights, velocity = start.parameters, 0
    for _ in range(3):
        replicas = [sc.mlp([4, 8, 1], activation="tanh") for _ in range(2)]
        for at, replica in enumerate(replicas):
            replica.parameters = weights
            sc.SGDTrainer(1, 0.02, batch_size=40, shuffle=False).train(replica, x[at::2], y[at::2])
        change = np.mean([each.parameters for each in replicas], axis=0) - weights
        velocity = 0.6 * velocity + change
        weights = weights + change + 0.6 * velocity
    trainer, data = (
        sc.SGDTrainer(3, 0.02, batch_size=40, shuffle=False),
        (da.from_array(x, 501), da.from_array(y, 501)),
    )
    trained(start, trainer, data, replicas=2, interval=None, momentum=0.6)
    assert_allclose(start.parameters, weights, atol=1e-5)


def test_a_sorted_frame_trains_well_and_stops_early(client):
    table = dd.from_pandas(pd.DataFrame(X, columns=[*"abcd"]).assign(y=Y), npartitions=3)
    trainer, net = sc.AdamTrainer(500, 0.02, early_stopping=2, metrics="rmse", seed=0), network()
    history = sc.train_distributed(net, trainer, table[[*"abcd"]], table["y"], validation=0.2)
    assert len(history["val_loss"]) < 500
    assert net.evaluate(X, Y)["rmse"] < Y.std() / 5
    with pytest.raises(ValueError, match="order"):
        net.predict(pd.DataFrame(X, columns=[*"bacd"]))


def test_ctrl_c_and_a_checkpoint_resume_with_the_same_bits(client, tmp_path):
    def interrupt(_, history):
        if len(history["loss"]) == 3:
            signal.raise_signal(signal.SIGINT)

    expected, net = trained()[0].parameters, network()
    with pytest.raises(KeyboardInterrupt):
        trained(net, callbacks=[sc.Checkpoint(tmp_path / "net", every=2), interrupt])
    for each in (net, sc.load(tmp_path / "net")):
        assert_array_equal(trained(each, resume=True)[0].parameters, expected)


def test_bad_data_is_named_and_changes_nothing(client):
    net, y = network(), Y.copy()
    y[700] = np.nan
    with pytest.raises(ValueError, match="In partition 1, counted from 0"):
        trained(net, data=(DASK[0], da.from_array(y)))
    with pytest.raises(ValueError, match="must all be Dask"):
        trained(net, data=(X, Y))
    for chunks in ([(X, Y)], lambda: [(X, Y)]):
        with pytest.raises(ValueError, match="not chunks"):
            trained(net, validation=chunks)
    assert_array_equal(net.parameters, network().parameters)


def test_a_killed_worker_changes_no_bits(client):
    victim = min(client.run(os.getpid).values())

    def kill(_, history):
        if len(history["loss"]) == 2:
            os.kill(victim, signal.SIGKILL)

    assert_array_equal(trained()[0].parameters, trained(callbacks=kill)[0].parameters)
    assert victim not in client.run(os.getpid, on_error="ignore").values()
