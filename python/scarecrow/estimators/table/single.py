"""A table model with one network, of the user's own design, trained an epoch at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scarecrow.arrays import Rows
from scarecrow.estimators.table.classifier import TableClassifier
from scarecrow.estimators.table.columns import Number
from scarecrow.estimators.table.encoding import Encoding, Layout
from scarecrow.estimators.table.frames import read_frame
from scarecrow.estimators.table.model import TableModel
from scarecrow.layers.activations import ACTIVATIONS
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.embeddings import EmbeddingLayer
from scarecrow.many.jobs import Job, SharedData
from scarecrow.network import Sequential
from scarecrow.training.history import History
from scarecrow.training.rules import AdamTrainer


class Design(NamedTuple):
    """Hidden layers of one width, under Adam."""

    layers: int = 2
    neurons: int = 32
    activation: str = "relu"
    epochs: int = 60
    batch_size: int = 32
    rate: float = 0.003

    def network(self, layout: Layout, outputs: int, seed: int) -> Sequential:
        """Return an untrained network. For classes it gives logits."""
        layers: list[Layer] = []
        inputs = layout.inputs
        if layout.looked_up:
            layers.append(levels := EmbeddingLayer(inputs, layout.levels, columns=layout.looked_up))
            inputs = levels.output_count or inputs
        for _ in range(self.layers):
            layers += [DenseLayer(inputs, self.neurons), ACTIVATIONS[self.activation]()]
            inputs = self.neurons
        return Sequential([*layers, DenseLayer(inputs, outputs)], seed=seed)


def fit_design(
    model: TableModel,
    design: Design,
    columns: dict[str, NDArray[Any]],
    y: NDArray[Any],
    rows: tuple[Rows, Rows],
    stop: Event,
) -> Iterator[History]:
    """Yield an empty history, and then each epoch's. `model` is ready for use at every pause.

    Args:
        rows: Those to learn from, and those that are only scored.
        stop: Ends the training, even inside an epoch.
    """

    def watch(_: float) -> None:
        if stop.is_set():
            raise TimeoutError

    targets, _ = model._learn_targets(y, np.bincount(rows[0], minlength=len(y)).astype(np.float64))
    known = read_frame({name: cells[rows[0]] for name, cells in columns.items()})
    encoding = _without_ranks(Encoding.fit(known, model.column_types))
    classifies, seed = isinstance(model, TableClassifier), 0
    net = design.network(encoding.layout(), len(model.baseline_), seed)
    model.networks_, model.shares_, model.recipes_, model.oof_scores_ = [net], np.ones(1), [], {}
    model._adopt(encoding)
    trainer = AdamTrainer(
        1,
        design.rate,
        batch_size=design.batch_size,
        loss="cross_entropy" if classifies else "mse",
        metrics="accuracy" if classifies else "r2",
        seed=seed,
    )
    workshop = model._workshop(
        SharedData(encoding.encode(read_frame(columns)), targets, None, None)
    )
    yield History()
    for _ in range(design.epochs):
        try:
            watch(0)
            (history,) = workshop.train([Job(net, trainer, *rows)], watch=watch)
        except TimeoutError:
            return
        if history.error:
            raise history.error
        yield history


def _without_ranks(encoding: Encoding) -> Encoding:
    """Give each number once, by its size, so that a curve's bends are the network's own."""
    ends = {
        name: dataclasses.replace(each, knots=each.knots[:: len(each.knots) - 1], ranks=[0, 1])
        for name, each in encoding.columns.items()
        if isinstance(each, Number) and len(each.knots) > 2
    }
    return dataclasses.replace(encoding, columns=encoding.columns | ends)
