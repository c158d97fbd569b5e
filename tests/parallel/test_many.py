"""train_many and ensembles."""

import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import scarecrow as sc
from jobs import X, Y, assorted_jobs, outcomes
from scarecrow import _core
from scarecrow.parallel import jobs as jobs_module
from scarecrow.training import population

WEIGHTS = {"sample_weight": np.linspace(0.5, 2, len(X)), "class_weight": "balanced"}


def alone(job, weights):
    everything = np.arange(len(X))
    held = None if job.validation_rows is None else everything[job.validation_rows]
    rows = np.setdiff1d(everything, held) if job.rows is None else everything[job.rows]

    def part(rows):
        return X[rows], Y[rows], weights["sample_weight"][rows] if weights else None

    x, y, sample_weight = part(rows)
    job.history = job.trainer.train(
        job.net,
        x,
        y,
        sample_weight=sample_weight,
        class_weight=weights.get("class_weight"),
        validation=None if held is None else part(held),
    )
    return job


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
@pytest.mark.parametrize("weights", [{}, WEIGHTS])
def test_each_job_has_the_bits_of_training_alone(threads, weights):
    jobs = assorted_jobs(with_function=not weights)
    histories = sc.train_many(jobs, X, Y, threads=threads, **weights)
    assert histories == [job.history for job in jobs]
    assert outcomes(jobs) == outcomes([alone(job, weights) for job in assorted_jobs(not weights)])


def test_jobs_that_run_out_of_schedule_go_on(monkeypatch):
    monkeypatch.setattr(jobs_module, "_SCHEDULE_STEPS", 1)
    trainer = sc.SGDTrainer(2, 0.01, batch_size=1, schedule=sc.OneCycle(), seed=0)
    jobs, twins = (
        [sc.Job(sc.mlp([6, 3], output="softmax", seed=k), trainer) for k in range(5)] for _ in "ab"
    )
    sc.train_many(jobs, X, Y)
    assert outcomes(jobs) == outcomes([alone(job, {}) for job in twins])


def test_a_diverging_job_is_reported_and_the_others_finish():
    jobs = [sc.Job(sc.mlp([6, 1], seed=0), sc.SGDTrainer(20, rate)) for rate in (0.01, 1e6, 0.02)]
    with pytest.warns(RuntimeWarning, match="1 of 3 jobs diverged. The first is job 1"):
        first, second, third = sc.train_many(jobs, X, Y)
    assert (first.epochs, first.error, third.epochs, third.error) == (20, None, 20, None)
    assert isinstance(second.error, sc.DivergenceError)
    assert np.isfinite(jobs[1].net.parameters).all()


