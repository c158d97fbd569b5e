"""The settings that all trainers share."""

import dataclasses
import numbers
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

from scarecrow import _core
from scarecrow._base import checks
from scarecrow.model.losses import Loss, LossFunction, as_loss
from scarecrow.model.objective import Metrics, Objective, as_metrics, name_of
from scarecrow.model.state import State
from scarecrow.training.monitors import EarlyStopping, ReduceOnPlateau
from scarecrow.training.schedules import Schedule, StepSchedule

DEFAULT_BATCH_SIZE = 32


@dataclass(frozen=True)
class Settings(ABC):
    """See `Trainer`."""

    epochs: int | None = None
    rate: float = 1e-3
    _: KW_ONLY
    batch_size: int | Literal["all"] | None = None
    loss: str | Loss | LossFunction | None = None
    metrics: Metrics | None = None
    schedule: StepSchedule | ReduceOnPlateau | None = None
    fade: StepSchedule | None = None
    early_stopping: EarlyStopping | int | None = None
    shuffle: bool = True
    l1: float = 0.0
    l2: float = 0.0
    clip_norm: float | None = None
    ema: float | None = None
    precision: str = "float32"
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None:
            self._set("epochs", checks.integer("epochs", self.epochs))
        if isinstance(self.batch_size, str):
            checks.choice("batch_size, as text,", self.batch_size, ["all"])
        elif self.batch_size is not None:
            self._set("batch_size", checks.integer("batch_size", self.batch_size, 1))
        for name in ("rate", "l1", "l2"):
            self._check_real(name, at_least=0)
        if self.clip_norm is not None:
            self._check_real("clip_norm", above=0)
        if self.ema is not None:
            self._check_real("ema", above=0, below=1)
        if self.loss is not None:
            as_loss(self.loss)
        if self.metrics is not None:
            self._set("metrics", as_metrics(self.metrics))
        if not isinstance(self.schedule, ReduceOnPlateau):
            _check_schedule("schedule", self.schedule)
        _check_schedule("fade", self.fade)
        self._set("early_stopping", _as_early_stopping(self.early_stopping))
        checks.allows_bfloat16(self.precision)
        self._set("shuffle", checks.flag("shuffle", self.shuffle))
        self._set("seed", checks.optional_seed(self.seed))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check_real(self, name: str, **bounds: float) -> None:
        self._set(name, checks.real(name, getattr(self, name), **bounds))

    @abstractmethod
    def _optimizer(self) -> tuple[str, dict[str, float]]:
        """Return the optimizer's name in cpp/math/optimizers.h, and its own hyperparameters."""

    @cached_property
    def _config(self) -> _core.OptimizerConfig:
        name, own = self._optimizer()
        shared = {
            "l1": self.l1,
            "l2": self.l2,
            "clip_norm": self.clip_norm or 0,
            "ema": self.ema or 0,
        }
        return _core.OptimizerConfig(name, learning_rate=self.rate, **shared, **own)

    @cached_property
    def _bfloat16(self) -> bool:
        return checks.allows_bfloat16(self.precision)

    def _follows_crate(self, state: State) -> bool:
        """Return whether the defaults are the crate's: one batch, and summed squared errors."""
        return False

    def _objective(self, state: State) -> Objective:
        crate_loss = self.loss is None and self._follows_crate(state)
        return state.objective("sum_squared" if crate_loss else self.loss, self.metrics)

    def _batch_rows(self, state: State, rows: int) -> int:
        size = self.batch_size or ("all" if self._follows_crate(state) else DEFAULT_BATCH_SIZE)
        return rows if size == "all" else min(size, rows)

    @cached_property
    def _identity(self) -> dict[str, str]:
        """The settings that a resumed run must share with the one that it finishes."""
        identity = {"trainer": type(self).__name__}
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            identity[name] = "a function" if callable(value) else repr(value)
        if isinstance(self.metrics, tuple):  # a function's repr has its address
            identity["metrics"] = repr(tuple(map(name_of, self.metrics)))
        if all(each is None for each in (self.schedule, self.fade, self.early_stopping, self.ema)):
            identity["epochs"] = "any"  # nothing depends on the length, so the run may grow
        return identity

    @cached_property
    def _identity_text(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._identity.items())

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _check_schedule(name: str, setting: object) -> None:
    is_function = callable(setting) and not isinstance(setting, type)
    if not is_function and not isinstance(setting, Schedule | None):
        raise ValueError(
            f"{name} must be one such as sc.CosineDecay(), or a function of the step, not "
            f"{setting!r}."
        )


def _as_early_stopping(setting: object) -> EarlyStopping | None:
    if setting is None or isinstance(setting, EarlyStopping):
        return setting
    if isinstance(setting, bool):
        return EarlyStopping() if setting else None
    if isinstance(setting, numbers.Integral):
        return EarlyStopping(int(setting))
    raise ValueError(f"early_stopping must be a patience or an sc.EarlyStopping, not {setting!r}.")
