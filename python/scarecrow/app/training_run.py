"""One training run, at a pace that can be watched."""

import time
from collections import defaultdict
from collections.abc import Iterator
from threading import Event

import numpy as np

from scarecrow.estimators.table.design import Design
from scarecrow.estimators.table.recipes import EFFORTS
from scarecrow.workflow.dataset import Dataset
from scarecrow.workflow.holdout import divide
from scarecrow.workflow.scores import score
from scarecrow.workflow.training import new_model, refuse_outliers

_FRAME_SECONDS = 0.15
_MAX_SCORED_ROWS = 2000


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
        refuse_outliers(data, "use the command: scarecrow train --keep-outliers")
        self.holdout = divide(data, seed=0)
        self.model = new_model(data, random_state=0, progress=False)
        self.score = "accuracy" if data.classifies else "r2"
        self.history: dict[str, list[float]] = defaultdict(list)
        self.unit = "epoch" if design else "round"
        effort = EFFORTS[self.model.effort]
        self.total = design.epochs if design else len(effort.recipes) + len(effort.refits)

    @property
    def done(self) -> int:
        """How many steps have been taken."""
        return len(self.history["loss"])

    def frames(self, seconds: float) -> Iterator[None]:
        """Train, for at least so long, and pause whenever a new frame is due."""
        start, due = time.monotonic(), 0.0
        for _ in self._steps():
            if time.monotonic() >= due:
                yield
                due = time.monotonic() + _FRAME_SECONDS
            if self.done < self.total:
                self.stop.wait(start + seconds * (self.done + 1) / self.total - time.monotonic())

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
        samples = [random.permutation(rows)[:_MAX_SCORED_ROWS] for rows in (training, test)]
        for _ in self.model.fit_in_stages(
            data.inputs.take(training), data.y[training], stop=self.stop
        ):
            for prefix, sample in zip(("", "val_"), samples, strict=True):
                found = score(
                    self.model,
                    self.model.outputs_of(data.inputs.take(sample)),
                    data.y[sample],
                    np.ones(len(sample)),
                ).model
                # In the units of a network's own loss.
                loss = (
                    found["log_loss"]
                    if data.classifies
                    else found["rmse"] ** 2 / data.y[training].var()
                )
                self.history[prefix + "loss"].append(loss)
                self.history[prefix + self.score].append(found[self.score])
            yield
