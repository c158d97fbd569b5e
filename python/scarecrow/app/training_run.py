"""One training run, at a pace that can be watched."""

import time
from collections import defaultdict
from collections.abc import Iterator
from threading import Event
from typing import Any

import numpy as np

from scarecrow._base.arrays import Doubles, Rows
from scarecrow.estimators.table.design import Design
from scarecrow.estimators.table.recipes import EFFORTS
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.holdout import divide, folds
from scarecrow.workflow.scores import score
from scarecrow.workflow.training import new_model

_FRAME_SECONDS = 0.15
MAX_SCORED_ROWS = 2000


class TrainingRun:
    """A model that learns a step at a time: an epoch, or for the automatic one a kind of network.

    Args:
        design: None for the automatic model.
        stop: Ends the run.

    Attributes:
        history: The loss, and the `score`, on the training and the validation rows.
    """

    def __init__(self, data: Dataset, design: Design | None, stop: Event) -> None:
        self.data, self.design, self.stop = data, design, stop
        self.holdout = divide(data, seed=0)
        # One network uses folds only to score texts, and takes all the rows for that.
        cv = 5 if design else folds(data, self.holdout.training)
        self.model = new_model(data, cv=cv, random_state=0, progress=False)
        self.score = "accuracy" if data.classifies else "r2"
        self.history: dict[str, list[float]] = defaultdict(list)
        self.unit = "epoch" if design else "round"
        effort = EFFORTS[self.model.effort]
        self.total = design.epochs if design else len(effort.recipes) + len(effort.refits)

    @property
    def done(self) -> int:
        """How many steps have been taken."""
        return len(self.history["loss"])

    @property
    def error(self) -> float:
        """A regressor's root mean squared error, on some of the validation rows."""
        rows = self.holdout.test[:MAX_SCORED_ROWS]
        return float(self._scores(rows)["rmse"])

    def outputs(self, rows: Rows) -> Doubles:
        """Return the present model's probabilities or numbers for some rows of the dataset."""
        return self.model.outputs_of(self.data.inputs.take(rows))

    def frames(self, seconds: float) -> Iterator[None]:
        """Train, for at least so long, and pause whenever a new frame is due."""
        start = time.monotonic()
        due = start if seconds else start + _FRAME_SECONDS  # at full speed, drawing waits its turn
        for _ in self._steps():
            if time.monotonic() >= due:
                yield
                due = time.monotonic() + _FRAME_SECONDS
            if self.done < self.total:
                self.stop.wait(start + seconds * (self.done + 1) / self.total - time.monotonic())

    def _scores(self, rows: Rows) -> dict[str, Any]:
        return score(self.model, self.outputs(rows), self.data.y[rows], np.ones(len(rows))).model

    def _steps(self) -> Iterator[None]:
        data, (training, test, _) = self.data, self.holdout
        if self.design:
            rows = training, test
            for epoch in self.model.fit_design(self.design, data.inputs, data.y, rows, self.stop):
                for name, values in epoch.items():
                    self.history[name] += values
                yield
            return
        random = np.random.default_rng(0)
        samples = [random.permutation(rows)[:MAX_SCORED_ROWS] for rows in (training, test)]
        inputs, y, groups = data.inputs.take(training), data.y[training], data.groups_of(training)
        for _ in self.model.fit_in_stages(inputs, y, groups=groups, stop=self.stop):
            for prefix, sample in zip(("", "val_"), samples, strict=True):
                found = self._scores(sample)
                # In the units of a network's own loss.
                loss = found["log_loss"] if data.classifies else found["rmse"] ** 2 / y.var()
                self.history[prefix + "loss"].append(loss)
                self.history[prefix + self.score].append(found[self.score])
            yield
