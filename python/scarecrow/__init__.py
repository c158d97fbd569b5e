"""The fast and easy way to train dense neural networks."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from scarecrow import _core
from scarecrow._base import old_pickles, system
from scarecrow._base.errors import DeviceError, DivergenceError, ModelFileError
from scarecrow._base.system import info
from scarecrow._base.versions import publish
from scarecrow.data.labels import confusion_matrix, one_hot
from scarecrow.data.splitting import split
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
from scarecrow.layers.batch_norm import BatchNormLayer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.embeddings import EmbeddingLayer, PeriodicLayer
from scarecrow.layers.quantized import QuantizedDenseLayer
from scarecrow.layers.residual import ResidualLayer
from scarecrow.layers.unitwise import LayerNormLayer, LearnedActivationLayer, ScaleLayer
from scarecrow.model.ensemble import Ensemble
from scarecrow.model.loading import load
from scarecrow.model.losses import (
    BinaryCrossEntropyLoss,
    CombinedLoss,
    CrossEntropyLoss,
    FocalLoss,
    GaussianLoss,
    HuberLoss,
    QuantileLoss,
    TweedieLoss,
)
from scarecrow.model.network import Sequential
from scarecrow.model.perceptrons import mlp
from scarecrow.model.quantizing import quantize
from scarecrow.model.tracing import Gradients, Trace
from scarecrow.training.checkpoint import Checkpoint
from scarecrow.training.history import History
from scarecrow.training.monitors import EarlyStopping, ReduceOnPlateau
from scarecrow.training.optimizers import (
    AdagradTrainer,
    AdamTrainer,
    AdamWTrainer,
    RMSpropTrainer,
    SGDTrainer,
    SOAPTrainer,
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

if TYPE_CHECKING:
    from scarecrow import export as export
    from scarecrow import plot as plot
    from scarecrow.importing import from_sklearn, from_torch
    from scarecrow.model_selection import (
        CrossValidation,
        Fold,
        SearchResult,
        cross_validate,
        search,
    )
    from scarecrow.parallel import Job, train_distributed, train_many

# Imported on first use, to keep `import scarecrow` quick.
_LAZY = {
    "importing": ["from_sklearn", "from_torch"],
    "model_selection": ["CrossValidation", "Fold", "SearchResult", "cross_validate", "search"],
    "parallel": ["Job", "train_distributed", "train_many"],
}
_MODULES = ("export", "plot")

__version__ = _core.VERSION
__all__ = [
    "AdagradTrainer",
    "AdamTrainer",
    "AdamWTrainer",
    "BatchNormLayer",
    "BinaryCrossEntropyLoss",
    "Checkpoint",
    "CombinedLoss",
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
    "FocalLoss",
    "Fold",
    "GELULayer",
    "GaussianLoss",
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
    "QuantizedDenseLayer",
    "RMSpropTrainer",
    "RectifiedLayer",
    "ReduceOnPlateau",
    "ResidualLayer",
    "SELULayer",
    "SGDTrainer",
    "SOAPTrainer",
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
    "TweedieLoss",
    "confusion_matrix",
    "cross_validate",
    "from_sklearn",
    "from_torch",
    "info",
    "load",
    "mlp",
    "one_hot",
    "quantize",
    "search",
    "split",
    "train_distributed",
    "train_many",
]

system.configure()
publish(globals())
sys.meta_path.append(old_pickles.Finder())


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"scarecrow.{name}")
    for package, names in _LAZY.items():
        if name in names:
            module = import_module(f"scarecrow.{package}")
            globals().update({each: getattr(module, each) for each in names})
            publish(globals())
            return globals()[name]
    raise AttributeError(f"module 'scarecrow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", *_MODULES]
