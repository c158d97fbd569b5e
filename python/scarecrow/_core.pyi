from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Doubles: TypeAlias = NDArray[np.float64]
_Rows: TypeAlias = NDArray[np.int64]
_Table: TypeAlias = NDArray[Any]
_Subset: TypeAlias = tuple[_Table, _Table | None, _Table | None, _Rows | None]

VERSION: str
MOST_ROWS: int
MOST_WAVE_OUTPUTS: int

class Domain:
    number: ClassVar[Domain]
    non_negative: ClassVar[Domain]
    probability: ClassVar[Domain]
    distribution: ClassVar[Domain]
    class_index: ClassVar[Domain]

class Kind:
    dense: ClassVar[Kind]
    copy: ClassVar[Kind]
    add: ClassVar[Kind]
    softmax: ClassVar[Kind]
    layer_norm: ClassVar[Kind]
    scale: ClassVar[Kind]
    blend: ClassVar[Kind]
    periodic: ClassVar[Kind]
    lookup: ClassVar[Kind]

class Metric:
    __members__: ClassVar[dict[str, Metric]]

class Plane:
    weights: ClassVar[Plane]
    first_moment: ClassVar[Plane]
    second_moment: ClassVar[Plane]
    best: ClassVar[Plane]

class Pause:
    time: ClassVar[Pause]
    epoch: ClassVar[Pause]
    factors: ClassVar[Pause]
    gradient: ClassVar[Pause]
    validation_loss: ClassVar[Pause]
    finished: ClassVar[Pause]
    diverged: ClassVar[Pause]

class LayerSpec:
    def __init__(
        self,
        kind: Kind,
        width: int,
        activation: str = "identity",
        parameter: float = 0,
        dropout: float = 0,
        has_bias: bool = False,
        shortcut: int = 0,
        epsilon: float = 0,
        columns: int = 0,
        count: int = 0,
        each: int = 0,
    ) -> None: ...
    @property
    def width(self) -> int: ...

class Objective:
    def __init__(
        self,
        loss: str,
        parameters: Sequence[float],
        skips_last_layer: bool,
        multi_label: bool,
        domain: Domain,
        metrics: Sequence[Metric],
        /,
    ) -> None: ...

class Rule:
    def __init__(
        self,
        formula: str,
        rate: float,
        l1: float,
        l2: float,
        clip_norm: float,
        momentum: float = 0,
        memory: float = 0,
        epsilon: float = 0,
        weight_decay: float = 0,
        early_epsilon: float = False,
        reported_penalty: float = 0,
    ) -> None: ...

class Watch:
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(
        self, column: int, maximise: bool, min_delta: float, relative: bool, patience: int, /
    ) -> None: ...

class RunSettings:
    def __init__(
        self,
        epochs: int,
        batch_size: int,
        shuffle: bool,
        seed: int,
        stopping: Watch,
        plateau: Watch,
        plateau_factor: float,
        lowest_rate_factor: float,
        /,
    ) -> None: ...
    def order(self, count: int, lifetime_epoch: int, /) -> _Rows: ...

class Progress:
    lifetime_epochs: int
    lifetime_steps: int
    epoch: int
    step: int
    row: int
    rate_factor: float
    best_epoch: int
    stopped_early: bool
    loss_sum: float
    correct_sum: float
    absolute_error_sum: float
    squared_error_sum: float
    stopping_best: float
    stopping_waited: int
    plateau_best: float
    plateau_waited: int

class Engine:
    progress: Progress
    def __init__(self, inputs: int, layers: Sequence[LayerSpec], /) -> None: ...
    @property
    def revision(self) -> int: ...
    def read(self, plane: Plane, first: int, last: int, /) -> _Floats | None: ...
    def write(self, plane: Plane, first: int, last: int, flat: _Floats, /) -> None: ...
    def set_tensor(
        self, tensor: int, rate_factor: float, decay_factor: float, frozen: bool, /
    ) -> None: ...
    def set_scaling(
        self, of_targets: bool, centre: Sequence[float], spread: Sequence[float], /
    ) -> None: ...
    def optimizer(self) -> tuple[str, list[int]] | None: ...
    def set_optimizer(self, rule: Rule, updates: Sequence[int], /) -> None: ...
    def clear_optimizer(self) -> None: ...
    def history(self, first: int, /) -> list[float]: ...
    def set_history(self, history: Sequence[float], /) -> None: ...
    def begin_run(self) -> None: ...
    def conclude(self) -> None: ...
    def predict(self, inputs: object, threads: int, /) -> _Floats | None: ...
    def score(
        self,
        objective: Objective,
        inputs: _Table,
        targets: _Table | None,
        weights: _Table | None,
        threads: int,
        /,
    ) -> list[float]: ...
    def step(
        self,
        objective: Objective,
        rule: Rule,
        schedule: float,
        seed: int,
        inputs: object,
        targets: object,
        weights: object,
        threads: int,
        /,
    ) -> float | None: ...
    def forward(self, inputs: _Table, seed: int | None, threads: int, /) -> list[_Floats]: ...
    def backward(
        self, inputs: _Table, seed: int | None, output_gradient: _Table, threads: int, /
    ) -> tuple[list[_Floats], _Floats]: ...
    def update(self, rule: Rule, schedule: float, gradient: _Floats, threads: int, /) -> bool: ...

class Subset:
    def __init__(self, arrays: _Subset, /) -> None: ...

class Device:
    @property
    def name(self) -> str: ...
    def predict(self, engine: Engine, inputs: _Table, /) -> _Floats: ...

class Population:
    def __init__(self, sessions: Sequence[Session], threads: int, /) -> None: ...
    def advance(self, seconds: float, /) -> list[int]: ...
    def readmit(self, member: int, /) -> None: ...
    def steps_done(self) -> int: ...

class Session:
    def __init__(
        self,
        engine: Engine,
        objective: Objective,
        rule: Rule,
        settings: RunSettings,
        training: Subset,
        validation: Subset | None,
        threads_or_device: int | Device,
        /,
    ) -> None: ...
    @property
    def pause(self) -> Pause: ...
    def open(self) -> None: ...
    def set_factors(self, first_step: int, factors: _Doubles, /) -> None: ...
    def advance(self, pauses_after_epochs: bool, seconds: float, /) -> Pause: ...
    def close(self) -> None: ...
    def status(self) -> tuple[Progress, list[float]]: ...
    def preview_batch(self) -> tuple[_Rows, _Floats]: ...
    def give_gradient(self, loss: float, gradient: _Floats, /) -> None: ...
    def give_validation_loss(self, loss: float, /) -> None: ...

# Not subclasses at run time, but with the same methods.
class DeviceSession(Session): ...
class DevicePopulation(Population): ...

def open_device(path: str, /) -> Device: ...
def readable(array: object, /) -> bool: ...
def check(table: _Table, name: str, domain: Domain, classes: int, /) -> None: ...
def summarise(
    table: _Table, rows: _Rows | None, /
) -> tuple[_Doubles, _Doubles, _Doubles, _Doubles]: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def choose_instruction_set(name: str, /) -> None: ...
def has_openmp() -> bool: ...
def default_threads() -> int: ...
def set_thread_quota(threads: int, /) -> None: ...
