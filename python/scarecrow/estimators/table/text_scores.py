"""Learning what a column of text says about the targets, with one sparse linear layer.

Its outputs are inputs of the table's networks (stacking). A training row gets them from a layer
that did not learn from it, and a new row from one that learned from all.
"""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from scarecrow._base.arrays import Floats
from scarecrow.data.repeated_folds import Partition
from scarecrow.estimators.table.selection import Task, out_of_fold
from scarecrow.estimators.table.stopping import train_together
from scarecrow.layers.dense import DenseLayer
from scarecrow.model.network import Sequential
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.tabular.text import Text
from scarecrow.training.optimizers import AdagradTrainer

_MAX_WEIGHTS = 10_000_000


def learn_text(
    encoder: Text,
    texts: NDArray[Any],
    task: Task,
    executor_for: Callable[[Any], Executor],
    folds: Partition,
    on_progress: Callable[[float], None],
) -> tuple[Text, Floats]:
    """Return the encoder with its weights, and the training rows' scores."""
    encoder = encoder.commonest(_MAX_WEIGHTS // task.outputs)
    x = sparse.csr_array(encoder.tf_idf(texts), (len(texts), len(encoder.idf)))
    executor = executor_for(x)
    trainer = AdagradTrainer(
        int(np.clip(1000 / np.sqrt(len(texts)), 2, 60)),
        0.2 if task.classifies else 0.1,
        batch_size=32,
        epsilon=1e-3,
        loss=task.loss,
        metrics=(),
        seed=0,
    )
    everything = np.unique(np.concatenate([rows for fold in folds for rows in fold]))
    jobs = [
        Job(Sequential([DenseLayer(x.shape[1], task.outputs, sparse=True)]), trainer, rows)
        for rows in (*(training for training, _ in folds), everything)
    ]
    for job in jobs:
        job.net.parameters = np.zeros(job.net.parameter_count)
    *networks, final = (job.net for job in jobs)
    predict = out_of_fold(executor, folds, task.outputs)
    with suppress(TimeoutError):  # the networks are left at their best so far
        train_together(
            executor, jobs, lambda: task.validation_loss(*predict(networks)), on_progress
        )
    predictions, rows = predict(networks)
    weights = final.parameters.reshape(-1, task.outputs).copy()
    if task.classifies:  # logits are defined only up to a shift
        predictions = predictions[:, 1:] - predictions[:, :1]
        weights = weights[:, 1:] - weights[:, :1]

    centre, spread = predictions.mean(axis=0), predictions.std(axis=0).max() or 1
    weights[-1] -= centre
    scores = np.zeros((len(texts), len(centre)), np.float32)
    scores[rows] = (predictions - centre) / spread
    return dataclasses.replace(encoder, weights=(weights / spread).astype(np.float32)), scores
