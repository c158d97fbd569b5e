"""How far each trainer has come in its schedule, in a loop of `step` or `update` on one network."""

from collections import deque
from dataclasses import dataclass

# A network forgets all but its latest trainers, so that it does not grow in a loop that makes many.
_MAX_TRAINERS = 64


@dataclass
class Position:
    """A trainer's count of steps. The trainer itself is not saved, so its settings stand for it."""

    settings: str | None  # None in a version 1 file, where it suits any trainer
    steps: int = 0
    trainer: object = None


class SchedulePositions:
    """The positions of a network's trainers, the latest first."""

    def __init__(self) -> None:
        self.positions: deque[Position] = deque(maxlen=_MAX_TRAINERS)

    def of(self, trainer: object, settings: str) -> Position:
        """Return the trainer's own position, or one saved with its settings, or else a new one."""
        for position in self.positions:
            if position.trainer is trainer:
                return position
        for position in self.positions:
            if position.trainer is None and position.settings in (None, settings):
                position.trainer, position.settings = trainer, settings
                return position
        self.positions.appendleft(Position(settings, 0, trainer))
        return self.positions[0]
