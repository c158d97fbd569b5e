"""Training whose loop over epochs belongs to the caller, as in the MLP estimators."""

import math

from scarecrow import _core
from scarecrow._base import checks, devices
from scarecrow._base.arrays import Doubles, Floats, Matrix, Rows
from scarecrow.model.losses import Loss
from scarecrow.model.network import Sequential, state_of
from scarecrow.training import run
from scarecrow.training.schedules import DECAY, LOSS


class EpochDriver:
    """Takes a network through one epoch at a time, or finds its loss and gradient.

    Args:
        optimizer: Its name in cpp/math/optimizers.h. None for `loss_and_gradient` alone.
        hyperparameters: The optimizer's. Biases are not penalised.
        seed: For shuffling and dropout.
        start: The counter that their random numbers start from.
    """

    def __init__(
        self,
        net: Sequential,
        loss: Loss,
        optimizer: str | None,
        hyperparameters: dict[str, float],
        *,
        batch_size: int,
        seed: int,
        start: int,
        threads: int | None,
        device: str,
        precision: str = "float32",
    ) -> None:
        self.state = state_of(net)
        self.objective, self._engine = self.state.objective(loss, ()), self.state.engine
        for tensor in range(1, self.state.blueprint.tensor_count, 2):
            self._engine.set_tensor(tensor, 1, 0, False)
        progress = self._engine.progress
        progress.lifetime_epochs = progress.lifetime_steps = start
        self._engine.progress = progress
        self._config = _core.OptimizerConfig(optimizer or "sgd", **hyperparameters)
        self._settings = {
            shuffle: _core.EpochSettings(
                checks.MAX_COUNT, batch_size, shuffle, seed, gradient_only=not optimizer
            )
            for shuffle in (False, True)
        }
        self._place = (
            checks.thread_count(threads),
            devices.resolve(device),
            checks.allows_bfloat16(precision),
        )
        self._session: _core.Session | None = None

    def order(self, rows: int, epoch: int, shuffle: bool) -> Rows:
        """Return the order in which an epoch, counted on from `start`, takes so many rows."""
        return self._settings[shuffle].order(rows, epoch)

    def open(self, x: Matrix, y: Matrix, weights: Matrix | None, shuffle: bool) -> None:
        """Use these checked rows from now on. A device keeps its copy of them until `close`."""
        self.close()
        data = self._settings[shuffle], _core.Subset((x, y, weights, None)), None
        session = _core.Session(
            self._engine, self.objective.native, self._config, *data, *self._place
        )
        session.open()
        self._session = session
        self._engine.begin_run()

    def epoch(self, factors: Doubles) -> float:
        """Take an epoch with factors [steps, 4]. Return its loss, or NaN if it diverged."""
        assert self._session
        progress = self._engine.progress
        self._session.set_factors(progress.step, factors)
        while (pause := self._session.advance(True, run.SLICE_SECONDS)) == _core.Pause.time:
            pass
        return math.nan if pause in run.ENDINGS else self._engine.history(progress.epoch)[0]

    def loss_and_gradient(self, factors: Doubles) -> tuple[float, Floats]:
        """Return those of all the rows, with the penalties, under one step's factors [4]."""
        assert self._session
        return self._session.loss_and_gradient(factors[DECAY], factors[LOSS], run.SLICE_SECONDS)

    def close(self) -> None:
        """Bring the network up to date, and free the device."""
        if self._session:
            self._session.close()
        self._session = None
