"""The same calls on a real Dask cluster of worker processes, and on joblib's own."""

import os
import signal
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import joblib
import pytest
from distributed import Client, KilledWorker, LocalCluster

import scarecrow as sc
from jobs import X, Y, assorted_jobs, outcomes
from scarecrow._base.system import threads_of

pytestmark = pytest.mark.slow
local_cluster = partial(LocalCluster, host="127.0.0.1", dashboard_address=None)


@pytest.fixture
def client():
    with local_cluster(n_workers=2, threads_per_worker=1) as cluster, Client(cluster) as client:
        yield client


def locally(jobs):
    sc.train_many(jobs, X, Y)
    return outcomes(jobs)


def record_calls(log):
    """In a worker: note each arrival of the data, and the threads that each group of jobs gets."""
    from scarecrow.parallel import jobs, remote

    def noting(function, describe):
        def call(*arguments):
            with open(log, "a") as file:
                print(os.getpid(), describe(*arguments), file=file)
            return function(*arguments)

        return call

    jobs.SharedData.__init__ = noting(jobs.SharedData.__init__, lambda *_: "data")
    remote.train_locally = noting(
        remote.train_locally, lambda jobs, runs, threads, _: f"threads={threads}"
    )


def test_dask_gives_the_bits_of_a_local_run(client, tmp_path):
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    log = tmp_path / "log"
    client.run(record_calls, log)
    jobs = assorted_jobs()
    first_layer = jobs[0].net.layers[0]
    with joblib.parallel_config(backend="dask"):
        sc.train_many(jobs, X, Y)
    assert outcomes(jobs) == locally(twins := assorted_jobs())
    assert (first_layer.weights == twins[0].net.layers[0].weights).all()  # trained in place
    assert locally(jobs) == locally(twins)  # and the moments came back too

    lines = Counter(tuple(line.split()) for line in log.read_text().splitlines())
    workers = {worker for worker, _ in lines}
    assert len(workers) == 2
    assert {event for _, event in lines} == {"data", "threads=1"}
    assert [lines[worker, "data"] for worker in workers] == [1, 1]


def test_cross_validation_and_search_on_dask(client):
    def build(rate):
        return sc.mlp([6, 9, 3], output="softmax", seed=0), sc.AdamTrainer(
            9, rate, early_stopping=3, seed=0
        )

    def results():
        network, trials = sc.search(
            build, {"rate": [1e-4, 1e-3, 0.01, 0.1]}, X, Y, halving=True, seed=0
        )
        return network.parameters.tobytes(), trials, sc.cross_validate(*build(0.1), X, Y).mean

    with joblib.parallel_config(backend="dask"):
        remote = results()
    assert remote == results()


def jobs_with_a_fuse(marker):
    """The first worker to reach the middle of job 3 is killed there."""
    here = os.getpid()

    def fused(outputs, classes):
        calls.append(None)
        if len(calls) == 30 and os.getpid() != here and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return 0.0, outputs - sc.one_hot(classes, 3)

    calls = []
    return [
        sc.Job(
            sc.mlp([6, 40, 3], output="softmax", seed=seed),
            sc.AdamTrainer(30, seed=0, loss=fused if seed == 3 else None),
        )
        for seed in range(40)
    ]


def test_no_job_is_lost_with_a_killed_worker(client, tmp_path):
    marker = tmp_path / "killed"
    jobs = jobs_with_a_fuse(marker)
    with joblib.parallel_config(backend="dask"):
        sc.train_many(jobs, X, Y)
    assert marker.exists()
    assert outcomes(jobs) == locally(jobs_with_a_fuse(marker))


def test_a_job_that_kills_every_worker_is_an_error_not_a_wait(client):
    client.cluster.scheduler.allowed_failures = 0
    job = sc.Job(sc.mlp([6, 3]), sc.SGDTrainer(1, loss=lambda *_: os._exit(1)))
    with joblib.parallel_config(backend="dask"), pytest.raises(KilledWorker):
        sc.train_many([job], X, Y)


def job_that_learns_only_elsewhere():
    def elsewhere(step, here=os.getpid()):  # noqa: B008
        return float(os.getpid() != here)

    return sc.Job(sc.mlp([6, 3], output="softmax", seed=0), sc.SGDTrainer(1, schedule=elsewhere))


def test_an_adaptive_cluster_without_workers_is_used():
    moved = job_that_learns_only_elsewhere()
    before = moved.net.parameters
    with local_cluster(n_workers=0, threads_per_worker=1) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=1000)
        with joblib.parallel_config(backend="dask", wait_for_workers_timeout=60):
            sc.train_many([moved], X, Y)
    assert (moved.net.parameters != before).any()


def test_n_jobs_counts_local_cores_under_dask():
    cores = joblib.cpu_count()
    with (
        local_cluster(n_workers=1, threads_per_worker=cores + 5) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        assert [threads_of(-1), threads_of(-2)] == [cores, max(cores - 1, 1)]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_joblibs_own_processes(backend):
    moved = job_that_learns_only_elsewhere()
    jobs, before = assorted_jobs(), moved.net.parameters
    with joblib.parallel_config(backend=backend, n_jobs=2):
        sc.train_many([*jobs, moved], X, Y)
    assert outcomes(jobs) == locally(assorted_jobs())
    assert (moved.net.parameters != before).any()


def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "cluster_search.py"
    printed = subprocess.run(
        [sys.executable, example], capture_output=True, text=True, check=True, timeout=120
    )
    assert float(printed.stdout.split()[-1]) > 0.9
