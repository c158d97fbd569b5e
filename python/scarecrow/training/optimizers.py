"""The trainers, one for each optimizer. Their arithmetic and defaults are PyTorch's."""

from dataclasses import KW_ONLY, dataclass

from scarecrow._base import checks
from scarecrow.model.state import State
from scarecrow.training.trainer import Trainer

SOAP_FREQUENCY = 20


@dataclass(frozen=True)
class SGDTrainer(Trainer):
    """Gradient descent. See `Trainer` for the settings that all trainers share.

    On a plain list of layers it has the defaults of the scarecrow crate: `loss="sum_squared"` and
    `batch_size="all"`.

    Args:
        momentum: The share of the velocity that is kept from step to step.
        nesterov: Whether the step looks ahead along the velocity.
    """

    _: KW_ONLY
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_real("momentum", at_least=0, below=1)
        if checks.flag("nesterov", self.nesterov) and not self.momentum:
            raise ValueError("nesterov=True needs a momentum, such as 0.9.")

    def _optimizer(self) -> tuple[str, dict[str, float]]:
        name = "nesterov" if self.nesterov else "momentum" if self.momentum else "sgd"
        return name, {"beta1": self.momentum}

    def _follows_crate(self, state: State) -> bool:
        return state.from_list


@dataclass(frozen=True)
class AdamTrainer(Trainer):
    """Adam, a good first choice. See `Trainer` for the settings that all trainers share.

    Args:
        betas: The shares of the gradient's running mean and mean square that are kept each step.
        epsilon: Added to the root of the mean square.
    """

    _: KW_ONLY
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise ValueError(f"betas must be a pair such as (0.9, 0.999), not {self.betas!r}.")
        self._set("betas", tuple(checks.real("A beta", b, at_least=0, below=1) for b in self.betas))
        self._check_real("epsilon", at_least=checks.FLOAT32_TINY)

    def _optimizer(self) -> tuple[str, dict[str, float]]:
        return "adam", {"beta1": self.betas[0], "beta2": self.betas[1], "epsilon": self.epsilon}


@dataclass(frozen=True)
class AdamWTrainer(AdamTrainer):
    """Adam that multiplies every weight and bias by `1 - rate * weight_decay` at each step."""

    _: KW_ONLY
    weight_decay: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_real("weight_decay", at_least=0)

    def _optimizer(self) -> tuple[str, dict[str, float]]:
        name, settings = super()._optimizer()
        return name, settings | {"weight_decay": self.weight_decay}


@dataclass(frozen=True)
class RMSpropTrainer(Trainer):
    """RMSprop. See `Trainer` for the settings that all trainers share.

    Args:
        alpha: The share of the gradient's running mean square that is kept each step.
        momentum: The share of the velocity that is kept.
        epsilon: Added to the root of the mean square.
    """

    rate: float = 1e-2
    _: KW_ONLY
    alpha: float = 0.99
    momentum: float = 0.0
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_real("alpha", at_least=0, below=1)
        self._check_real("momentum", at_least=0, below=1)
        self._check_real("epsilon", at_least=checks.FLOAT32_TINY)

    def _optimizer(self) -> tuple[str, dict[str, float]]:
        return "rmsprop", {"beta1": self.momentum, "beta2": self.alpha, "epsilon": self.epsilon}


@dataclass(frozen=True)
class AdagradTrainer(Trainer):
    """Adagrad. See `Trainer` for the settings that all trainers share.

    Args:
        epsilon: Added to the root of the sum of all squared gradients so far.
    """

    rate: float = 1e-2
    _: KW_ONLY
    epsilon: float = 1e-10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_real("epsilon", at_least=checks.FLOAT32_TINY)

    def _optimizer(self) -> tuple[str, dict[str, float]]:
        return "adagrad", {"epsilon": self.epsilon}


@dataclass(frozen=True)
class SOAPTrainer(AdamWTrainer):
    """SOAP (Vyas and others, 2024): Adam in the eigenbasis of each dense layer's gradients.

    On smooth data with little noise, it reaches a given error in far fewer steps. It gains most
    with `CosineDecay()` and batches of a few hundred rows. Other layers get Adam, as does a side of
    a weight matrix that is wider than 512.

    Args:
        frequency: How many steps pass between refreshes of the eigenvectors.
    """

    rate: float = 3e-3
    _: KW_ONLY
    betas: tuple[float, float] = (0.95, 0.99)
    weight_decay: float = 0.0
    frequency: int = SOAP_FREQUENCY

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("frequency", checks.integer("frequency", self.frequency, 1))

    def _optimizer(self) -> tuple[str, dict[str, float]]:
        return "soap", super()._optimizer()[1] | {"frequency": self.frequency}
