"""Jobs that differ in every way, over one set of data."""

import numpy as np

import scarecrow as sc

X = np.random.default_rng(0).normal(size=(600, 6))
Y = (X[:, :3] + 0.5 * X[:, 3:] ** 2).argmax(axis=1)


def assorted_jobs(with_function=True):
    def net(*hidden, **settings):
        return sc.mlp([6, *hidden, 3], output="softmax", seed=sum(hidden), **settings)

    def brier(outputs, classes):
        error = outputs - np.eye(3)[classes[:, 0]]
        return (error**2).mean(), 2 * error / error.size

    stopping = sc.AdamTrainer(300, 0.02, early_stopping=3, metrics=["roc_auc"], seed=3)
    jobs = [
        sc.Job(net(), sc.SGDTrainer(40, 0.1, momentum=0.9, seed=0)),
        sc.Job(net(9, scale_inputs="standard"), sc.AdamTrainer(7, seed=1), rows=slice(100, 300)),
        sc.Job(net(300, 300, dropout=0.1), sc.AdamWTrainer(6, batch_size=200, seed=2)),
        sc.Job(net(30), stopping, validation_rows=X[:, 5] > 0.5),
        sc.Job(net(31), stopping, rows=range(599, 300, -1), validation_rows=[0, 5, 5, 9, 70, 71]),
        sc.Job(net(100, 50), sc.RMSpropTrainer(9, 0.001, batch_size=600, clip_norm=0.1, seed=4)),
        sc.Job(net(8), sc.AdagradTrainer(20, schedule=lambda step: 0.99**step, seed=5)),
        sc.Job(net(7), sc.AdamTrainer(0)),
    ]
    return jobs + [sc.Job(net(5), sc.SGDTrainer(2, 0.1, loss=brier, seed=6))] * with_function


def outcomes(jobs):
    return [(job.history, job.history.best_epoch, job.net.predict(X).tobytes()) for job in jobs]
