from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Doubles: TypeAlias = NDArray[np.float64]
_Rows: TypeAlias = NDArray[np.int64]
_Matrix: TypeAlias = NDArray[Any]
_Subset: TypeAlias = tuple[_Matrix, _Matrix | None, _Matrix | None, _Rows | None]

VERSION: str
MAX_ROWS: int
MAX_METRICS: int
MAX_PERIODIC_WIDTH: int

class Domain:
    number: ClassVar[Domain]
    non_negative: ClassVar[Domain]
    probability: ClassVar[Domain]
    distribution: ClassVar[Domain]
    class_index: ClassVar[Domain]

class Metric:
    __members__: ClassVar[dict[str, Metric]]

class Pause:
    time: ClassVar[Pause]
    epoch: ClassVar[Pause]
    factors: ClassVar[Pause]
    gradient: ClassVar[Pause]
    scores: ClassVar[Pause]
    finished: ClassVar[Pause]
    diverged: ClassVar[Pause]

class SparseMatrix:
    is_canonical: bool
    def __init__(
        self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], columns: int, /
    ) -> None: ...

class NumberEncoders:
    def add(self, knots: list[float], ranks: list[float], /, *settings: float) -> None: ...
    def encode(self, columns: Sequence[_Doubles], matrix: _Floats, threads: int, /) -> None: ...

class KeyIndex:
    def __init__(self, keys: _Rows, /) -> None: ...
    def find(self, keys: _Rows, threads: int, /) -> _Rows: ...

class Vocabulary:
    def __init__(self, words: Sequence[str], pairs: _Rows, idf: _Floats, /) -> None: ...
    def tf_idf(self, texts: Sequence[str], threads: int, /) -> tuple[_Floats, _Rows, _Rows]: ...

class LayerSpec:
    def __init__(
        self,
        operation: str,
        width: int,
        activation: str = "identity",
        dropout: float = 0,
        has_bias: bool = False,
        shortcut: int = 0,
        ints: Sequence[int] = (),
        floats: Sequence[float] = (),
        sparse_updates: bool = False,
        quantized: bool = False,
    ) -> None: ...

class Objective:
    skips_last_layer: bool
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

class OptimizerConfig:
    def __init__(self, name: str, /, **hyperparameters: float) -> None: ...

class Monitor:
    def __init__(
        self, column: int, maximise: bool, min_delta: float, relative: bool, patience: int, /
    ) -> None: ...

class EpochSettings:
    def __init__(
        self,
        epochs: int,
        batch_size: int,
        shuffle: bool,
        seed: int,
        stopping: Monitor = ...,
        plateau: Monitor = ...,
        plateau_factor: float = 1,
        min_rate_factor: float = 0,
        gradient_only: bool = False,
        is_part: bool = False,
    ) -> None: ...
    def order(self, count: int, lifetime_epoch: int, /) -> _Rows: ...

class Progress:  # the fields that Python names; a snapshot lists them all
    lifetime_epochs: int
    lifetime_steps: int
    epoch: int
    step: int
    row: int
    best_epoch: int
    stopped_early: bool

