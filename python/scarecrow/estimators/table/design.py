"""One network of the user's own design, for a table model that is trained an epoch at a time."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from threading import Event
from typing import NamedTuple

import numpy as np

from scarecrow._base.arrays import Rows
from scarecrow.layers.activations import ACTIVATIONS
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.embeddings import EmbeddingLayer
from scarecrow.model.network import Sequential
from scarecrow.parallel.executor import Executor
from scarecrow.parallel.jobs import Job
from scarecrow.tabular.encoders import Number
from scarecrow.tabular.schema import Layout, Schema
from scarecrow.training.history import History
from scarecrow.training.optimizers import AdamTrainer


class Design(NamedTuple):
    """Hidden layers of one width, under Adam."""

    layers: int = 2
    neurons: int = 32
    activation: str = "relu"
    epochs: int = 60
    batch_size: int = 32
    rate: float = 0.003

    def network(self, layout: Layout, outputs: int) -> Sequential:
        """Return an untrained network. For classes it gives logits."""
        layers: list[Layer] = []
        inputs = layout.inputs
        if layout.embedded:
            layers.append(levels := EmbeddingLayer(inputs, layout.levels, columns=layout.embedded))
            inputs = levels.output_count or inputs
        for _ in range(self.layers):
            layers += [DenseLayer(inputs, self.neurons), ACTIVATIONS[self.activation]()]
            inputs = self.neurons
        return Sequential([*layers, DenseLayer(inputs, outputs)], seed=0)

    def train(
        self,
        net: Sequential,
        executor: Executor,
        rows: tuple[Rows, Rows],
        classifies: bool,
        stop: Event,
    ) -> Iterator[History]:
        """Yield each epoch's scores. Setting `stop` ends the training, even inside an epoch."""

        def check_stop(_: float) -> None:
            if stop.is_set():
                raise TimeoutError

        loss, metric = ("cross_entropy", "accuracy") if classifies else ("mse", "r2")
        trainer = AdamTrainer(
            1, self.rate, batch_size=self.batch_size, loss=loss, metrics=metric, seed=0
        )
        with suppress(TimeoutError):
            for _ in range(self.epochs):
                check_stop(0)
                (history,) = executor.train([Job(net, trainer, *rows)], on_progress=check_stop)
                if history.error:
                    raise history.error
                yield history


def without_ranks(schema: Schema) -> Schema:
    """Drop the quantile transform, so that any bend in a fitted curve is the network's own."""
    ends = {
        name: dataclasses.replace(each, knots=each.knots[[0, -1]], ranks=np.arange(2.0))
        for name, each in schema.encoders.items()
        if isinstance(each, Number) and len(each.knots) > 2
    }
    return dataclasses.replace(schema, encoders=schema.encoders | ends)
