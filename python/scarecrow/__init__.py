"""The fast and easy way to train dense neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING

from scarecrow import _core, system
from scarecrow.errors import DeviceError, DivergenceError, ModelFileError
from scarecrow.labels import confusion_matrix, one_hot
from scarecrow.layers.activations import (
    ELULayer,
    ExponentialLayer,
    GELULayer,
    HyperbolicLayer,
    LeakyRectifiedLayer,
    MishLayer,
    RectifiedLayer,
    SELULayer,
    SigmoidLayer,
    SiLULayer,
    SoftmaxLayer,
    SoftplusLayer,
)
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.embeddings import EmbeddingLayer, PeriodicLayer
from scarecrow.layers.residual import ResidualLayer
from scarecrow.layers.unitwise import LayerNormLayer, LearnedActivationLayer, ScaleLayer
from scarecrow.loading import load
from scarecrow.losses import BinaryCrossEntropyLoss, CrossEntropyLoss, HuberLoss, QuantileLoss
from scarecrow.many.ensemble import Ensemble
from scarecrow.network import Sequential, mlp
from scarecrow.splitting import split
from scarecrow.system import info
from scarecrow.tracing import Gradients, Trace
from scarecrow.training.checkpoint import Checkpoint
from scarecrow.training.history import History
from scarecrow.training.rules import (
    AdagradTrainer,
    AdamTrainer,
    AdamWTrainer,
    RMSpropTrainer,
    SGDTrainer,
)
from scarecrow.training.schedules import (
    CosineDecay,
    Cycles,
    ExponentialDecay,
    LateDecay,
    OneCycle,
    StepDecay,
)
from scarecrow.training.trainer import Trainer
from scarecrow.training.watching import EarlyStopping, ReduceOnPlateau

if TYPE_CHECKING:
    from scarecrow import export as export
    from scarecrow import plot as plot
    from scarecrow.importing import from_torch
    from scarecrow.importing.scikit_learn import from_sklearn
    from scarecrow.many.cross_validation import CrossValidation, cross_validate
    from scarecrow.many.jobs import Job
    from scarecrow.many.search import SearchResult, search
    from scarecrow.many.training import train_many

# Imported on first use, to keep `import scarecrow` quick.
_LATER = {
    "CrossValidation": "many.cross_validation",
    "cross_validate": "many.cross_validation",
    "Job": "many.jobs",
    "SearchResult": "many.search",
    "search": "many.search",
    "train_many": "many.training",
    "from_sklearn": "importing.scikit_learn",
    "from_torch": "importing",
}
_MODULES = ("export", "plot")

__version__ = _core.VERSION
__all__ = [
    "AdagradTrainer",
    "AdamTrainer",
    "AdamWTrainer",
    "BinaryCrossEntropyLoss",
    "Checkpoint",
    "CosineDecay",
    "CrossEntropyLoss",
    "CrossValidation",
    "Cycles",
    "DenseLayer",
    "DeviceError",
    "DivergenceError",
    "DropoutLayer",
    "ELULayer",
    "EarlyStopping",
    "EmbeddingLayer",
    "Ensemble",
    "ExponentialDecay",
    "ExponentialLayer",
    "GELULayer",
    "Gradients",
    "History",
    "HuberLoss",
    "HyperbolicLayer",
    "Job",
    "LateDecay",
    "Layer",
    "LayerNormLayer",
    "LeakyRectifiedLayer",
    "LearnedActivationLayer",
    "MishLayer",
    "ModelFileError",
    "OneCycle",
    "PeriodicLayer",
    "QuantileLoss",
    "RMSpropTrainer",
    "RectifiedLayer",
    "ReduceOnPlateau",
    "ResidualLayer",
    "SELULayer",
    "SGDTrainer",
    "ScaleLayer",
    "SearchResult",
    "Sequential",
    "SiLULayer",
    "SigmoidLayer",
    "SoftmaxLayer",
    "SoftplusLayer",
    "StepDecay",
    "Trace",
    "Trainer",
    "confusion_matrix",
    "cross_validate",
    "from_sklearn",
    "from_torch",
    "info",
    "load",
    "mlp",
    "one_hot",
    "search",
    "split",
    "train_many",
]

system.configure()


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"scarecrow.{name}")
    if name not in _LATER:
        raise AttributeError(f"module 'scarecrow' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"scarecrow.{_LATER[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__", *_MODULES]