class Engine:
    progress: Progress
    preconditioners: _Floats
    def __init__(self, inputs: int, layers: Sequence[LayerSpec], /) -> None: ...
    @property
    def revision(self) -> int: ...
    def read(self, plane: str, first: int, last: int, /) -> _Floats | None: ...
    def write(self, plane: str, first: int, last: int, flat: _Floats, /) -> None: ...
    def set_tensor(
        self, tensor: int, rate_factor: float, decay_factor: float, frozen: bool, /
    ) -> None: ...
    def set_quantized(
        self, number: int, weights: NDArray[np.int8], /, *vectors: _Floats
    ) -> None: ...
    def set_scaling(
        self, of_targets: bool, centre: Sequence[float], spread: Sequence[float], /
    ) -> None: ...
    def optimizer(self) -> tuple[str, list[int], list[str]]: ...
    def set_optimizer(self, name: str, updates: Sequence[int], /) -> None: ...
    def clear_optimizer(self) -> None: ...
    def history(self, first: int, /) -> list[float]: ...
    def set_history(self, history: Sequence[float], /) -> None: ...
    def swap_average(self) -> None: ...
    def jacobian(self, inputs: _Matrix, threads: int, /) -> _Floats: ...
    def epoch_scores(self, objective: Objective, rows: int, /) -> list[float]: ...
    def end_epoch(self, settings: EpochSettings, scores: Sequence[float], /) -> None: ...
    def begin_run(self) -> None: ...
    def end_run(self) -> None: ...
    def predict(self, inputs: object, threads: int, bfloat16: bool, /) -> _Floats | None: ...
    def score(
        self,
        objective: Objective,
        inputs: _Matrix,
        targets: _Matrix | None,
        weights: _Matrix | None,
        given_outputs: bool,
        threads: int,
        /,
    ) -> list[float]: ...
    def step(
        self,
        objective: Objective,
        optimizer: OptimizerConfig,
        schedule: float,
        seed: int,
        inputs: object,
        targets: object,
        weights: object,
        threads: int,
        bfloat16: bool,
        /,
    ) -> float | None: ...
    def preview(self, inputs: _Matrix, seed: int, threads: int, bfloat16: bool, /) -> _Floats: ...
    def step_along(
        self,
        optimizer: OptimizerConfig,
        factor: float,
        seed: int,
        inputs: _Matrix,
        output_gradient: _Floats,
        threads: int,
        bfloat16: bool,
        /,
    ) -> bool: ...
    def forward(self, inputs: _Matrix, seed: int | None, threads: int, /) -> list[_Floats]: ...
    def backward(
        self, inputs: _Matrix, seed: int | None, output_gradient: _Matrix, threads: int, /
    ) -> tuple[list[_Floats], _Floats]: ...
    def update(
        self, optimizer: OptimizerConfig, schedule: float, gradient: _Floats, threads: int, /
    ) -> bool: ...

class Subset:
    def __init__(self, arrays: _Subset, /) -> None: ...

class Device:
    def predict(self, engine: Engine, inputs: _Matrix, bfloat16: bool, /) -> _Floats: ...

class Population:
    def __init__(self, sessions: Sequence[Session], threads: int, /) -> None: ...
    def advance(self, seconds: float, /) -> list[int]: ...
    def enqueue(self, run: int, /) -> None: ...
    def steps_done(self) -> int: ...

class Session:
    def __init__(
        self,
        engine: Engine,
        objective: Objective,
        optimizer: OptimizerConfig,
        settings: EpochSettings,
        training: Subset,
        validation: Subset | None,
        threads: int,
        device: Device | None,
        bfloat16: bool,
        /,
    ) -> None: ...
    @property
    def pause(self) -> Pause: ...
    def open(self) -> None: ...
    def set_factors(self, first_step: int, factors: _Doubles, /) -> None: ...
    def advance(self, pauses_after_epochs: bool, seconds: float, /) -> Pause: ...
    def close(self) -> None: ...
    def status(self) -> tuple[Progress, list[float]]: ...
    def loss_and_gradient(
        self, decay_factor: float, loss_factor: float, slice_seconds: float, /
    ) -> tuple[float, _Floats]: ...
    def preview_batch(self) -> tuple[_Rows, _Floats]: ...
    def give_gradient(self, loss: float, gradient: _Floats, /) -> None: ...
    def give_score(self, column: int, score: float, /) -> None: ...

def open_device(path: str, /) -> Device: ...
def readable(array: object, /) -> bool: ...
def check(matrix: _Matrix, name: str, domain: Domain, classes: int, /) -> None: ...
def read_decimals(text: Any, ends: _Rows, /) -> tuple[_Doubles, _Rows]: ...
def loss_number(name: str, /) -> int: ...
def number_words(texts: Sequence[str], /) -> tuple[list[str], _Rows, _Rows]: ...
def softmax(logits: NDArray[Any], /) -> NDArray[Any]: ...
def summarise(
    matrix: _Matrix, rows: _Rows | None, /
) -> tuple[_Doubles, _Doubles, _Doubles, _Doubles]: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def choose_instruction_set(name: str, /) -> None: ...
def uses_bfloat16() -> bool: ...
def force_bfloat16(forced: bool, /) -> None: ...
def has_openmp() -> bool: ...
def count_follower_items(insist: bool, /) -> int: ...
def default_threads() -> int: ...
def set_thread_quota(threads: int, /) -> None: ...
