"""Settings that follow a score from epoch to epoch."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from scarecrow import _core
from scarecrow._base import checks
from scarecrow.model.objective import HIGHER_IS_BETTER, METRICS


def _check_monitor(monitor: object, mode: object) -> None:
    if not isinstance(monitor, str | None):
        raise ValueError(f'monitor must be a name such as "val_loss", not {monitor!r:.60}.')
    checks.choice("mode", mode or "min", ("min", "max"))


def _monitor(
    monitor: str | None,
    mode: str | None,
    columns: Sequence[str],
    min_delta: float,
    relative: bool,
    patience: int,
) -> _core.Monitor:
    name = monitor or ("val_loss" if "val_loss" in columns else "loss")
    if name not in columns:
        needs = "validation=" if name.removeprefix("val_") in columns else "it among the metrics"
        raise ValueError(
            f"Cannot monitor {name!r}: this run measures {', '.join(columns)}. Pass {needs}."
        )
    if mode is None and name.removeprefix("val_") not in ("loss", *METRICS):
        raise ValueError(f'To monitor {name!r}, say which way is better: mode="min" or mode="max".')
    maximise = mode == "max" if mode else name.removeprefix("val_") in HIGHER_IS_BETTER
    return _core.Monitor(columns.index(name), maximise, min_delta, relative, patience)


@dataclass(frozen=True)
class EarlyStopping:
    """Stops a run that no longer improves. However it ends, the best epoch's weights are restored.

    Args:
        patience: How many epochs in a row may fail to improve.
        monitor: A name in the history. By default "val_loss", or "loss" without validation.
        min_delta: How much better a score must be to count.
        mode: "min" or "max": which way is better, for a metric that is a function.
    """

    patience: int = 10
    _: KW_ONLY
    monitor: str | None = None
    min_delta: float = 0.0
    mode: str | None = field(default=None, repr=False)  # a saved run is matched by the repr

    def __post_init__(self) -> None:
        object.__setattr__(self, "patience", checks.integer("patience", self.patience))
        checks.real("min_delta", self.min_delta, at_least=0)
        _check_monitor(self.monitor, self.mode)

    def _monitor(self, columns: Sequence[str]) -> _core.Monitor:
        return _monitor(self.monitor, self.mode, columns, self.min_delta, False, self.patience)


@dataclass(frozen=True)
class ReduceOnPlateau:
    """A schedule that multiplies the rate by `factor` whenever a score stalls.

    Args:
        factor: Between 0 and 1.
        patience: How many epochs in a row may fail to improve; one more lowers the rate.
        monitor: A name in the history. By default "val_loss", or "loss" without validation.
        threshold: The share of the best score by which a score must be better to count.
        lowest: The rate never falls below this share of the trainer's.
        mode: As for `EarlyStopping`.
    """

    factor: float = 0.1
    patience: int = 10
    _: KW_ONLY
    monitor: str | None = None
    threshold: float = 1e-4
    lowest: float = 0.0
    mode: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        checks.real("factor", self.factor, above=0, below=1)
        checks.integer("patience", self.patience)
        checks.real("threshold", self.threshold, at_least=0)
        checks.real("lowest", self.lowest, at_least=0, at_most=1)
        _check_monitor(self.monitor, self.mode)

    def _monitor(self, columns: Sequence[str]) -> _core.Monitor:
        return _monitor(self.monitor, self.mode, columns, self.threshold, True, self.patience)
