"""Schedules. Each gives the factor by which the trainer's rate is multiplied at each step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Rows


class Length(NamedTuple):
    """How long a run is. A loop of `trainer.step` has no length."""

    epochs: int
    steps_per_epoch: int


class Schedule(ABC):
    """A rate that depends on the step alone."""

    @abstractmethod
    def _factors(self, steps: Rows, length: Length | None) -> Doubles:
        """Return the factors for steps counted from 0."""


@dataclass(frozen=True)
class _Decay(Schedule):
    factor: float
    every: int = 1
    _: KW_ONLY
    unit: str = "steps"

    def __post_init__(self) -> None:
        checks.real("factor", self.factor, above=0, at_most=1)
        checks.integer("every", self.every, 1)
        checks.choice("unit", self.unit, ["steps", "epochs"])

    def _period(self, length: Length | None) -> float:
        if self.unit == "steps":
            return float(self.every)
        if length is None:
            raise ValueError('A loop of your own has no epochs. Give the schedule unit="steps".')
        return float(self.every * length.steps_per_epoch)


class StepDecay(_Decay):
    """Multiplies the rate by `factor` after each `every` steps, or epochs if `unit="epochs"`."""

    def _factors(self, steps: Rows, length: Length | None) -> Doubles:
        return np.power(self.factor, np.floor(steps / self._period(length)))


class ExponentialDecay(_Decay):
    """Lowers the rate smoothly, by `factor` in each `every` steps or, by `unit`, epochs."""

    def _factors(self, steps: Rows, length: Length | None) -> Doubles:
        return np.power(self.factor, steps / self._period(length))


def _check_steps(given: int | None) -> None:
    if given is not None:
        checks.integer("steps", given, 1)


def _total_steps(given: int | None, length: Length | None) -> int:
    if given is not None:
        return given
    if length is None:
        raise ValueError("A loop of your own has no known length. Give the schedule steps=.")
    return length.epochs * length.steps_per_epoch


def _cosine(start: float, end: float, elapsed: NDArray[Any], duration: float) -> Doubles:
    share = np.clip(elapsed / duration, 0, 1) if duration > 0 else np.ones(len(elapsed))
    factors: Doubles = end + (start - end) * (1 + np.cos(np.pi * share)) / 2
    return factors


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """Rises in a line to the full rate, then falls along half a cosine.

    Args:
        warmup: How long it rises: a number of steps, or a share of the run below 1.
        final: The factor at the end.
        steps: The length of the schedule; by default, that of the run.
    """

    warmup: float = 0
    _: KW_ONLY
    final: float = 0.0
    steps: int | None = None

    def __post_init__(self) -> None:
        if checks.real("warmup", self.warmup, at_least=0) >= 1:
            checks.integer("A warmup in steps", self.warmup)
        checks.real("final", self.final, at_least=0)
        _check_steps(self.steps)

    def _factors(self, steps: Rows, length: Length | None) -> Doubles:
        total = _total_steps(self.steps, length)
        warmup = self.warmup if self.warmup >= 1 else round(self.warmup * total)
        falling = _cosine(1, self.final, steps - warmup, total - warmup)
        return np.where(steps < warmup, (steps + 1) / max(warmup, 1), falling)


@dataclass(frozen=True)
class OneCycle(Schedule):
    """Rises to the full rate and falls far below it, along cosines. Momentum does not change.

    Args:
        warmup: The share of the run spent rising.
        start: The factor at the first step.
        final: The factor at the last.
        steps: The length of the schedule; by default, that of the run.
    """

    warmup: float = 0.3
    _: KW_ONLY
    start: float = 1 / 25
    final: float = 1 / 250_000
    steps: int | None = None

    def __post_init__(self) -> None:
        checks.real("warmup", self.warmup, at_least=0, at_most=1)
        checks.real("start", self.start, at_least=0)
        checks.real("final", self.final, at_least=0)
        _check_steps(self.steps)

    def _factors(self, steps: Rows, length: Length | None) -> Doubles:
        total = _total_steps(self.steps, length)
        peak = self.warmup * total - 1
        falling = _cosine(1, self.final, steps - peak, total - 1 - peak)
        return np.where(steps <= peak, _cosine(self.start, 1, steps, peak), falling)


@dataclass(frozen=True)
class Cycles(Schedule):
    """Rises from zero to the full rate and back along a cosine, each time twice as slowly.

    Args:
        count: How many times.
        steps: The length of the schedule; by default, that of the run.
    """

    count: int = 4
    _: KW_ONLY
    steps: int | None = None

    def __post_init__(self) -> None:
        checks.integer("count", self.count, 1, 50)
        _check_steps(self.steps)

    def _factors(self, steps: Rows, length: Length | None) -> Doubles:
        elapsed = np.minimum((steps + 0.5) / _total_steps(self.steps, length), 1)
        turns = np.log2(1 + (2.0**self.count - 1) * elapsed)
        factors: Doubles = (1 - np.cos(2 * np.pi * turns)) / 2
        return factors


@dataclass(frozen=True)
class LateDecay(Schedule):
    """Stays at 1, and then falls to zero along half a cosine.

    Args:
        hold: The share of the run for which it stays.
        steps: The length of the schedule; by default, that of the run.
    """

    hold: float = 0.5
    _: KW_ONLY
    steps: int | None = None

    def __post_init__(self) -> None:
        checks.real("hold", self.hold, at_least=0, below=1)
        _check_steps(self.steps)

    def _factors(self, steps: Rows, length: Length | None) -> Doubles:
        total = _total_steps(self.steps, length)
        return _cosine(1, 0, steps - self.hold * total, (1 - self.hold) * total)


StepSchedule: TypeAlias = Schedule | Callable[[int], float]
# The columns of the engine's table of factors.
RATE, DECAY, DROPOUT, LOSS = range(4)


def factors(schedule: StepSchedule, first: int, last: int, length: Length | None) -> Doubles:
    """Return a schedule's factors, or a function's, for the steps from `first` up to `last`."""
    if isinstance(schedule, Schedule):
        return schedule._factors(np.arange(first, last), length)
    values = [schedule(step) for step in range(first, last)]
    for step, value in enumerate(values, first):
        if type(value) is not float or not 0 <= value <= checks.FLOAT32_MAX:
            number = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
            checks.real(f"The schedule's factor at step {step}", number, at_least=0)
    return np.array(values, np.float64).ravel()


class FactorCache:
    """Evaluates schedules ahead, for many steps at a time. Like runs share a table."""

    def __init__(self, steps: int = 4096) -> None:
        self._steps = steps
        self._latest: dict[object, tuple[int, Doubles]] = {}

    def covering(
        self, rate: StepSchedule | None, fade: StepSchedule | None, length: Length, step: int
    ) -> tuple[int, Doubles]:
        """Return the first step and the factors [steps, 4] of a table that has `step`."""
        key = *(each if isinstance(each, Schedule) else id(each) for each in (rate, fade)), length
        first = step - step % self._steps
        if key not in self._latest or self._latest[key][0] != first:
            last = min(first + self._steps, length.epochs * length.steps_per_epoch)
            table = np.ones((max(last - first, 0), 4))
            if rate is not None:
                table[:, RATE] = factors(rate, first, last, length)
            if fade is not None:
                table[:, DECAY] = table[:, DROPOUT] = factors(fade, first, last, length)
                checks.real("A factor of fade", table[:, DROPOUT].max(initial=0), at_most=1)
            self._latest[key] = first, table
        return self._latest[key]