@pytest.mark.skipif(not _core.has_openmp(), reason="the endless job would hold the only thread")
def test_ctrl_c_keeps_finished_jobs_and_the_rest_resume(monkeypatch):
    jobs = assorted_jobs(False)
    endless = sc.Job(sc.mlp([6, 3], output="softmax"), sc.SGDTrainer(10**8))

    def interrupt_once_some_have_ended(bar):
        if sum(job.history is not None for job in jobs) >= 2:
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr(
            sc.training.progress_bar.ProgressBar, "refresh", interrupt_once_some_have_ended
        )
        patch.setattr(population, "SLICE_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            sc.train_many([endless, *jobs], X, Y, threads=2)
    signal.signal(signal.SIGINT, previous)

    expected = outcomes([alone(job, {}) for job in assorted_jobs(False)])
    kept = [outcome in expected for outcome in outcomes([job for job in jobs if job.history])]
    assert endless.history is None
    assert 2 <= sum(kept) == len(kept)
    sc.train_many(jobs, X, Y, resume=True)
    assert outcomes(jobs) == expected


def test_one_bar_for_all_the_jobs(capsys):
    sc.train_many(assorted_jobs(), X, Y, progress=True)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1
    assert "100%" in shown
    assert "9/9 networks" in shown


@pytest.mark.parametrize(
    ("widths", "rows", "message"),
    [
        ([6, 3], {"rows": [0, 600]}, "Job 1: rows has 600, but the rows are 0 to 599"),
        ([6, 3], {"validation_rows": [-1]}, "validation_rows has -1"),
        ([6, 3], {"rows": []}, "rows is empty"),
        ([6, 3], {"rows": [0.5]}, "row numbers, a mask or a slice"),
        ([6, 3], {"rows": [True, False]}, "mask of shape"),
        ([6, 3], {"validation_rows": slice(None)}, "leaves for training is empty"),
        ([6, 3], {"rows": Y % 2}, "For a mask, pass booleans"),
        ([5, 3], {}, "Job 1: inputs has 6 columns"),
        ([6, 2], {}, "Job 1: targets has 2"),
    ],
)
def test_one_bad_job_changes_no_network(widths, rows, message):
    good = sc.mlp([6, 3], output="softmax", scale_inputs="standard")
    before, trainer = pickle.dumps(good), sc.SGDTrainer(1)
    with pytest.raises(ValueError, match=message):
        sc.train_many(
            [sc.Job(good, trainer), sc.Job(sc.mlp(widths, output="softmax"), trainer, **rows)], X, Y
        )
    assert pickle.dumps(good) == before
    with pytest.raises(ValueError, match="Jobs 0 and 1 have the same network"):
        sc.train_many([sc.Job(good, trainer)] * 2, X, Y)
    assert sc.train_many([], X, Y) == []


@pytest.mark.slow
def test_ten_thousand_jobs_fit_in_500_megabytes(run_python):
    peak = run_python("""
        x, y = np.random.default_rng(0).normal(size=(128, 4)), np.arange(128) % 3
        nets = [sc.mlp([4, 10, 3], output="softmax", seed=seed) for seed in range(10_000)]
        jobs = [sc.Job(net, sc.AdamTrainer(100, seed=seed)) for seed, net in enumerate(nets)]
        assert {history.epochs for history in sc.train_many(jobs, x, y)} == {100}
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """)
    assert int(peak) * 1024 < 500e6


def trained_ensemble(output, outputs, y, **settings):
    nets = [sc.mlp([6, 4 + seed, outputs], output=output, seed=seed) for seed in range(4)]
    sc.train_many([sc.Job(net, sc.AdamTrainer(3, 0.01, seed=0, **settings)) for net in nets], X, y)
    return sc.Ensemble(nets)


def test_mean_and_spread():
    ensemble = trained_ensemble("softmax", 3, Y)
    each = np.array([net.predict(X) for net in ensemble.networks], float)
    assert_allclose(ensemble.predict(X), each.mean(axis=0), rtol=1e-6)
    assert_allclose(ensemble.spread(X), each.std(axis=0), rtol=1e-6)
    assert ensemble.predict(X[0]).shape == (1, 3)
    assert ensemble.summary().count("1 network of") == len(ensemble) == 4


def poisson(counts, rates):
    return np.mean(rates[:, 0] - counts * np.log(rates[:, 0]))


@pytest.mark.parametrize(
    ("output", "outputs", "y", "loss", "theirs"),
    [
        ("softmax", 3, Y, None, metrics.log_loss),
        ("softmax", 3, sc.one_hot(Y), "mse", metrics.mean_squared_error),
        ("sigmoid", 1, Y > 0, None, metrics.log_loss),
        ("exponential", 1, Y, None, poisson),
        ("softplus", 1, Y, "poisson", poisson),
        (None, 1, X[:, 0], "mae", metrics.mean_absolute_error),
    ],
)
def test_evaluate_scores_the_mean_prediction(output, outputs, y, loss, theirs):
    ensemble = trained_ensemble(output, outputs, y, loss=loss)
    assert ensemble.evaluate(X, y)["loss"] == pytest.approx(
        theirs(y, ensemble.predict(X)), rel=1e-5
    )


def test_evaluate_with_weights_metrics_and_a_loss_function():
    ensemble, weights = trained_ensemble("softmax", 3, Y), np.linspace(0, 2, len(Y))
    mean = ensemble.predict(X)
    scores = ensemble.evaluate(X, Y, metrics=["accuracy", "roc_auc"], sample_weight=weights)
    assert scores == pytest.approx(
        {
            "loss": metrics.log_loss(Y, mean, sample_weight=weights),
            "accuracy": metrics.accuracy_score(Y, mean.argmax(axis=1)),
            "roc_auc": metrics.roc_auc_score(Y, mean, multi_class="ovr"),
        },
        rel=1e-5,
    )
    scores = ensemble.evaluate(X, Y, loss=lambda outputs, _: (outputs[:, 0].mean(), outputs))
    assert scores == pytest.approx({"loss": mean[:, 0].mean()})


def test_an_ensemble_saves_whole(tmp_path):
    ensemble = trained_ensemble("softmax", 3, Y)
    ensemble.save(tmp_path / "model")
    for twin in (
        sc.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(ensemble)),
        ensemble.copy(),
    ):
        assert_array_equal(twin.spread(X), ensemble.spread(X))
        results = [
            sc.AdamTrainer(1, seed=0).train(net, X, Y)
            for net in (twin.networks[3], ensemble.networks[3].copy())
        ]
        assert results[0] == results[1]


def test_a_version_1_ensemble_opens():
    ensemble = sc.load(Path(__file__).parents[1] / "models" / "version-1/ensemble.safetensors")
    # Its networks are DenseLayer.uniform(1, 2, 1) and DenseLayer.uniform(3, 2, 1).
    assert (ensemble.predict([1, 2]).item(), ensemble.spread([1, 2]).item()) == (8, 4)


def test_networks_that_cannot_be_averaged():
    with pytest.raises(
        ValueError, match="3 numeric outputs, but network 0 has 6 inputs and 3 softmax"
    ):
        sc.Ensemble([sc.mlp([6, 3], output="softmax"), sc.mlp([6, 3])])


@pytest.mark.parametrize(
    ("outputs", "y", "loss"),
    [(3, Y, "cross_entropy"), (1, Y > 0, "binary_cross_entropy"), (1, Y, "poisson")],
)
def test_members_that_give_logits(outputs, y, loss):
    net = trained_ensemble(None, outputs, y, loss=loss).networks[0]
    assert sc.Ensemble([net]).evaluate(X, y) == pytest.approx(net.evaluate(X, y))
    with pytest.raises(ValueError, match="cannot be averaged"):
        sc.Ensemble([net, sc.mlp([6, outputs])])


def test_an_ensembles_errors_survive_a_large_offset():
    net, y = sc.mlp([6, 1], scale_targets="standard", seed=0), 1.7e9 + 1000 * X[:, 0]
    sc.SGDTrainer(1).train(net, X, y)
    expected = metrics.root_mean_squared_error(y, net.predict(X).astype(float))
    assert sc.Ensemble([net]).evaluate(X, y)["rmse"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("held", [slice(299, 400), [500, 7], np.arange(600) % 100 == 0])
def test_validation_rows_are_not_training_rows(held):
    job = sc.Job(sc.mlp([6, 3], output="softmax"), sc.SGDTrainer(1), slice(300), held)
    with pytest.raises(ValueError, match=r"Job 0: Row (299|7|0) is in both"):
        sc.train_many([job], X, Y)
